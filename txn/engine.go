// Package txn compacts a history as one durable transaction.
//
// The host owns its messages and the engine owns the bracket around them. A
// host supplies a [Source], a [Summarizer] and a [Journal], and calls
// [Engine.Compact]. The history then changes once, or not at all.
package txn

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
)

// An Engine compacts sources with one summariser. It holds no state of its own,
// so it is safe for concurrent use, and cheap to make for each route.
type Engine struct {
	journal    Journal
	summarizer Summarizer
}

// New returns an engine.
func New(journal Journal, summarizer Summarizer) (*Engine, error) {
	if journal == nil || summarizer == nil {
		return nil, diag.New(diag.InvalidOption, "an engine needs a journal and a summariser")
	}
	if summarizer.Route().Limits.Window <= 0 {
		return nil, diag.New(diag.WindowUnknown, "the summariser's route has none")
	}
	return &Engine{journal, summarizer}, nil
}

// Compact replaces the oldest messages of src with one checkpoint. It first
// finishes any transaction on src that an earlier owner left open.
//
// With a nil error, the history was compacted or there was nothing to do.
// With [diag.CommitUnknown] it may have been; call Compact again to find out.
// With any other error it is as it was. Every error is a [*diag.Error], and
// the result describes the transaction even then.
func (e *Engine) Compact(ctx context.Context, src Source, opts Options) (Result, error) {
	if err := opts.Validate(); err != nil {
		return refused(err)
	}
	src = opts.source(src)
	route := e.summarizer.Route()
	admit := func(who identity) error {
		if opts.Consent == nil {
			return nil
		}
		return opts.Consent.Spend(who.consented(opts.Consent, route.Model), route.Model)
	}
	result, err := own(ctx, e.journal, src, opts.reporter(), request{admit, func(o *owner) (Result, error) {
		d, err := e.draft(ctx, src, opts)
		if err != nil {
			return refused(err)
		}
		if d.plan.NothingToDo {
			result := o.idle(d.plan.Tokens)
			result.Findings = d.plan.Findings
			return result, nil
		}
		var spent marker.Totals
		for sequels := 0; ; sequels++ {
			result, err := d.run(ctx, o.begin(opts.Proof, route.Account), e.summarizer)
			spent = spent.Plus(result.Totals)
			if result.Totals = spent; sequels == maxSequels || !o.last.State.Closed() || !d.sequel(err) {
				return result, err
			}
		}
	}})
	if err != nil && result.ID == uuid.Nil {
		_ = diag.Survive(func() error { return Refuse(ctx, e.journal, src.ID(), err) }) // the caller has the refusal itself
	}
	return result, err
}

// A CompactFunc runs one transaction, as [Engine.Compact] does.
type CompactFunc func(context.Context, Source, Options) (Result, error)

// Plan says what Compact would do now. It makes no call and writes nothing. If
// Compact would refuse the plan, Plan returns that error with as much of the
// plan as there is. It does not look at opts.Proof.
func (e *Engine) Plan(ctx context.Context, src Source, opts Options) (plan Plan, err error) {
	err = diag.Survive(func() error {
		if err := cmp.Or(opts.Validate(), e.checkConsent(ctx, src, opts.Consent)); err != nil {
			return err
		}
		d, err := e.draft(ctx, src, opts)
		if err != nil {
			return err
		}
		plan = d.plan
		return d.refusal
	})
	return plan, err
}

// checkConsent checks a consent, which may be nil, without spending it.
func (e *Engine) checkConsent(ctx context.Context, src Source, consent *proof.Consent) error {
	if consent == nil {
		return nil
	}
	who, err := identify(ctx, src)
	if err != nil {
		return err
	}
	model := e.summarizer.Route().Model
	return consent.Covers(who.consented(consent, model), model)
}

// TailRoom returns how many tokens of tail there is room for after a checkpoint
// and a head of the given size. A prepared summary serves until the messages
// after it outgrow that.
func (e *Engine) TailRoom(headTokens int, opts Options) int {
	return opts.checkpoint(history.History{}).TailRoom(opts.config(e.summarizer.Route(), history.History{}), headTokens)
}

// snapshot reads a source, and names the failure if it cannot.
func snapshot(ctx context.Context, src Source) (Snapshot, error) {
	s, err := src.Snapshot(ctx)
	if err != nil {
		return Snapshot{}, diag.Or(err, diag.SourceUnreadable)
	}
	return s, nil
}
