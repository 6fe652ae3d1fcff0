package txn

import (
	"context"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/story"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/pace"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A draft is a compaction that has been planned and has not begun.
type draft struct {
	opts       Options
	route      Route
	strategy   planner.Strategy
	planner    *planner.Planner // nil for a history with no messages
	account    *pace.Account
	ownBudget  bool            // the budget is what the plan needs, and not what the host allows
	generation string          // of the snapshot that was planned
	history    history.History // in that snapshot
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
	if err := snap.History.Check(); err != nil {
		return nil, err
	}
	route := e.summarizer.Route()
	config := opts.config(route, snap.History)
	d := &draft{opts: opts, route: route, strategy: config.Strategy, generation: snap.Generation, history: snap.History}
	d.account, d.ownBudget = opts.Pacer.account(route), opts.MaxCalls == 0 && opts.strategy() == Tree && !route.Promptless
	d.plan.Plan = marker.Plan{
		Strategy: string(opts.strategy()), Provider: route.Provider, Model: route.Model, Limits: route.Limits,
		Budget: opts.budget(route), VisibleHistory: config.VisibleOnly, Trigger: opts.Trigger,
		Account: route.Account, Free: route.Promptless, ReadFrom: snap.ReadFrom,
	}
	d.plan.Stuck, d.plan.SkippedLines = snap.History.Stuck, snap.History.Skipped
	if len(snap.History.Messages) == 0 {
		d.plan.NothingToDo, d.plan.Tokens = true, snap.History.Tokens()
		return d, nil
	}

	d.planner = planner.New(snap.History, story.Read(snap.History.Messages, replaced(ctx, src)), config)
	worthwhile, err := d.planner.Select()
	d.plan.NothingToDo, d.refusal = !worthwhile && err == nil, err
	if worthwhile {
		if err := d.reuse(ctx, e.journal, src.ID()); err != nil {
			return nil, err
		}
		d.begin()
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
