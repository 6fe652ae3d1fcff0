// Sqlchat keeps a conversation in its own SQL table, and within a small window.
// It takes each line of its input for a question: sqlchat DATABASE <questions
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/sqlite"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sqlchat DATABASE <questions")
	}
	if err := run(context.Background(), os.Args[1], os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, in io.Reader, out io.Writer) error {
	journal, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	defer journal.Close()
	h, err := host.New(host.Config{Journal: journal, Summarizer: extractive.Summarizer{}, Policy: host.Policy{Window: 4000}})
	if _, created := journal.SQL().ExecContext(ctx, schema); err != nil || created != nil {
		return errors.Join(err, created)
	}
	c, lines := chat{journal.SQL(), "chat"}, bufio.NewScanner(in)
	for lines.Scan() {
		if err := c.Append(ctx, history.Say(history.User, lines.Text())); err != nil {
			return err
		}
		request, err := h.Agent(c).BeforeRequest(ctx)
		if err != nil {
			return err
		}
		// A real program sends request.History to its model here.
		reply := fmt.Sprintf("I was sent %d messages, of about %d tokens.", len(request.History.Messages), request.Tokens)
		fmt.Fprintln(out, reply)
		if err := c.Append(ctx, history.Say(history.Assistant, reply)); err != nil {
			return err
		}
	}
	return lines.Err()
}
