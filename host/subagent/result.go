package subagent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// An Outcome says in a word how a request ended. It is one of the two below, or
// the code of a refusal that is about the child, such as "pending-input", or
// the class of any other failure, such as "summary".
type Outcome string

// The outcomes that are not failures.
const (
	Compacted        Outcome = "compacted"
	NothingToCompact Outcome = "nothing-to-compact"
)

// namedOutcomes are the codes that are outcomes in their own right.
var namedOutcomes = []diag.Code{
	diag.UnknownSession, diag.NotAuthorized, diag.UnsupportedTarget, diag.PendingInput, diag.BusyTarget,
	diag.TargetReplaced, diag.RestoreFailed, diag.ReleaseFailed, diag.EngineMissing, diag.QueryUnavailable,
	diag.HostCapabilityMissing,
}

// A Result describes a request, however it ended. It holds no history text
// outside Transaction.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Target  string  `json:"target_session_id"`
	// SummarySeq is a place in the target's log. It means nothing in the
	// parent's, so record it only together with Target.
	SummarySeq int64 `json:"summary_seq"`
	// ReplacedTokens is the size of what was replaced, and not what was saved.
	ReplacedItems  int `json:"replaced_items"`
	ReplacedTokens int `json:"replaced_tokens"`

	Failure     *diag.Error `json:"error,omitempty"`
	Transaction txn.Result  `json:"-"`
}

func (r *Result) conclude(failure *diag.Error) {
	r.Failure = failure
	r.ReplacedItems, r.ReplacedTokens = r.Transaction.ReplacedMessages, r.Transaction.ReplacedTokens
	switch {
	case failure != nil && slices.Contains(namedOutcomes, failure.Code):
		r.Outcome = Outcome(failure.Code)
	case failure != nil:
		r.Outcome = Outcome(failure.Code.Class())
	case r.Transaction.Committed():
		r.Outcome = Compacted
	default:
		r.Outcome = NothingToCompact
	}
}

// verdicts say what became of the child, for each class of failure.
var verdicts = map[diag.Class]string{
	diag.ClassBusy:        "is busy, and was not compacted",
	diag.ClassCancelled:   "was not compacted, as the request was cancelled",
	diag.ClassChanged:     "changed meanwhile, and was not compacted",
	diag.ClassSummary:     "could not be summarised",
	diag.ClassCommit:      "was summarised, but the commit did not complete",
	diag.ClassPersistence: "was not compacted, as storage failed",
}

// String describes the result for a person or a model.
func (r Result) String() string {
	child := fmt.Sprintf("Subagent %q", r.Target)
	switch {
	case r.Transaction.Committed():
		child += fmt.Sprintf(" was compacted: %d items of about %d tokens are now one summary, at %d in its own log.",
			r.ReplacedItems, r.ReplacedTokens, r.SummarySeq)
	case r.Failure == nil:
		child += " has nothing to compact."
	default:
		child += " " + cmp.Or(verdicts[r.Failure.Code.Class()], "was not compacted") + "."
	}
	if r.Failure == nil {
		return child
	}
	return fmt.Sprintf("%s %s. %s", child, r.Failure, r.Failure.Hint)
}
