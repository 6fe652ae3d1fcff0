package host

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/txn"
)

// An operation is an agent at work on its session, inside one of the host's tasks.
type operation struct {
	Agent
	*session
}

func (a Agent) operation() *operation { return &operation{a, a.host.session(a.source.ID())} }

// enterGate waits for any other compaction of the history in this process.
func (o *operation) enterGate(ctx context.Context) error {
	select {
	case o.gate <- struct{}{}:
		return nil
	case <-ctx.Done():
		return diag.Stopped(ctx)
	}
}

func (o *operation) tryGate() bool {
	select {
	case o.gate <- struct{}{}:
		return true
	default:
		return false
	}
}

func (o *operation) leaveGate() { <-o.gate }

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

// transact runs one transaction for the agent, on the summariser and under the proof of v.
func (o *operation) transact(ctx context.Context, src txn.Source, v view, opts txn.Options, visibleOnly bool) (txn.Result, error) {
	if v.proof == nil {
		if err := o.allowUnproven(ctx); err != nil {
			return txn.Result{State: fsm.ClosedFailed, Code: diag.CodeOf(err)}, err
		}
	}
	config := o.host.config
	opts.Proof, opts.Logger, opts.Pacer = v.proof, cmp.Or(opts.Logger, config.Logger), cmp.Or(opts.Pacer, &o.host.pacer)
	return runner.Runner{Journal: config.Journal, Summarizer: v.summarizer, Middleware: config.Middleware, VisibleHistory: visibleOnly}.Compact(ctx, src, opts)
}

func (o *operation) warn(ctx context.Context, message string, args ...any) {
	o.host.config.Logger.With("source", o.source.ID()).WarnContext(ctx, message, args...)
}
