package txn

import (
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
)

// A Result describes a transaction, as its markers do.
type Result struct {
	// ID is zero if no transaction opened: there was nothing to do, or the
	// source was busy or could not be read.
	ID uuid.UUID `json:"id"`
	// State is Committed, ClosedFailed, or Committing after diag.CommitUnknown.
	// It is empty if there was nothing to do.
	State fsm.State `json:"state"`
	// Seq is the place of the decision among the source's markers.
	Seq uint64 `json:"seq,omitzero"`
	// Recovered means that an earlier owner opened the transaction.
	Recovered bool `json:"recovered,omitzero"`
	// Preview means that nothing was applied, whatever the state: the source was
	// a [Preview], or the options were SummaryOnly.
	Preview bool `json:"preview,omitzero"`
	// Code says why it did not commit. It is empty if it did, or had nothing to do.
	Code diag.Code `json:"-"`

	// Totals include the transactions that this one is a sequel to: those that the
	// same call of Compact closed because the provider took less than was planned.
	marker.Totals
	Reused int `json:"reused"` // summaries that earlier transactions paid for

	// These estimate the whole history. They are equal unless it was compacted.
	TokensBefore int `json:"tokens_before"`
	TokensAfter  int `json:"tokens_after"`
	// ReplacedTokens is the size of the span, and not what was saved.
	ReplacedMessages int `json:"replaced_messages"`
	ReplacedTokens   int `json:"replaced_tokens"`

	Unread marker.Unread `json:"unread"`
	// LeftOut is about how many tokens of the span were not quoted, by a summariser
	// that works by rule. It is 0 for a model, which reads them all.
	LeftOut int    `json:"left_out,omitzero"`
	Pinned  Pinned `json:"pinned,omitzero"`
	// ThinkingRemoved counts blocks of signed thinking taken out of the kept
	// messages, as their provider would reject them after a checkpoint.
	ThinkingRemoved int `json:"thinking_removed,omitzero"`
	Findings

	// Checkpoint is the text that replaced the span, and Summary the part of it
	// that the summariser wrote. They are history text: don't log them.
	Checkpoint string `json:"-"`
	Summary    string `json:"-"`
}

// Pinned says what a checkpoint carries beside its summary, and what gave way.
type Pinned struct {
	Typed        int `json:"typed"`     // messages that the user typed
	Shortened    int `json:"shortened"` // of those, the long ones that lost their middle
	TypedDropped int `json:"typed_dropped"`
	Files        int `json:"files"`
	FilesDropped int `json:"files_dropped"`
}

// Committed reports whether the transaction committed. The history was then
// replaced, unless it is a Preview.
func (r Result) Committed() bool { return r.State == fsm.Committed }

// refused is the outcome of a failure before any transaction opened.
func refused(err error) (Result, error) {
	failure := diag.Of(err)
	return Result{State: fsm.ClosedFailed, Code: failure.Code}, failure
}

// result describes the transaction as it stands.
func (t *transaction) result() Result {
	r := Result{ID: t.id, State: t.bracket.State(), Recovered: t.recovered, Preview: t.discards(), Totals: t.bracket.Totals()}
	if plan := t.bracket.Opened.Plan; plan != nil {
		r.TokensBefore, r.TokensAfter, r.Unread = plan.Tokens, plan.Tokens, plan.Unread
	}
	if decided := t.bracket.Decided; decided.Decision != nil && r.State != fsm.ClosedFailed {
		d := decided.Decision
		r.Seq, r.Checkpoint, r.Reused, r.Unread = decided.Seq, decided.Text, d.Reused, d.Unread
		r.TokensBefore, r.TokensAfter = d.Replacement.TokensBefore, d.Replacement.TokensAfter
		r.ReplacedMessages, r.ReplacedTokens, r.LeftOut = d.Replacement.Count, d.SpanTokens, d.LeftOut
	}
	return r
}
