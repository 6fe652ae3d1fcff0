package sqlstore

import (
	"context"
	"database/sql"
	"math"

	"github.com/compactx/compactx/history"
)

// An edit is one atomic change to a session, which it has locked. It keeps
// the session's totals in step with its entries.
type edit struct {
	*Session
	tx *sql.Tx

	id               int64 // the seq of the change, and of the first entry that it adds
	added            int64
	touched          bool // the history may differ
	messages, tokens int  // what it adds to the totals
}

// edit changes the session in a transaction of its own.
func (s *Session) edit(ctx context.Context, change func(*edit) error) error {
	return s.db.update(ctx, func(tx *sql.Tx) error { return s.editIn(ctx, tx, change) })
}

func (s *Session) editIn(ctx context.Context, tx *sql.Tx, change func(*edit) error) error {
	e := &edit{Session: s, tx: tx}
	err := tx.QueryRowContext(ctx, `UPDATE compactx_sessions SET seq = seq WHERE key = $1 RETURNING seq + 1`, s.key).Scan(&e.id)
	if err != nil {
		return err
	}
	if err := change(e); err != nil || !e.touched {
		return err
	}
	_, err = exec(ctx, tx, `UPDATE compactx_sessions SET seq = seq + $1, messages = messages + $2, tokens = tokens + $3 WHERE key = $4`,
		max(e.added, 1), e.messages, e.tokens, s.key)
	return err
}

// append adds entries after all others.
func (e *edit) append(ctx context.Context, entries []entry) error {
	for _, row := range entries {
		row.place = e.id + e.added
		if err := e.add(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

// add adds an entry at its place.
func (e *edit) add(ctx context.Context, row entry) error {
	_, err := exec(ctx, e.tx, `INSERT INTO compactx_entries (session, seq, `+entryColumns+`) VALUES ($1, $2, $3, $4, $5, $6)`,
		e.key, e.id+e.added, row.kind, row.place, row.tokens, row.body)
	e.added++
	e.count(row, +1)
	return err
}

func (e *edit) count(row entry, sign int) {
	e.touched = true
	e.tokens += sign * row.tokens
	if row.kind == kindMessage {
		e.messages += sign
	}
}

// shadow hides the visible entries of a kind from one place to another, both included.
func (e *edit) shadow(ctx context.Context, k kind, from, to int64, why reason) error {
	for row, err := range stream[entry](ctx, e.tx, `
		UPDATE compactx_entries SET shadowed = $1, reason = $2
		WHERE session = $3 AND shadowed IS NULL AND kind = $4 AND place BETWEEN $5 AND $6
		RETURNING kind, place, tokens, NULL`, e.id, why, e.key, k, from, to) {
		if err != nil {
			return err
		}
		e.count(row, -1)
	}
	return nil
}

func (e *edit) shadowAll(ctx context.Context, k kind) error {
	return e.shadow(ctx, k, math.MinInt64, math.MaxInt64, cleared)
}

// put hides the messages from one place to another, and adds at the last of
// them the messages that stand in, if any.
func (e *edit) put(ctx context.Context, from, to int64, why reason, standIn ...history.Message) error {
	entries, err := e.entries(kindMessage, standIn...)
	if err != nil {
		return err
	}
	if err := e.shadow(ctx, kindMessage, from, to, why); err != nil {
		return err
	}
	for _, row := range entries {
		row.place = to
		if err := e.add(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

// unbind takes the Bound parts out of the message at a place, because
// something before it has changed.
func (e *edit) unbind(ctx context.Context, place int64, m history.Message) error {
	m, changed := m.Unbind(e.format)
	switch {
	case !changed:
		return nil
	case len(m.Parts) == 0:
		return e.put(ctx, place, place, unbound)
	}
	return e.put(ctx, place, place, unbound, m)
}
