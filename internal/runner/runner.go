// Package runner is the one path from a front end to the engine. The host, the
// subagent compactor, the proxy and the command line all compact through it, so
// that each makes its consent the same way and none can miss its middleware.
package runner

import (
	"context"

	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// A Runner runs transactions on one summariser.
type Runner struct {
	Journal    txn.Journal
	Summarizer txn.Summarizer
	Middleware func(txn.CompactFunc) txn.CompactFunc // may be nil
	// VisibleHistory says that the user has consented to leave encrypted
	// reasoning out of the summary.
	VisibleHistory bool
}

// Compact is [txn.Engine.Compact].
func (r Runner) Compact(ctx context.Context, src txn.Source, opts txn.Options) (txn.Result, error) {
	engine, err := txn.New(r.Journal, r.Summarizer)
	if err != nil {
		return txn.Result{}, err
	}
	compact := txn.CompactFunc(engine.Compact)
	if r.Middleware != nil {
		compact = r.Middleware(compact)
	}
	return compact(ctx, src, r.withConsent(src, opts))
}

// Plan is [txn.Engine.Plan].
func (r Runner) Plan(ctx context.Context, src txn.Source, opts txn.Options) (txn.Plan, error) {
	engine, err := txn.New(r.Journal, r.Summarizer)
	if err != nil {
		return txn.Plan{}, err
	}
	return engine.Plan(ctx, src, r.withConsent(src, opts))
}

// withConsent makes a consent for this one transaction, source and model, so
// that nothing else can come by it.
func (r Runner) withConsent(src txn.Source, opts txn.Options) txn.Options {
	if r.VisibleHistory && opts.Consent == nil {
		opts.Consent = proof.Grant(src.ID(), r.Summarizer.Route().Model)
	}
	return opts
}
