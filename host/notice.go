package host

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
)

// A Notice tells a person of a history's latest compaction. It holds nothing of
// the history. Its Status, VisibleHistory and Code are stable keys for a UI
// that has words of its own, and String gives them in English.
type Notice struct {
	Source    string    `json:"source"`
	Operation uuid.UUID `json:"operation"` // the transaction, if one opened
	Status    Status    `json:"status"`
	// VisibleHistory means that encrypted reasoning is left out of the summary.
	VisibleHistory bool      `json:"visible_history,omitzero"`
	Code           diag.Code `json:"code,omitzero"`
	Hint           string    `json:"hint,omitzero"`
	// Expires is when to stop showing it. It is zero if it stays until dismissed.
	Expires time.Time `json:"expires,omitzero"`
}

// A success claims only the commit: the next request may yet be refused.
var noticeTexts = map[Status]string{
	Running:     "Compacting the history.",
	Completed:   "The history was compacted.",
	Failed:      "The history was not compacted.",
	Cancelled:   "The compaction was cancelled, and the history is as it was.",
	Blocked:     "The history was not compacted, as the summariser cannot read its encrypted reasoning.",
	Unavailable: "It is not known how the compaction ended.",
}

func (n Notice) String() string {
	text := noticeTexts[n.Status]
	if n.Status == Failed {
		text += " The cause: " + n.Code.Entry().Message + "."
	}
	if n.Status == Blocked || n.VisibleHistory && (n.Status == Running || n.Status == Completed) {
		text += " " + proof.Disclosure
	}
	if n.Hint != "" {
		text += " " + n.Hint
	}
	return text
}

// notice derives the latest notice from the journal, so it tells of other
// processes' compactions too. The zero Notice is none.
func (a Agent) notice(ctx context.Context) Notice {
	n := Notice{Source: a.source.ID()}
	ends, err := marker.Collect(ctx, a.host.config.Journal, marker.Query{Source: n.Source, Ends: true, Last: 2})
	if err != nil {
		n.Status, n.Code = Unavailable, diag.CodeOf(err)
		n.Hint = n.Code.Entry().Hint
		return n
	}
	var opened, last marker.Marker
	for _, last = range ends {
		if last.Plan != nil {
			opened = last
		}
	}
	running := last.Plan != nil
	if running {
		if outcome, abandoned := a.abandoned(ctx, opened); abandoned {
			running, last.Outcome = false, &outcome
		}
	}

	switch f := a.lastFailure(); {
	case f != nil && f.operation == last.Txn && (running || last.Outcome.Code != ""),
		f != nil && f.operation != last.Txn && !running && !f.at.Before(last.Time):
		n.Operation, n.VisibleHistory, n.Code, n.Hint = f.operation, f.visibleOnly, f.code, f.hint
	case opened.Plan == nil || opened.Plan.Undoes != uuid.Nil:
		return Notice{}
	case running:
		n.Operation, n.VisibleHistory, n.Status = last.Txn, opened.Plan.VisibleHistory, Running
		return n
	default:
		n.Operation, n.VisibleHistory, n.Code = last.Txn, opened.Plan.VisibleHistory, last.Outcome.Code
		if n.Code != "" {
			n.Hint = n.Code.Entry().Hint
		}
	}
	switch n.Status = Status(task.StatusAfter(n.Code)); {
	case n.Code == diag.CommitUnknown, n.Operation == last.Txn && last.Outcome != nil && last.Outcome.MayHaveApplied:
		n.Status = Unavailable
	case needsConsent(n.Code) && !n.VisibleHistory:
		n.Status, n.Hint = Blocked, consentHint
	}
	return n
}

// abandoned reports whether the owner of an open transaction is gone, and how
// the transaction stands until it is recovered.
func (a Agent) abandoned(ctx context.Context, opened marker.Marker) (marker.Outcome, bool) {
	journal := a.host.config.Journal
	if owner, _ := marker.OwnerOf(ctx, journal, opened.Source, opened.Txn); owner != marker.OwnerGone {
		return marker.Outcome{}, false
	}
	last, _ := marker.Collect(ctx, journal, marker.Query{Txn: opened.Txn, Last: 1})
	switch {
	case len(last) == 0 || last[0].State.Closed():
		return marker.Outcome{}, false // the next read has its end
	case last[0].State != fsm.Committing:
		return marker.Outcome{Code: diag.Interrupted}, true
	}
	if now, err := a.source.Snapshot(ctx); err == nil && now.History.Holds(last[0].Decision.Replacement) {
		return marker.Outcome{}, true
	}
	return marker.Outcome{Code: diag.CommitUnknown}, true
}

func (a Agent) lastFailure() *failure {
	s := a.remembered()
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}
