package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

const schema = `
	CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, chat TEXT, head BOOLEAN, body BLOB);
	CREATE INDEX IF NOT EXISTS messages_chat ON messages (chat);
	CREATE TABLE IF NOT EXISTS applied (txn TEXT PRIMARY KEY)`

// A chat is one conversation in the program's own tables, and a txn.Source.
type chat struct {
	db *sql.DB
	id string
}

func (c chat) ID() string { return c.id }

func (c chat) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	h, err := c.load(ctx, c.db.QueryContext)
	return txn.Snapshot{History: h}, err
}

func (c chat) Apply(ctx context.Context, r history.Replacement) error {
	return c.write(ctx, func(tx *sql.Tx) error {
		var seen bool
		if err := tx.QueryRowContext(ctx, `SELECT count(*) > 0 FROM applied WHERE txn = ?`, r.ID).Scan(&seen); err != nil || seen {
			return err
		}
		h, err := c.load(ctx, tx.QueryContext)
		if err != nil {
			return err
		}
		if h, err = h.Replace(r); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO applied VALUES (?)`, r.ID); err != nil {
			return err
		}
		return c.replace(ctx, tx, h)
	})
}

func (c chat) Append(ctx context.Context, messages ...history.Message) error {
	return c.write(ctx, func(tx *sql.Tx) error { return c.insert(ctx, tx, false, messages) })
}

// write runs change in a transaction. This SQLite pool takes the write lock as it
// begins one. On another database, lock a row for the chat first.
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

func (c chat) load(ctx context.Context, query func(context.Context, string, ...any) (*sql.Rows, error)) (h history.History, _ error) {
	rows, err := query(ctx, `SELECT head, body FROM messages WHERE chat = ? ORDER BY id`, c.id)
	if err != nil {
		return h, err
	}
	defer rows.Close()
	for rows.Next() {
		var head bool
		var body []byte
		var m history.Message
		if err := errors.Join(rows.Scan(&head, &body), json.Unmarshal(body, &m)); err != nil {
			return h, err
		}
		if head {
			h.Head = append(h.Head, m)
		} else {
			h.Messages = append(h.Messages, m)
		}
	}
	return h, rows.Err()
}

func (c chat) replace(ctx context.Context, tx *sql.Tx, h history.History) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM messages WHERE chat = ?`, c.id)
	return errors.Join(err, c.insert(ctx, tx, true, h.Head), c.insert(ctx, tx, false, h.Messages))
}

func (c chat) insert(ctx context.Context, tx *sql.Tx, head bool, messages []history.Message) error {
	for _, m := range messages {
		body, _ := json.Marshal(m) // a message always encodes
		if _, err := tx.ExecContext(ctx, `INSERT INTO messages (chat, head, body) VALUES (?, ?, ?)`, c.id, head, body); err != nil {
			return err
		}
	}
	return nil
}
