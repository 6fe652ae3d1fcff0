package txn

import (
	"cmp"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
)

// The ceilings on what Tree tries for one job.
const (
	maxRetries  = 2
	maxHalvings = 2
	maxWaits    = 4

	firstWait = 500 * time.Millisecond // doubled each time, where none is advised
	maxWait   = 2 * time.Minute        // a provider that advises more is not waited for
)

// remedy decides what follows a call that gave no summary. It is the whole
// difference between the strategies once calls have been planned.
func (r *round) remedy(a answer, failure *diag.Error) {
	if fsm.Overflowed(failure.Code) {
		r.overflowed(a, failure)
		return
	}
	if r.opts.Strategy == Fold {
		r.abandon(failure)
		return
	}
	switch failure.Code {
	case diag.RateLimited, diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout:
		r.waitAndRetry(a, failure)
	case diag.SummaryEmpty, diag.SummaryTruncated, diag.SummaryTooLarge:
		r.askAgain(a.task, failure)
	case diag.SummaryToolCall, diag.RequestRejected, diag.ReplayScopeMismatch:
		r.askPlainly(a, failure)
	default:
		r.abandon(failure)
	}
}

// overflowed leaves the job for the next round to divide. Fold allows that
// once, when its first and only call was refused outright.
func (r *round) overflowed(a answer, failure *diag.Error) {
	single := a.call.Number == 1 && a.Purpose == marker.PurposeFinal && len(a.Inputs) == 0
	if r.opts.Segmentation == SegmentNever || r.opts.Strategy == Fold && (!single || failure.Code == diag.InputDropped) {
		r.abandon(failure)
		return
	}
	r.overflows = append(r.overflows, failure)
	r.planner.Overflowed(a.Job, a.call, a.refusal.Limit)
}

func (r *round) waitAndRetry(a answer, failure *diag.Error) {
	wait := cmp.Or(a.refusal.RetryAfter, firstWait<<a.waits)
	if a.refusal.Permanent || a.waits == maxWaits || wait > maxWait {
		r.abandon(failure)
		return
	}
	a.waits++
	r.slots = max(1, min(r.slots, r.inFlight+1)/2)
	r.pause(wait)
	r.retry(failure, a.task)
}

// askPlainly drops what the provider may have balked at: tools, images, and the
// original items, unless they hold what only consent lets us leave out.
func (r *round) askPlainly(a answer, failure *diag.Error) {
	plain := a.task
	plain.Plain = true
	rich := a.call.Replay || len(a.sent.Request.Images) > 0
	switch {
	case rich && !a.Plain && (failure.Code != diag.ReplayScopeMismatch || !r.planner.Replays(plain.Job)):
		r.retry(failure, plain)
	case failure.Code == diag.SummaryToolCall:
		r.askAgain(a.task, failure)
	default:
		r.abandon(failure)
	}
}

// askAgain gives a model more room to answer in, and then less to read.
func (r *round) askAgain(t task, failure *diag.Error) {
	if t.retries < maxRetries {
		t.retries++
		if failure.Code != diag.SummaryTooLarge {
			t.Job = r.planner.Raise(t.Job)
		}
		r.retry(failure, t)
		return
	}
	halves := r.planner.Halve(t.Job)
	if t.halvings == maxHalvings || halves == nil {
		r.abandon(failure)
		return
	}
	tasks := make([]task, len(halves))
	for i, half := range halves {
		tasks[i] = task{Job: half, halvings: t.halvings + 1}
	}
	r.retry(failure, tasks...)
}
