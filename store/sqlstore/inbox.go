package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
)

// An Input is a message that waits for a session's agent to read it.
type Input struct {
	// ID makes it safe to send again after an unclear failure: a session accepts
	// each ID once. If it is zero, the input gets a new one.
	ID uuid.UUID
	// NextStep asks for it to join a running turn, and not to wait for its own.
	NextStep bool
	Message  history.Message
}

// Enqueue adds input to the session's inbox, durably. It does not change the
// history, and nothing that changes the history touches the inbox.
func (s *Session) Enqueue(ctx context.Context, input Input) error {
	return s.db.update(ctx, func(tx *sql.Tx) error { return s.enqueue(ctx, tx, input) })
}

func (s *Session) enqueue(ctx context.Context, tx *sql.Tx, input Input) error {
	entries, err := s.entries(kindMessage, input.Message)
	if err != nil {
		return err
	}
	if input.ID == uuid.Nil {
		input.ID = uuid.New()
	}
	_, err = exec(ctx, tx, `INSERT INTO compactx_inbox (session, input, next_step, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		s.key, input.ID[:], input.NextStep, entries[0].body)
	return err
}

const pendingInput = `SELECT id, input, next_step, body FROM compactx_inbox WHERE session = $1 AND body IS NOT NULL`

// Inbox returns the input that has not been delivered, oldest first.
func (s *Session) Inbox(ctx context.Context) ([]Input, error) { return s.inputs(ctx, pendingInput) }

// Due returns the part of the inbox that a turn would open with: all input for
// the next step, and the oldest that waits for a turn.
func (s *Session) Due(ctx context.Context) ([]Input, error) {
	return s.inputs(ctx, pendingInput+` AND next_step = TRUE
		UNION ALL SELECT * FROM (`+pendingInput+` AND next_step = FALSE ORDER BY id LIMIT 1) oldest`)
}

func (s *Session) inputs(ctx context.Context, selection string) ([]Input, error) {
	var inbox []Input
	for row, err := range stream[inputRow](ctx, s.db.base.Pool, `SELECT input, next_step, body FROM (`+selection+`) pending ORDER BY id`, s.key) {
		if err == nil {
			row.Message, err = decodeMessage(row.body)
		}
		if err != nil {
			return nil, s.db.named(ctx, err)
		}
		inbox = append(inbox, row.Input)
	}
	return inbox, nil
}

type inputRow struct {
	Input
	body []byte
}

func (r *inputRow) columns() []any { return []any{&r.ID, &r.NextStep, &r.body} }

// Waiting returns the names of the sessions whose inboxes hold input.
func (db *DB) Waiting(ctx context.Context) ([]string, error) {
	return db.names(ctx, `
		SELECT name FROM compactx_sessions WHERE key IN (SELECT session FROM compactx_inbox WHERE body IS NOT NULL) ORDER BY name`)
}

// Deliver moves input from the inbox to the history, and appends replies after
// it, in one step. So input that a turn has read stays in the inbox if the turn
// gets no further. Input that was delivered before is skipped.
func (t *Turn) Deliver(ctx context.Context, input []Input, replies ...history.Message) error {
	messages := make([]history.Message, len(input))
	for i := range input {
		messages[i] = input[i].Message
	}
	entries, err := t.session.entries(kindMessage, slices.Concat(messages, replies)...)
	if err != nil {
		return err
	}
	return t.session.edit(ctx, func(e *edit) error {
		for i := range input {
			taken, err := exec(ctx, e.tx, `UPDATE compactx_inbox SET body = NULL WHERE session = $1 AND input = $2 AND body IS NOT NULL`, e.key, input[i].ID[:])
			if err == nil {
				err = e.append(ctx, entries[i:i+taken])
			}
			if err != nil {
				return err
			}
		}
		if err := e.append(ctx, entries[len(input):]); err != nil {
			return err
		}
		return t.floor.fence(ctx, e.tx)
	})
}
