package main

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/store/sqlite"
)

func TestTheWholeSuite(t *testing.T) {
	ctx := t.Context()
	journal, err := sqlite.Open(ctx, filepath.Join(t.TempDir(), "chat.db"))
	if err == nil {
		defer journal.Close()
		_, err = journal.SQL().ExecContext(ctx, schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	open := func(db *sql.DB, id string) (properties.Subject, error) {
		c := chat{db, id}
		return properties.Subject{
			Source: c,
			Append: func(messages ...history.Message) error { return c.Append(ctx, messages...) },
			Set: func(h history.History) error {
				return c.write(ctx, func(tx *sql.Tx) error {
					_, err := tx.ExecContext(ctx, `DELETE FROM messages WHERE chat = ?`, id)
					return errors.Join(err, c.insert(ctx, tx, h))
				})
			},
		}, nil
	}
	properties.RunAll(t, properties.Suite{
		Journal: journal, Database: properties.Database{DB: journal.SQL(), Open: open}, Formats: []history.Format{nil}, Histories: 100,
	})
}

func TestAConversationOutlastsItsWindowAndItsProcess(t *testing.T) {
	path, questions := filepath.Join(t.TempDir(), "chat.db"), strings.Repeat(strings.Repeat("Why is that so? ", 40)+"\n", 30)
	var out strings.Builder
	for range 2 {
		if err := run(t.Context(), path, strings.NewReader(questions), &out); err != nil {
			t.Fatal(err)
		}
	}
	for i, reply := range strings.Split(strings.TrimSpace(out.String()), "\n") {
		var messages, tokens int
		if _, err := fmt.Sscanf(reply, "I was sent %d messages, of about %d tokens.", &messages, &tokens); err != nil || tokens > 4000 || i > 0 && messages < 2 {
			t.Errorf("reply %d is %q", i, reply)
		}
	}
}
