package txn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// headStart is how long a risky first call has to itself, so that a whole round
// is not spent on finding out that estimates are off. Refusals come quickly.
const headStart = time.Second

// A task is a job with the remedies that it has used up.
type task struct {
	planner.Job
	retries  int // after a reply that was no summary
	waits    int // after a failure that may pass
	halvings int
}

// A round runs a set of jobs. Only the calls themselves leave its goroutine.
type round struct {
	compaction *compaction
	planner    *planner.Planner // the compaction's
	txn        *transaction     // the compaction's

	queue    []task
	later    int // calls expected after this round
	sent     int // calls dispatched in it
	inFlight int
	answers  chan answer

	paused  <-chan time.Time // nothing is sent while it is set
	resume  time.Time        // when it fires
	probing bool             // the pause is a head start, which an answer ends

	failure error // the first; nothing is sent after it
}

// runRound returns once no call is in flight. Jobs that proved too large are
// left undone, for the next round to divide.
func (c *compaction) runRound(ctx context.Context, planned planner.Round) error {
	r := &round{compaction: c, planner: c.planner, txn: c.txn, later: planned.Later, answers: make(chan answer)}
	for _, job := range planned.Jobs {
		r.queue = append(r.queue, task{Job: job})
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() { // calls are left only after a panic
		for cancel(); r.inFlight > 0; r.inFlight-- {
			<-r.answers
		}
	}()

	done := ctx.Done()
	for r.launch(ctx); r.inFlight > 0 || len(r.queue) > 0; r.launch(ctx) {
		select {
		case a := <-r.answers:
			r.inFlight--
			r.receive(ctx, a)
		case <-r.paused:
			r.paused, r.probing = nil, false
		case <-done:
			done = nil
			r.abandon(diag.Stopped(ctx))
		}
	}
	return r.failure
}

// abandon sends no more. Calls in flight are already paid for, so they may
// finish, and the next run reuses their summaries.
func (r *round) abandon(err error) { r.failure, r.queue = cmp.Or(r.failure, err), nil }

// launch dispatches as many tasks as may be in flight.
func (r *round) launch(ctx context.Context) {
	for len(r.queue) > 0 && r.inFlight < r.compaction.slots && r.paused == nil {
		next := r.queue[0]
		r.queue = r.queue[1:]
		// The first is always sent, so that every round spends from the budget.
		if r.sent > 0 && next.Purpose != marker.PurposeFinal && !r.planner.Capacity.StillFits(next.Job) {
			continue
		}
		if err := r.send(ctx, next); err != nil {
			r.abandon(err)
			return
		}
		if r.txn.bracket.Spent() == 1 && r.planner.Capacity.Risky(next.Job) {
			r.pause(headStart)
			r.probing = true
		}
	}
}

// send dispatches a task. A round with more jobs than can run at once goes in
// waves, and looks at the source before each, as it would before a new round.
func (r *round) send(ctx context.Context, t task) error {
	if r.sent > 0 && r.sent%r.compaction.draft.opts.concurrency() == 0 {
		if err := r.compaction.checkSource(ctx); err != nil {
			return err
		}
	}
	progress := &r.txn.progress
	progress.total = progress.done + r.inFlight + 1 + len(r.queue) + r.later
	if err := r.dispatch(ctx, t); err != nil {
		return err
	}
	r.sent++
	r.inFlight++
	return nil
}

func (r *round) pause(wait time.Duration) {
	if until := time.Now().Add(wait); r.paused == nil || until.After(r.resume) {
		r.paused, r.resume = time.After(wait), until
	}
}

func (r *round) receive(ctx context.Context, a answer) {
	if r.probing {
		r.paused, r.probing = nil, false
	}
	failure, err := r.settle(ctx, &a)
	switch c := r.compaction; {
	case err != nil:
		r.abandon(err)
	case failure != nil && r.failure == nil:
		r.remedy(a, failure)
	case failure == nil && r.spare() > c.slots:
		c.slots = min(c.slots+1, c.draft.opts.concurrency()) // the budget can bear being refused again
	}
}

func (r *round) budget() int { return r.compaction.draft.plan.Budget }

// spare returns how many calls the budget has beyond those that are planned.
func (r *round) spare() int { return r.budget() - r.txn.bracket.Spent() - len(r.queue) - r.later }

// retry puts tasks at the front of the queue if the budget has room for them.
// If it has none, the failure that called for them is what to report.
func (r *round) retry(failure *diag.Error, tasks ...task) {
	if len(tasks) > r.spare() {
		exhausted := *failure
		r.abandon(exhausted.WithHint("%s The budget of %d calls had no room for another try: raise "+term.CallBudget+".", failure.Hint, r.budget()))
		return
	}
	r.queue = slices.Concat(tasks, r.queue)
}
