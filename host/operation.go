package host

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// An operation is an agent at work on its session, inside one of the host's tasks.
type operation struct {
	Agent
	*session
}

func (a Agent) operation() *operation { return &operation{a, a.host.session(a.source.ID())} }

// awaitFloor waits for any other compaction of the history in this process.
func (o *operation) awaitFloor(ctx context.Context) error {
	select {
	case o.floor <- struct{}{}:
		return nil
	case <-ctx.Done():
		return diag.Stopped(ctx)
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
	o.host.config.Logger.With("source", o.source.ID()).WarnContext(ctx, message, args...)
}
