package txn

import (
	"cmp"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/txn/internal/planner"
)

// The ceilings on what is tried for one job.
const (
	defaultRetries  = 2
	defaultHalvings = 2
	// A provider that answers is waited for longer than one that cannot be reached:
	// about a minute, against some seconds.
	maxWaits, maxWaitsUnserved = 4, 8

	firstWait, longestBackoff = 500 * time.Millisecond, 15 * time.Second // doubled each time
	maxWait                   = 2 * time.Minute                          // a provider that advises more is not waited for
	// trustedWaits is how often a provider's advice is taken even if it is less than our own wait.
	trustedWaits = 2
)

// remedy carries out what the strategy wants done about a call that gave no summary.
func (r *round) remedy(a answer, failure *diag.Error) {
	switch r.compaction.draft.strategy.Remedy(a.Job, a.call) {
	case planner.Divide:
		r.overflowed(a, failure)
	case planner.Wait:
		r.waitAndRetry(a, failure)
	case planner.AskAgain:
		r.askAgain(a.task, failure)
	case planner.AskPlainly:
		r.askPlainly(a, failure)
	case planner.GiveUp:
		r.abandon(failure)
	}
}

// overflowed leaves the job for the next round to divide.
func (r *round) overflowed(a answer, failure *diag.Error) {
	c := r.compaction
	if c.draft.opts.Segmentation == SegmentNever {
		r.abandon(failure)
		return
	}
	c.overflows = append(c.overflows, failure)
	r.planner.Overflowed(a.Job, a.call, a.refusal.Limit)
}

func (r *round) waitAndRetry(a answer, failure *diag.Error) {
	wait, most := a.refusal.RetryAfter, maxWaits
	if wait == 0 || a.waits >= trustedWaits {
		wait = max(wait, min(firstWait<<a.waits, longestBackoff))
	}
	if fsm.Unserved(failure.Code) {
		most = maxWaitsUnserved
	}
	if a.refusal.Permanent || a.waits >= most || wait > maxWait {
		r.abandon(failure)
		return
	}
	a.waits++
	r.retry(failure, a.task)
	if failure.Code == diag.FieldRefused {
		return // the next request differs, so there is nothing to wait for
	}
	if paced := failure.Code == diag.RateLimited && a.refusal.Allowance.Tokens.Limit > 0; !paced {
		r.compaction.slots = max(1, min(r.compaction.slots, r.inFlight+1)/2)
	}
	if until := time.Now().Add(wait); until.After(r.backoff.Until) {
		r.backoff = Wait{failure.Code, until}
	}
}

// askPlainly drops what the provider may have balked at: tools, images, and the
// original items, unless they hold what only consent lets us leave out.
func (r *round) askPlainly(a answer, failure *diag.Error) {
	plain := a.task
	plain.Plain = true
	rich := a.call.Replay || len(a.sent.Request.Images) > 0
	switch {
	case rich && !a.Plain && (failure.Code != diag.ReplayScopeMismatch || !r.planner.Requests.Replays(plain.Job)):
		r.retry(failure, plain)
	case failure.Code == diag.SummaryToolCall:
		r.askAgain(a.task, failure)
	default:
		r.abandon(failure)
	}
}

// askAgain gives a model another try, with more room if it was cut off, and then less to read.
func (r *round) askAgain(t task, failure *diag.Error) {
	opts := r.compaction.draft.opts
	if t.retries < cmp.Or(opts.Retries, defaultRetries) {
		t.retries++
		t.Insist = failure.Code == diag.NotASummary
		r.retry(failure, t)
		return
	}
	halves := r.planner.Halve(t.Job)
	if t.halvings >= cmp.Or(opts.Halvings, defaultHalvings) || halves == nil {
		r.abandon(failure)
		return
	}
	tasks := make([]task, len(halves))
	for i, half := range halves {
		tasks[i] = task{Job: half, halvings: t.halvings + 1}
	}
	r.retry(failure, tasks...)
}
