// Package model is a naive account of what the engine may do.
//
// It is told of every effect that the engine has on the world, and objects to
// those that break a guarantee. It plans nothing and shares no logic with the
// engine: it compares lists and strings, slowly. Its one borrowed tool is the
// token counter.
package model

import (
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/txn"
)

// A Guarantee is one of the engine's promises.
type Guarantee string

// The guarantees.
const (
	AllOrNothing  Guarantee = "all or nothing"
	NothingUnread Guarantee = "nothing unread"
	NothingStale  Guarantee = "nothing stale"
	BoundedSpend  Guarantee = "bounded spend"
	PaidOnce      Guarantee = "paid for once"
	ResultWorks   Guarantee = "the result works"
	BracketCloses Guarantee = "every bracket closes"
	Progress      Guarantee = "progress"
)

// Secret stands for a key or a provider's words in every fault that is injected.
const Secret = "planted-secret"

// A Model follows one source and its previews.
type Model struct {
	History history.History // what is visible now
	Markers []marker.Marker // all that the journal has taken

	transactions map[uuid.UUID]*transaction
	summaries    []*summary // by the number in their text, less one
	paid         map[purchase]payment
	era          int  // changes when summaries may rightly be of no more use
	regrouped    bool // an append has lengthened a unit, so a summary may end inside one
	runs         int

	violation error
}

// New returns the model of a source that starts as h.
func New(h history.History) *Model {
	return &Model{History: h, transactions: map[uuid.UUID]*transaction{}, paid: map[purchase]payment{}}
}

// Err returns the first violation.
func (m *Model) Err() error { return m.violation }

// Require notes a violation of g unless ok, and returns ok.
func (m *Model) Require(ok bool, g Guarantee, otherwise string, args ...any) bool {
	if !ok && m.violation == nil {
		m.violation = errors.Wrapf(errors.Newf(otherwise, args...), "%s", g)
	}
	return ok
}

// A Run is one call of the engine. Its owner keeps the exported fields true.
type Run struct {
	Route            txn.Route
	Budget, Target   int // a Budget of 0 is left to the engine
	Fold, Single     bool
	Preview          bool
	Consented        bool
	SummaryOnly      bool
	Directive, Focus string

	Unproven bool      // its proof is revoked, or another's
	Expires  time.Time // when its proof does, if ever
	Stopped  bool      // it was cancelled or revoked
	Lapsed   bool      // it has lost its lease
	Troubled bool      // its journal or source has failed it
	Panicked bool      // something that it called has

	number, era         int
	seen                history.History // in its last snapshot
	own                 *transaction
	planned             history.History // in its last before it opened a transaction
	calls, earlierCalls int             // that left, and that its transactions before this one journaled
}

// Start notes that a run begins.
func (m *Model) Start(r *Run) {
	m.runs++
	r.number, r.era = m.runs, m.era
}

// Saw notes a snapshot that r took.
func (m *Model) Saw(r *Run, h history.History) {
	m.Unchanged(h)
	if r.seen = h; r.own == nil {
		r.planned = h
	}
}

// Unchanged checks that the source holds what it last did.
func (m *Model) Unchanged(now history.History) {
	difference := Difference(now.Messages, m.History.Messages)
	m.Require(difference == "", AllOrNothing, "the history changed with no commit: %s", difference)
	m.Require(startsWith(now, m.History, 0), AllOrNothing, "the head or the tools changed with no commit")
}

// Appended notes that the host added messages.
func (m *Model) Appended(added []history.Message, now history.History) {
	m.become(slices.Concat(m.History.Messages, added), now, "an append")
	if at := len(now.Messages) - len(added); len(added) > 0 && at >= 0 && !cuttable(now, at) {
		m.regrouped = true
		if !paired(now) { // that unit may await a result, and then no span can reach the end of the summary
			m.Forget()
		}
	}
}

// Rewritten notes that the host set the history to something else.
func (m *Model) Rewritten(now history.History) {
	m.History = now
	m.Forget()
}

// become checks the history after a change. Thinking that is bound to what came
// before it may have come or gone.
func (m *Model) become(want []history.Message, now history.History, change string) {
	difference := Difference(Unbound(now.Messages), Unbound(want))
	m.Require(difference == "", AllOrNothing, "the history is not what %s should have made it: %s", change, difference)
	m.Require(startsWith(now, m.History, 0), ResultWorks, "%s changed the head or the tools", change)
	m.History = now
}

// Returned checks what a run told its caller.
func (m *Model) Returned(r *Run, result txn.Result, err error) {
	failure, named := err.(*diag.Error) //nolint:errorlint // the engine promises this very type
	if err != nil {
		if !m.Require(named && failure != nil && failure.Code.Known() && failure.Hint != "", BracketCloses, "a failure has no code or no hint") {
			return
		}
		m.Shown("an error", failure.Error()+failure.Hint)
		m.Require(failure.Code != diag.Internal || r.Panicked, BracketCloses, "nothing panicked, and yet: %v", failure)
	}
	if t := m.transactions[result.ID]; result.Committed() {
		m.Require(err == nil && t != nil && t.state == "committed", AllOrNothing, "a commit was reported that the journal lacks")
	}
	t := r.own
	if t == nil {
		return
	}
	switch {
	case err == nil:
		m.Require(result.Committed() && result.ID == t.id, AllOrNothing, "a transaction gave neither a commit nor an error")
	case failure.Code != diag.CommitUnknown:
		m.Require(!t.applied || t.overwritten, AllOrNothing, "%s was reported of a transaction that was applied", string(failure.Code))
		t.disowned = true
	}
	if !r.Troubled && !r.Lapsed {
		m.Require(t.closed() || r.Panicked && t.state == "committing", BracketCloses, "a run with a working journal and source left its transaction %s", t.state)
		m.Require(result.Calls == r.earlierCalls+t.calls, BoundedSpend, "%d calls were reported, of %d", result.Calls, r.earlierCalls+t.calls)
	}
	if result.Committed() {
		m.Require(result.Unread == t.unread, NothingUnread, "the result counts %+v as unread, not %+v", result.Unread, t.unread)
	}
}

// Shown checks text that is meant to be safe to log.
func (m *Model) Shown(what, text string) {
	m.Require(len(author.Facts(text)) == 0 && !strings.Contains(text, summaryTag) && !strings.Contains(text, Secret),
		BracketCloses, "%s gives away a secret: %s", what, text)
}

// AllClosed checks that no transaction is open.
func (m *Model) AllClosed() {
	for _, t := range m.transactions {
		m.Require(t.state == "" || t.closed(), BracketCloses, "a transaction is still open after recovery")
	}
}
