package history

import (
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
)

// A Replacement swaps the oldest messages of a history for one checkpoint. It
// holds nothing of the messages that are kept.
type Replacement struct {
	ID         uuid.UUID `json:"id"`                  // the transaction; the checkpoint's first line names it too
	Generation string    `json:"generation,omitzero"` // of the source when it was last seen to hold the span
	Count      int       `json:"count"`               // how many messages are replaced
	Digest     Digest    `json:"digest"`              // History.Digest(Count) of the history that was summarised
	Checkpoint string    `json:"-"`                   // the text of the user message that takes their place

	// What follows is for logs that record it.
	Model        string `json:"model,omitzero"` // the summariser's
	TokensBefore int    `json:"tokens_before"`  // of the whole history
	TokensAfter  int    `json:"tokens_after"`
}

// Checkpoint returns the transaction whose checkpoint h starts with.
func (h History) Checkpoint() (uuid.UUID, bool) {
	if len(h.Messages) == 0 {
		return uuid.Nil, false
	}
	for _, part := range h.Messages[0].Parts {
		if part.Kind == Checkpoint {
			return CheckpointID(part.Text)
		}
	}
	return uuid.Nil, false
}

// Holds reports whether r has been applied to h.
func (h History) Holds(r Replacement) bool {
	id, ok := h.Checkpoint()
	return ok && id == r.ID
}

// Admits reports whether h still starts with the head and the messages that r
// replaces. Messages appended since do not matter.
func (h History) Admits(r Replacement) bool {
	return 0 <= r.Count && r.Count <= len(h.Messages) && h.Digest(r.Count) == r.Digest
}

// Replace returns h with r applied. It returns h itself if r was applied
// before, and [diag.SourceChanged] if h does not admit r.
//
// The messages that are kept stay as they are, but for their Bound parts: the
// provider would reject those after a checkpoint. Between the two go any that
// [History.Restated] returns.
func (h History) Replace(r Replacement) (History, error) {
	if h.Holds(r) {
		return h, nil
	}
	if !h.Admits(r) {
		return h, diag.New(diag.SourceChanged, "")
	}
	checkpoint := Message{Role: User, Parts: []Part{{Kind: Checkpoint, Text: r.Checkpoint}}}
	if h.Format != nil {
		checkpoint.Raw = h.Format.EncodeText(User, r.Checkpoint)
	}
	messages := append(make([]Message, 0, 1+len(h.Messages)-r.Count), checkpoint)
	messages = append(messages, h.Restated(r.Count)...)
	for _, m := range h.Messages[r.Count:] {
		if m, changed := m.Unbind(h.Format); !changed || len(m.Parts) > 0 {
			messages = append(messages, m)
		}
	}
	h.Messages, h.KeepFrom, h.Stuck = messages, 0, ""
	h.Counts.Replies, h.Counts.Earlier.Messages, h.Counts.UsualHead = nil, nil, 0 // they are of other messages
	return h, nil
}

// Unbind returns m without its Bound parts, and reports whether it had any.
// The format is that of m.Raw, or nil. Drop a message that this leaves empty.
func (m Message) Unbind(format Format) (Message, bool) {
	if !slices.ContainsFunc(m.Parts, isBound) {
		return m, false
	}
	m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), isBound)
	if format != nil {
		m.Raw = format.Unbind(m.Raw)
	}
	return m, true
}

func isBound(p Part) bool { return p.Bound }
