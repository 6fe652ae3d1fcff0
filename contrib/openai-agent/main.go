// Command openai-agent is a chat agent on the official OpenAI SDK that never
// outgrows its model's window. It answers each line of standard input, and
// keeps its history in a SQLite file, so a later run carries on.
//
// It takes OPENAI_API_KEY and OPENAI_BASE_URL from the environment.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	chat "github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
)

const maxLineBytes = 16 << 20

type settings struct {
	store, session string
	provider       provider.Config
}

func main() {
	s := settings{provider: provider.Config{Protocol: provider.OpenAI}.WithEnv(os.Getenv)}
	flag.StringVar(&s.store, "store", "agent.db", "the SQLite file")
	flag.StringVar(&s.session, "session", "chat", "the session's name")
	flag.StringVar(&s.provider.Model, "model", "", "the model")
	flag.IntVar(&s.provider.Limits.Window, "window", 0, "its window in tokens (default: as the provider or the catalogue says)")
	flag.Parse()
	if err := run(context.Background(), s, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "openai-agent:", err)
		if failure := (*diag.Error)(nil); errors.As(err, &failure) {
			fmt.Fprintln(os.Stderr, "hint:", failure.Hint)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, in io.Reader, out io.Writer) (err error) {
	summarizer, err := provider.New(ctx, s.provider)
	if err != nil {
		return err
	}
	db, err := sqlite.Open(ctx, s.store)
	if err != nil {
		return err
	}
	defer db.Close()
	h, err := host.New(host.Config{Journal: db, Summarizer: summarizer, Policy: host.Policy{Prepare: true}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Shutdown(ctx)) }()

	session, err := db.Session(ctx, s.session, sqlstore.SessionOptions{Format: chat.Format})
	if err != nil {
		return err
	}
	if err := session.SetHead(ctx, []byte(tools), history.Say(history.System, "You are a helpful assistant.")); err != nil {
		return err
	}
	options := []option.RequestOption{option.WithAPIKey(s.provider.APIKey)}
	if s.provider.BaseURL != "" {
		options = append(options, option.WithBaseURL(s.provider.BaseURL))
	}
	a := assistant{openai.NewClient(options...), s.provider.Model, h, session}

	lines := bufio.NewScanner(in)
	for lines.Buffer(nil, maxLineBytes); lines.Scan(); {
		if lines.Text() == "" {
			continue
		}
		answer, err := a.answer(ctx, lines.Text())
		if err != nil {
			return err
		}
		fmt.Fprintln(out, diag.Printable(answer))
	}
	return lines.Err()
}
