package txn

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/txn/internal/planner"
)

const (
	// leastBudget is the default for Fold, and the least that Tree gives itself.
	leastBudget = 16
	// Beside a budget that Tree gives itself, it may be refused leastRefusals times
	// for the rate of its calls, and refusalsPerCall more for each call in that budget.
	leastRefusals, refusalsPerCall = 64, 2
	// maxSequels is how many more transactions one compaction may open, each with a
	// new budget, as it finds that the provider takes less than it was said to.
	maxSequels = 6
)

// begin plans the first round of a transaction, and fixes its budget.
func (d *draft) begin() {
	if !d.ownBudget {
		d.first, d.refusal = d.next(0, 0)
		return
	}
	d.plan.Budget = d.strategy.MostCalls()
	d.first, d.refusal = d.next(0, 0)
	d.plan.Budget = min(max(leastBudget, 2*d.first.CallsAtMost()), d.plan.Budget) // each call can be made twice
	d.planner.Capacity.Budgeted()
	d.plan.Refusals = leastRefusals + refusalsPerCall*d.plan.Budget
}

// next returns the next round, and an error too if the budget cannot cover it
// and those after it. Of the calls charged, so many overflowed.
func (d *draft) next(charged, overflowed int) (planner.Round, error) {
	d.planner.Allow(d.account.Limit())
	round, err := d.planner.Next(d.plan.Budget - charged)
	if err != nil {
		return round, err
	}
	if d.opts.Segmentation == SegmentNever && !round.Final() {
		return round, diag.New(diag.InputTooLarge, "the span needs %d calls", round.Calls())
	}
	if err := guard.CallBudget(charged, round.Calls(), d.plan.Budget); err != nil {
		// The next run may have to learn the same limits in the same way.
		return round, d.advise(diag.Of(err), overflowed+round.CallsAtMost())
	}
	return round, nil
}

// advise says what budget would be enough for a run that makes so many calls.
func (d *draft) advise(err *diag.Error, calls int) error {
	switch most := d.strategy.MostCalls(); {
	case calls <= d.plan.Budget:
		return err.WithHint("Run again: the summaries that were finished are reused, and the rest fit the budget.")
	case calls > planner.MaxTreeCalls:
		return err.WithHint("It takes up to %d calls, and no run may make more than %d. Use a summariser with a larger window.", calls, planner.MaxTreeCalls)
	case calls > most:
		return err.WithHint("It takes up to %d calls, and %s allows %d. Use "+term.TreeStrategy+" with "+term.CallBudgetOf+" %d.", calls, d.plan.Strategy, most, calls)
	}
	return err.WithHint("Run again with "+term.CallBudgetOf+" %d, which would be enough. Summaries that were finished are reused.", calls)
}

// outgrown reports whether the budget was the plan's own, for larger calls than can now be made.
func (d *draft) outgrown() bool { return d.ownBudget && d.planner.Capacity.Shrunk() }

// sequel makes d the draft of a further transaction, after one that failed, and
// reports whether there should be one.
//
// A budget is fixed when its transaction opens. If calls then prove to hold less than
// was planned, the same history takes more of them, and a budget that was only ever
// the plan's own is no reason to give up. The sequel keeps the summaries and what
// was learned.
func (d *draft) sequel(failure error) bool {
	if diag.CodeOf(failure) != diag.CallLimit || d.refusal != nil || !d.outgrown() {
		return false
	}
	d.plan.FirstSpan = cmp.Or(d.plan.FirstSpan, d.plan.SpanMessages)
	d.begin()
	d.describe()
	return d.refusal == nil
}
