package sqlstore

import (
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// maxEntryBytes bounds one stored message. Both databases stop at about 1 GB.
const maxEntryBytes = 256 << 20

// A kind says what an entry's body is.
type kind string

const (
	kindMessage kind = "message"
	kindHead    kind = "head"  // a message of the system prompt
	kindTools   kind = "tools" // the declarations, as they were given
	kindNote    kind = "note"  // the host's own record, which no model reads
)

// A reason says why an entry is no longer visible.
type reason string

const (
	compacted reason = "compacted"
	unbound   reason = "unbound" // a copy without its Bound parts stands in
	pruned    reason = "pruned"  // a copy with shorter results stands in
	undone    reason = "undone"  // what a compaction replaced is back
	cleared   reason = "cleared"
)

// An entry is one row of a session's log.
type entry struct {
	kind   kind
	place  int64
	tokens int
	body   []byte
}

const entryColumns = `kind, place, tokens, body`

func (e *entry) columns() []any { return []any{&e.kind, &e.place, &e.tokens, &e.body} }

// entries prepares messages for the log, with no place yet.
func (s *Session) entries(k kind, messages ...history.Message) ([]entry, error) {
	var meter history.Meter
	entries := make([]entry, len(messages))
	for i, m := range messages {
		if s.format != nil && m.Raw == nil {
			if len(m.Parts) != 1 || !slices.Contains([]history.Kind{history.Text, history.Context, history.Checkpoint}, m.Parts[0].Kind) {
				return nil, diag.New(diag.InvalidOption, "message %d is not plain text, and has no Raw in the session's format", i).
					WithHint("Make it with the format's Decode.")
			}
			m.Raw = s.format.EncodeText(m.Role, m.Parts[0].Text)
		}
		body := encodeMessage(m)
		if len(body) > maxEntryBytes {
			return nil, diag.New(diag.InputOversize, "message %d takes %d bytes, and the most is %d", i, len(body), maxEntryBytes)
		}
		entries[i] = entry{kind: k, tokens: meter.Message(m), body: body}
	}
	return entries, nil
}

// A surface is what a session shows.
type surface struct {
	history.History
	places []int64 // of each message
}

const visibleEntries = `SELECT ` + entryColumns + ` FROM compactx_entries WHERE session = $1 AND shadowed IS NULL ORDER BY kind, place`

func (s *Session) surface(ctx context.Context, q querier) (surface, error) {
	v := s.blank()
	for e, err := range stream[entry](ctx, q, visibleEntries, s.key) {
		if err == nil {
			err = v.add(e)
		}
		if err != nil {
			return surface{}, err
		}
	}
	return v, nil
}

func (s *Session) blank() surface { return surface{History: history.History{Format: s.format}} }

func (v *surface) add(e entry) (err error) {
	var m history.Message
	switch e.kind {
	case kindTools:
		v.Tools = e.body
	case kindHead:
		m, err = decodeMessage(e.body)
		v.Head = append(v.Head, m)
	case kindMessage:
		m, err = decodeMessage(e.body)
		v.Messages, v.places = append(v.Messages, m), append(v.places, e.place)
	}
	return err
}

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
// them the message that stands in, if there is one.
func (e *edit) put(ctx context.Context, from, to int64, why reason, standIn ...history.Message) error {
	entries, err := e.entries(kindMessage, standIn...)
	if err != nil {
		return err
	}
	if err := e.shadow(ctx, kindMessage, from, to, why); err != nil || len(entries) == 0 {
		return err
	}
	entries[0].place = to
	return e.add(ctx, entries[0])
}

// unbind takes the Bound parts out of the message at a place, because
// something before it has changed.
func (e *edit) unbind(ctx context.Context, place int64, m history.Message) error {
	if !slices.ContainsFunc(m.Parts, func(p history.Part) bool { return p.Bound }) {
		return nil
	}
	// What is left of it is what a replacement would keep.
	h := history.History{Format: e.format, Messages: []history.Message{m}}
	h, err := h.Replace(history.Replacement{ID: uuid.New(), Digest: h.Digest(0)})
	if err != nil {
		return err
	}
	return e.put(ctx, place, place, unbound, h.Messages[1:]...)
}
