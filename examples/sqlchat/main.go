// Sqlchat keeps a conversation in its own SQL table, and within a small window.
// It takes each line of its input for a question: sqlchat DATABASE <questions
package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/txn"
)

const schema = `CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, chat TEXT, head BOOLEAN, body BLOB);
	CREATE TABLE IF NOT EXISTS applied (txn TEXT PRIMARY KEY, times INTEGER)`

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sqlchat DATABASE <questions")
	} else if err := run(context.Background(), os.Args[1], os.Stdin, os.Stdout); err != nil {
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
	if err == nil {
		_, err = journal.SQL().ExecContext(ctx, schema)
	}
	c, lines := chat{journal.SQL(), "chat"}, bufio.NewScanner(in)
	for err == nil && lines.Scan() {
		err = c.turn(ctx, h, lines.Text(), out)
	}
	return errors.Join(err, lines.Err())
}

// A chat is one conversation in the program's own tables, and a txn.Source.
type chat struct {
	db *sql.DB
	id string
}

func (c chat) turn(ctx context.Context, h *host.Host, question string, out io.Writer) error {
	if err := c.Append(ctx, history.Say(history.User, question)); err != nil {
		return err
	}
	request, err := h.Agent(c).BeforeRequest(ctx) // a real program sends request.History to its model
	if err != nil {
		return err
	}
	reply := fmt.Sprintf("I was sent %d messages, of about %d tokens.", len(request.History.Messages), request.Tokens)
	fmt.Fprintln(out, reply)
	return c.Append(ctx, history.Say(history.Assistant, reply))
}

func (c chat) ID() string { return c.id }

func (c chat) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	return c.load(ctx, c.db.QueryContext)
}

func (c chat) Append(ctx context.Context, messages ...history.Message) error {
	return c.write(ctx, func(tx *sql.Tx) error { return c.insert(ctx, tx, history.History{Messages: messages}) })
}

func (c chat) Apply(ctx context.Context, r history.Replacement) error {
	const note = `INSERT INTO applied VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times`
	return c.write(ctx, func(tx *sql.Tx) error {
		var times int
		if err := tx.QueryRowContext(ctx, note, r.ID).Scan(&times); err != nil || times > 1 {
			return err
		}
		now, err := c.load(ctx, tx.QueryContext)
		if err != nil {
			return err
		}
		compacted, err := now.History.Replace(r)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM messages WHERE chat = ?`, c.id)
		return errors.Join(err, c.insert(ctx, tx, compacted))
	})
}

// write relies on this pool's taking the write lock at once. On another database, lock a row for the chat first.
func (c chat) write(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit() // if this fails the commit is unknown, so it must not become diag.WriteFailed
}

func (c chat) load(ctx context.Context, query func(context.Context, string, ...any) (*sql.Rows, error)) (txn.Snapshot, error) {
	rows, err := query(ctx, `SELECT head, body FROM messages WHERE chat = ? ORDER BY id`, c.id)
	if err != nil {
		return txn.Snapshot{}, err
	}
	defer rows.Close()
	byHead := map[bool][]history.Message{}
	for err == nil && rows.Next() {
		head, body, m := false, []byte{}, history.Message{}
		err = errors.Join(rows.Scan(&head, &body), json.Unmarshal(body, &m))
		byHead[head] = append(byHead[head], m)
	}
	return txn.Snapshot{History: history.History{Head: byHead[true], Messages: byHead[false]}}, errors.Join(err, rows.Err())
}

func (c chat) insert(ctx context.Context, tx *sql.Tx, h history.History) error {
	for i, m := range slices.Concat(h.Head, h.Messages) {
		body, _ := json.Marshal(m) // a message always encodes
		if _, err := tx.ExecContext(ctx, `INSERT INTO messages (chat, head, body) VALUES (?, ?, ?)`, c.id, i < len(h.Head), body); err != nil {
			return err
		}
	}
	return nil
}
