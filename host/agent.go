package host

import (
	"cmp"
	"context"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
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
	// Nil is never revoked.
	Proof *proof.Proof
	// VisibleHistory reads the standing consent to leave encrypted reasoning out
	// of summaries. Show [proof.Disclosure] before it is given. Nil, or an
	// error, means that there is none.
	VisibleHistory func(context.Context) (bool, error)

	host   *Host
	source txn.Source
}

// Agent returns the agent that owns src.
func (h *Host) Agent(src txn.Source) Agent {
	return Agent{Summarizer: h.config.Summarizer, host: h, source: src}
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
	ctx, o, err := a.enter(ctx)
	if err != nil {
		return txn.Result{}, err
	}
	defer o.leave()
	return o.onDemand(ctx, demand, nil)
}

// An operation is one task of an agent's, on its session.
type operation struct {
	Agent
	*session
	task *task
}

func (o *operation) onDemand(ctx context.Context, demand Demand, progress func(txn.Event)) (result txn.Result, err error) {
	visibleOnly := demand.VisibleHistory
	work := func() error {
		v, err := o.look(ctx)
		if err != nil {
			return err
		}
		visibleOnly = visibleOnly || o.consents(ctx)
		opts := v.options()
		opts.Focus, opts.Observer = cmp.Or(demand.Focus, opts.Focus), both(opts.Observer, progress)
		result, err = o.transact(ctx, o.source, v.summarizer, opts, visibleOnly)
		return err
	}
	err = survive(func() error {
		if !o.tryFloor() {
			return diag.New(diag.Busy, "")
		}
		defer o.yieldFloor()
		if idler, ok := o.source.(Idler); ok {
			return idler.WhileIdle(ctx, work)
		}
		return work()
	})
	if failure := o.conclude(result, err, visibleOnly); failure != nil {
		result.State = cmp.Or(result.State, fsm.ClosedFailed)
		return result, failure
	}
	return result, nil
}

// awaitFloor waits for any other compaction of the history in this process.
func (o *operation) awaitFloor(ctx context.Context) error {
	select {
	case o.floor <- struct{}{}:
		return nil
	case <-ctx.Done():
		return stopped(ctx)
	}
}

func (o *operation) tryFloor() bool {
	select {
	case o.floor <- struct{}{}:
		return true
	default:
		return false
	}
}

func (o *operation) yieldFloor() { <-o.floor }

// consents reads the standing consent. One that cannot be read permits no loss.
func (o *operation) consents(ctx context.Context) bool {
	if o.VisibleHistory == nil {
		return false
	}
	on, err := o.VisibleHistory(ctx)
	if err != nil {
		o.warn(ctx, "visible-history policy not read", "code", string(diag.CodeOf(err)))
	}
	return on && err == nil
}

// transact is the one path to the engine. A consent is made here for this
// transaction, source and model, so that nothing else can come by it.
func (o *operation) transact(ctx context.Context, src txn.Source, s txn.Summarizer, opts txn.Options, visibleOnly bool) (txn.Result, error) {
	engine, err := txn.New(o.host.config.Journal, s)
	if err != nil {
		return txn.Result{}, err
	}
	opts.Proof, opts.Logger = o.Proof, cmp.Or(opts.Logger, o.host.config.Logger)
	if visibleOnly {
		opts.Consent = proof.Grant(src.ID(), s.Route().Model)
	}
	return o.host.config.Middleware(engine.Compact)(ctx, src, opts)
}

func (o *operation) warn(ctx context.Context, message string, args ...any) {
	o.host.config.Logger.With("source", o.task.source).WarnContext(ctx, message, args...)
}

// both returns an observer that tells those of a and b that are not nil.
func both(a, b func(txn.Event)) func(txn.Event) {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	return func(e txn.Event) { a(e); b(e) }
}

// survive keeps a panic in a host's own code from ending the process, as it
// would on a goroutine of ours.
func survive(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = diag.Wrap(errors.AssertionFailedf("panic: %v", p), diag.Internal, "a panic was recovered")
		}
	}()
	return work()
}
