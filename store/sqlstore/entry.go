package sqlstore

import (
	"context"
	"slices"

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

// message decodes a message of the conversation. Its number is its place, unless
// it is a checkpoint, which only stands in the place of the last that it replaced.
func (e entry) message() (history.Message, error) {
	m, err := decodeMessage(e.body)
	if !m.Has(history.Checkpoint) {
		m.Number = int(e.place)
	}
	return m, err
}

// entries prepares messages for the log, with no place yet.
func (s *Session) entries(k kind, messages ...history.Message) ([]entry, error) {
	if err := (history.History{Format: s.format, Messages: messages}).Check(); err != nil {
		return nil, err // the log only grows, so it could never be compacted again
	}
	var meter history.Meter
	entries := make([]entry, len(messages))
	for i, m := range messages {
		if s.format != nil && m.Raw == nil {
			if len(m.Parts) != 1 || !slices.Contains([]history.Kind{history.Text, history.Context, history.Summary, history.Checkpoint}, m.Parts[0].Kind) {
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

const visibleEntries = `SELECT ` + entryColumns + ` FROM compactx_entries WHERE session = $1 AND shadowed IS NULL ORDER BY kind, place, seq`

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
		m, err = e.message()
		v.Messages, v.places = append(v.Messages, m), append(v.places, e.place)
	}
	return err
}
