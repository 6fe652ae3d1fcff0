package txn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/pace"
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
	account    *pace.Account    // the draft's

	queue    []task
	later    int // calls expected after this round
	sent     int // calls dispatched in it
	inFlight int
	answers  chan answer

	probing   time.Time // until then the first call has its head start, unless it is answered
	backoff   Wait      // after a failure that may pass
	announced Wait      // the last that the host was told of

	failure error // the first; nothing is sent after it
}

// runRound returns once no call is in flight. Jobs that proved too large are
// left undone, for the next round to divide.
func (c *compaction) runRound(ctx context.Context, planned planner.Round) error {
	r := &round{compaction: c, planner: c.planner, txn: c.txn, account: c.draft.account, later: planned.Later, answers: make(chan answer)}
	for _, job := range planned.Jobs {
		r.queue = append(r.queue, task{Job: job})
	}
	defer c.planner.Prepare()()
	ctx, cancel := context.WithCancel(ctx)
	defer func() { // calls are left only after a panic
		for cancel(); r.inFlight > 0; r.inFlight-- {
			<-r.answers
		}
	}()

	done := ctx.Done()
	for resume := r.launch(ctx); r.inFlight > 0 || len(r.queue) > 0; resume = r.launch(ctx) {
		select {
		case a := <-r.answers:
			r.inFlight--
			r.receive(ctx, a)
		case <-resume:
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

// launch dispatches as many tasks as may be in flight. If the next has to wait, it
// returns a channel that says when to try again.
func (r *round) launch(ctx context.Context) (resume <-chan time.Time) {
	for len(r.queue) > 0 && r.inFlight < r.compaction.slots {
		next := r.queue[0]
		r.planner.Allow(r.account.Limit())
		job, worthSending := r.planner.Capacity.Refit(next.Job)
		if worthSending {
			next.Job = job
		}
		lossy := r.planner.CheckSealed(next.Job)
		// The first is always sent, so that every round spends from the budget. And only
		// a provider's refusal takes a final call back to be divided.
		if r.sent > 0 && next.Purpose != marker.PurposeFinal && (!worthSending || lossy != nil) {
			r.queue = r.queue[1:]
			continue
		}
		if lossy != nil {
			r.abandon(lossy)
			break
		}
		ticket, wait := r.admit(ctx, next.Job)
		if wait > 0 {
			return time.After(wait)
		}
		r.queue = r.queue[1:]
		if err := r.send(ctx, next, ticket); err != nil {
			r.account.Refused(ticket, Allowance{}, 0)
			r.abandon(err)
		} else if r.txn.bracket.Spent() == 1 && r.planner.Capacity.Risky(next.Job) {
			r.probing = time.Now().Add(headStart)
		}
	}
	return nil
}

// admit returns a ticket for a job, or else how long it has to wait.
func (r *round) admit(ctx context.Context, job planner.Job) (pace.Ticket, time.Duration) {
	if wait := time.Until(r.backoff.Until); wait > 0 {
		r.announce(ctx, r.backoff)
		return pace.Ticket{}, wait
	}
	if wait := time.Until(r.probing); wait > 0 {
		return pace.Ticket{}, wait
	}
	ticket, wait := r.account.Take(r.planner.Requests.Size(job).Tokens, job.Cap)
	if wait > 0 {
		r.announce(ctx, Wait{diag.RateLimited, time.Now().Add(wait)})
		// The round will end one call after the last wait, so that call should be a short one.
		slices.SortStableFunc(r.queue[1:], func(a, b task) int { return cmp.Compare(b.Aim, a.Aim) })
	}
	return ticket, wait
}

// announce tells the host of a wait, unless it is much the same as the last.
func (r *round) announce(ctx context.Context, wait Wait) {
	if wait.Reason != r.announced.Reason || wait.Until.Sub(r.announced.Until).Abs() >= time.Second {
		r.announced = wait
		r.txn.owner.reporter.waiting(ctx, r.txn.id, wait)
	}
}

// send dispatches a task. A round with more jobs than can run at once goes in
// waves, and looks at the source before each, as it would before a new round.
func (r *round) send(ctx context.Context, t task, ticket pace.Ticket) error {
	if r.sent > 0 && r.sent%r.compaction.draft.opts.concurrency() == 0 {
		if err := r.compaction.checkSource(ctx); err != nil {
			return err
		}
	}
	progress := &r.txn.progress
	progress.total = progress.done + r.inFlight + 1 + len(r.queue) + r.later
	if err := r.dispatch(ctx, t, ticket); err != nil {
		return err
	}
	r.sent++
	r.inFlight++
	return nil
}

func (r *round) receive(ctx context.Context, a answer) {
	r.probing = time.Time{}
	failure, err := r.settle(ctx, &a)
	switch c := r.compaction; {
	case err != nil:
		r.abandon(err)
	case failure != nil && r.failure == nil:
		r.remedy(a, failure)
	case failure == nil && r.txn.bracket.RefusalsLeft() > 2*c.slots:
		c.slots = min(2*c.slots, c.draft.opts.concurrency()) // to be refused again costs nothing
	case failure == nil && r.spare() > c.slots:
		c.slots = min(c.slots+1, c.draft.opts.concurrency()) // the budget can bear being refused again
	}
}

func (r *round) budget() int { return r.compaction.draft.plan.Budget }

// spare returns how many calls the budget has beyond those that are planned.
func (r *round) spare() int { return r.budget() - r.txn.bracket.Charged() - len(r.queue) - r.later }

// retry puts tasks at the front of the queue if the budget has room for them.
// If it has none, the failure that called for them is what to report, unless a
// sequel can carry on.
func (r *round) retry(failure *diag.Error, tasks ...task) {
	switch {
	case len(tasks) <= r.spare():
		r.queue = slices.Concat(tasks, r.queue)
	case r.compaction.draft.outgrown():
		r.abandon(diag.Wrap(failure, diag.CallLimit, "none is left to try again after %s", string(failure.Code)))
	default:
		exhausted := *failure
		r.abandon(exhausted.WithHint("%s The budget of %d calls had no room for another try: raise "+term.CallBudget+".", failure.Hint, r.budget()))
	}
}
