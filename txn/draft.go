package txn

import (
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/story"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A draft is a compaction that has been planned and has not begun.
type draft struct {
	opts       Options
	route      Route
	strategy   planner.Strategy
	planner    *planner.Planner // nil for a history with no messages
	generation string           // of the snapshot that was planned
	plan       Plan

	// Unless there is nothing to do, one of these says how it starts.
	refusal error // why the plan cannot be carried out
	first   planner.Round
}

// draft plans a compaction of src as it is now.
func (e *Engine) draft(ctx context.Context, src Source, opts Options) (*draft, error) {
	snap, err := snapshot(ctx, src)
	if err != nil {
		return nil, err
	}
	route := e.summarizer.Route()
	config := opts.config(route, snap.History.Window)
	d := &draft{opts: opts, route: route, strategy: config.Strategy, generation: snap.Generation}
	d.plan.Plan = marker.Plan{
		Strategy: string(opts.strategy()), Provider: route.Provider, Model: route.Model, Limits: route.Limits,
		Budget: opts.budget(route), VisibleHistory: config.VisibleOnly,
	}
	if len(snap.History.Messages) == 0 {
		d.plan.NothingToDo, d.plan.Tokens = true, snap.History.Tokens()
		return d, nil
	}

	d.planner = planner.New(snap.History, story.Read(snap.History.Messages, replaced(ctx, src)), config)
	worthwhile, err := d.planner.Select()
	d.plan.NothingToDo, d.refusal = !worthwhile && err == nil, err
	if worthwhile {
		if err := d.reuse(ctx, e.journal); err != nil {
			return nil, err
		}
		d.first, d.refusal = d.next(0, 0)
	}
	d.describe()
	return d, nil
}

// A keeper is a source that can still give what its checkpoints replaced. Every
// [Archive] is one, and so is a preview.
type keeper interface {
	Replaced(ctx context.Context, visit func(history.Message)) error
}

// replaced returns the way to those messages, or nil if src does not keep them.
func replaced(ctx context.Context, src Source) story.Replaced {
	k, keeps := src.(keeper)
	if !keeps {
		return nil
	}
	return func(visit func(history.Message)) error { return k.Replaced(ctx, visit) }
}

// next returns the next round, and an error too if the budget cannot cover it
// and those after it. Of the calls spent, so many overflowed.
func (d *draft) next(spent, overflowed int) (planner.Round, error) {
	round, err := d.planner.Next(d.plan.Budget - spent)
	if err != nil {
		return round, err
	}
	if d.opts.Segmentation == SegmentNever && !round.Final() {
		return round, diag.New(diag.InputTooLarge, "the span needs %d calls", round.Calls())
	}
	if err := guard.CallBudget(spent, round.Calls(), d.plan.Budget); err != nil {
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
