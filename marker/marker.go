// Package marker defines the journal's records, replays them and audits them.
//
// A [Marker] is one transition of one transaction. The markers of a source
// form a chain: each has the next sequence number and the hash of the one
// before, so a record that is lost or altered shows.
package marker

import (
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
)

// Version is the format of the markers that this release writes.
//
// A marker's hash covers its encoding. Within a version, fields keep their
// order and names, and a new field is left out when it is zero.
const Version = 1

// A Marker records one transition. Only Text holds anything of a history.
type Marker struct {
	Version int       `json:"v"`
	Source  string    `json:"source"`
	Seq     uint64    `json:"seq"`   // its place among the source's markers, from 1
	Epoch   uint64    `json:"epoch"` // of the lease that it was written under
	Txn     uuid.UUID `json:"txn"`
	Time    time.Time `json:"time"`
	Event   fsm.Event `json:"event"`
	State   fsm.State `json:"state"` // after the event

	Plan     *Plan     `json:"plan,omitzero"`     // Open
	Call     *Call     `json:"call,omitzero"`     // Dispatch, Settle
	Decision *Decision `json:"decision,omitzero"` // Decide
	Outcome  *Outcome  `json:"outcome,omitzero"`  // Applied, Fail

	// Text is the summary of a Settle that succeeded, or the checkpoint of a
	// Decide. It is stored apart from the rest, so that it can be purged.
	Text       string         `json:"-"`
	TextDigest history.Digest `json:"text_digest,omitzero"`

	Prev history.Digest `json:"prev,omitzero"`
	Hash history.Digest `json:"hash,omitzero"`
}

// A Plan is what a transaction set out to do.
type Plan struct {
	Strategy string       `json:"strategy,omitzero"`
	Provider string       `json:"provider,omitzero"`
	Model    string       `json:"model,omitzero"`
	Limits   guard.Limits `json:"limits,omitzero"`
	Budget   int          `json:"budget"` // calls allowed

	Tokens         int    `json:"tokens,omitzero"`        // of the whole history
	SpanMessages   int    `json:"span_messages,omitzero"` // to be replaced
	SpanTokens     int    `json:"span_tokens,omitzero"`
	Calls          int    `json:"calls,omitzero"` // expected
	Unread         Unread `json:"unread,omitzero"`
	VisibleHistory bool   `json:"visible_history,omitzero"` // consent was given

	Undoes uuid.UUID `json:"undoes,omitzero"` // set when the transaction puts a history back
	// LeftOut is how many tokens of the span a summariser that works by rule is
	// expected not to quote.
	LeftOut int    `json:"left_out,omitzero"`
	Effect  Effect `json:"effect,omitzero"`
	// Refusals is how many calls may be turned away unread, as for their rate, beside the Budget.
	Refusals int `json:"refusals,omitzero"`
	// FirstSpan is set if the same compaction has opened a transaction before, and
	// is the SpanMessages of its first. The span may have grown since.
	FirstSpan int `json:"first_span,omitzero"`
	// BuildsOn is the hash of the last marker that settled a call in its family.
	// It may have reused the summary of that one, or of any before it.
	BuildsOn history.Digest `json:"builds_on,omitzero"`

	Trigger Trigger `json:"trigger,omitzero"`
	Account string  `json:"account,omitzero"` // that pays, as the summariser's route names it
	Free    bool    `json:"free,omitzero"`    // the summariser works by rule
	// ReadFrom is where the history was read, if that is not where the result goes.
	ReadFrom string `json:"read_from,omitzero"`
	// Refused means that there is no plan: the transaction only records a refusal.
	Refused bool `json:"refused,omitzero"`
}

// A Trigger says what set a compaction off. The zero value is a demand: someone asked.
type Trigger string

// The triggers.
const (
	TriggerTokens      Trigger = "tokens"      // the history passed its share of the window
	TriggerBytes       Trigger = "bytes"       // or the limit on a request's body
	TriggerOverflow    Trigger = "overflow"    // the provider refused a request as too large
	TriggerPreparation Trigger = "preparation" // the history was nearing its threshold
)

// An Effect says what a commit does to its source. The first release wrote none.
type Effect string

// The effects.
const (
	EffectApplied   Effect = "applied"   // the source takes the replacement
	EffectDiscarded Effect = "discarded" // it is a preview, and the history stays as it is
)

// Unread counts content in the span that does not reach the summariser.
type Unread struct {
	Images          int `json:"images,omitzero"`
	Attachments     int `json:"attachments,omitzero"`
	SealedReasoning int `json:"sealed_reasoning,omitzero"`
	SealedSummaries int `json:"sealed_summaries,omitzero"`
}

// Plus returns the sum of two counts.
func (u Unread) Plus(v Unread) Unread {
	return Unread{u.Images + v.Images, u.Attachments + v.Attachments,
		u.SealedReasoning + v.SealedReasoning, u.SealedSummaries + v.SealedSummaries}
}

// A Purpose says why a call is made.
type Purpose string

// The purposes.
const (
	PurposeSegment Purpose = "segment" // summarise part of the span
	PurposeMerge   Purpose = "merge"   // join summaries of neighbouring parts
	PurposeFinal   Purpose = "final"   // write the checkpoint's summary
)

// A Finish is why a model stopped. The zero value means that it did not say.
type Finish string

// The finishes. Only FinishStop yields a summary.
const (
	FinishStop     Finish = "stop"
	FinishLength   Finish = "length"
	FinishToolCall Finish = "tool-call"
	FinishRefusal  Finish = "refusal"
	FinishUnknown  Finish = "unknown"
)

// A Call is one physical request to a summariser. A Settle repeats what its
// Dispatch said, and adds how the call ended.
type Call struct {
	Number   int           `json:"number"` // from 1 in its transaction
	Purpose  Purpose       `json:"purpose"`
	Range    history.Range `json:"range"` // the part of the span that it covers
	Provider string        `json:"provider"`
	Model    string        `json:"model"`
	Replay   bool          `json:"replay,omitzero"` // the original items were sent, not a transcript
	Cap      int           `json:"cap"`             // on output tokens
	Estimate int           `json:"estimate"`        // input tokens before any correction
	Input    guard.Size    `json:"input"`           // as admitted
	Ceiling  guard.Size    `json:"ceiling"`
	Unread   Unread        `json:"unread,omitzero"` // in all of Range

	// Family is shared by calls on the same conversation, route, account and
	// directive. Key is shared only by those that also summarise the same content.
	Family history.Digest `json:"family"`
	Key    history.Digest `json:"key"`

	Code    diag.Code `json:"code,omitzero"` // why it gave no summary
	Finish  Finish    `json:"finish,omitzero"`
	Usage   *Usage    `json:"usage,omitzero"`   // nil unless the provider reported it
	Counted int       `json:"counted,omitzero"` // input tokens by the provider's count, in a reply or a refusal
	Cost    *float64  `json:"cost,omitzero"`    // in US dollars, where usage and prices are known
	Millis  int64     `json:"millis,omitzero"`  // how long it took
	// Reached is about how many tokens of the input the reply draws on. It is given
	// where the provider's count left that in doubt.
	Reached int `json:"reached,omitzero"`
}

// A Decision is the replacement that a transaction commits to. The checkpoint
// is the marker's Text.
type Decision struct {
	Replacement history.Replacement `json:"replacement,omitzero"`
	SpanTokens  int                 `json:"span_tokens,omitzero"`
	Target      int                 `json:"target,omitzero"` // the window that the result fits
	Unread      Unread              `json:"unread,omitzero"`
	Reused      int                 `json:"reused,omitzero"` // summaries that earlier transactions paid for
	Undoes      uuid.UUID           `json:"undoes,omitzero"`
	LeftOut     int                 `json:"left_out,omitzero"` // tokens of the span that a summariser which works by rule did not quote
}

// An Outcome is how a transaction ended.
type Outcome struct {
	Code   diag.Code `json:"code,omitzero"`
	Detail string    `json:"detail,omitzero"`
	Totals
	TokensAfter int  `json:"tokens_after,omitzero"`
	Recovered   bool `json:"recovered,omitzero"` // a later owner closed it
	// MayHaveApplied means that the history had changed when a later owner came to
	// finish the commit. Whether it took the checkpoint before that is not known.
	MayHaveApplied bool `json:"may_have_applied,omitzero"`
	// AppliedBy names the agent that applied the checkpoint, if compactx only handed it over.
	AppliedBy string `json:"applied_by,omitzero"`
}

// Step returns the transition that m records.
func (m Marker) Step() fsm.Step {
	step := fsm.Step{Event: m.Event}
	if c := m.Call; c != nil {
		step.Call, step.Input, step.Ceiling, step.Code = c.Number, c.Input, c.Ceiling, c.Code
	}
	if d := m.Decision; d != nil {
		step.Replacement, step.Target, step.Undo = d.Replacement, d.Target, d.Undoes != uuid.Nil
		step.Replacement.Checkpoint = m.Text
	}
	if m.Outcome != nil {
		step.Code = m.Outcome.Code
	}
	return step
}
