package host

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// An Agent is the owner of one history, as it asks its host for something. It
// is a cheap value with no state: agents whose sources have one ID are one agent.
type Agent struct {
	// Summarizer is on the agent's own model and account. It is used unless the
	// history names another model, or the policy a summariser.
	Summarizer txn.Summarizer
	// Proof covers all that is spent for the agent, in the background too.
	// Once a history has had one, it is never compacted with nil.
	Proof *proof.Proof
	// VisibleHistory reads the standing consent to leave encrypted reasoning out
	// of summaries and requests. Show [proof.PolicyDisclosure] before it is given.
	// Nil, or an error, means that there is none. It starts as the source's, in a [Consenter].
	VisibleHistory func(context.Context) (bool, error)

	host   *Host
	source txn.Source
}

// Agent returns the agent that owns src.
func (h *Host) Agent(src txn.Source) Agent {
	a := Agent{Summarizer: h.config.Summarizer, host: h, source: src}
	if consenter, ok := src.(Consenter); ok {
		a.VisibleHistory = consenter.VisibleHistory
	}
	return a
}

// A Demand asks for one compaction now. The zero value is ready to use.
type Demand struct {
	// Focus names what the summary should give most room to.
	Focus string
	// VisibleHistory consents to leave encrypted reasoning out of this one
	// compaction. Show [proof.Disclosure] first. Nothing else inherits it.
	VisibleHistory bool
}

// Compact compacts the history whatever its size, and returns as
// [txn.Engine.Compact] does. It fails with [diag.Busy] during another
// compaction, or during a turn of an [Idler].
func (a Agent) Compact(ctx context.Context, demand Demand) (txn.Result, error) {
	ctx, t, err := a.host.tasks.Begin(ctx, a.source.ID())
	if err != nil {
		return txn.Result{}, err
	}
	defer t.End()
	return a.operation().onDemand(ctx, demand, nil)
}

func (o *operation) onDemand(ctx context.Context, demand Demand, progress func(txn.Event)) (result txn.Result, err error) {
	visibleOnly := demand.VisibleHistory
	work := func() error {
		v, err := o.look(ctx)
		if err != nil {
			return err
		}
		visibleOnly = visibleOnly || o.consents(ctx)
		opts := v.options(pressure)
		opts.Focus, opts.Observer = cmp.Or(demand.Focus, opts.Focus), task.Both(opts.Observer, progress)
		result, err = o.transact(ctx, o.source, v, opts, visibleOnly)
		return err
	}
	err = diag.Survive(func() error {
		if !o.tryGate() {
			return diag.New(diag.Busy, "")
		}
		defer o.leaveGate()
		if idler, ok := o.source.(Idler); ok {
			return idler.WhileIdle(ctx, work)
		}
		return work()
	})
	if failure := o.conclude(ctx, result, err, visibleOnly); failure != nil {
		result.State = cmp.Or(result.State, fsm.ClosedFailed)
		return result, failure
	}
	return result, nil
}

// Close is [Host.Shutdown] for this history alone, but admits later work. Call
// it when the conversation ends, so that no more is spent on it.
func (a Agent) Close(ctx context.Context) error { return a.host.tasks.Stop(ctx, a.source.ID()) }
