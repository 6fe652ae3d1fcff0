package txn

import (
	"context"
	"io/fs"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A compaction carries a draft through a transaction.
type compaction struct {
	draft      *draft
	planner    *planner.Planner // the draft's
	txn        *transaction
	summarizer Summarizer

	slots     int           // how many calls may be in flight
	overflows []*diag.Error // the provider's refusals of calls as too large

	// These are set once there is a summary of the whole span.
	summary  *planner.Summary
	assembly planner.Assembly
}

func (d *draft) run(ctx context.Context, t *transaction, summarizer Summarizer) (Result, error) {
	t.progress.total = d.plan.Calls
	c := &compaction{draft: d, planner: d.planner, txn: t, summarizer: summarizer, slots: d.opts.concurrency()}
	ctx, release := t.proof.Bind(ctx)
	defer release(nil)
	result, err := t.enclose(ctx, func() error { return c.explainChange(ctx, c.carryOut(ctx)) })
	if result.State != fsm.ClosedFailed {
		result.Summary, result.Pinned, result.ThinkingRemoved = c.summary.Text, Pinned(c.assembly.Pinned), c.planner.Span().BoundParts
		result.Findings = d.findings(result.TokensAfter)
	}
	return result, err
}

func (c *compaction) carryOut(ctx context.Context) error {
	if err := c.txn.open(ctx, c.draft.plan.Plan); err != nil {
		return err
	}
	if c.draft.refusal != nil {
		return c.draft.refusal
	}
	if err := c.summarise(ctx); err != nil {
		return err
	}
	if err := c.decide(ctx); err != nil {
		return err
	}
	return c.txn.apply(ctx)
}

// explainChange returns failure, but says so if it is a change to nothing but
// the head. That is most often a clock, which its host does not think of as a change.
func (c *compaction) explainChange(ctx context.Context, failure error) error {
	if diag.CodeOf(failure) != diag.SourceChanged {
		return failure
	}
	now, err := c.look(ctx)
	planned := c.draft.history
	if err != nil || now.History.Digest(0) == planned.Digest(0) {
		return failure
	}
	if planned.Messages = now.History.Messages; !planned.Admits(c.planner.Claim()) {
		return failure
	}
	return diag.Wrap(failure, diag.SourceChanged, "only in its head: the system prompt or the tools").
		WithHint("Run again: the summaries are reused. Keep a clock, or anything else that changes by itself, out of the history's head, and add it as you send.")
}

// summarise runs rounds of calls until there is a replacement. Every round
// spends from the budget, so they end.
func (c *compaction) summarise(ctx context.Context) (err error) {
	for round := c.draft.first; ; {
		state := fsm.Segmenting
		if round.Final() {
			state = fsm.Final
		}
		if err := c.enter(ctx, state); err != nil {
			return err
		}
		if round.Whole != nil {
			return c.assemble(*round.Whole)
		}
		if err := c.runRound(ctx, round); err != nil || c.summary != nil {
			return err
		}
		if state == fsm.Final {
			if err := c.txn.step(ctx, marker.Marker{Event: fsm.Overflow}); err != nil {
				return err
			}
		}
		if round, err = c.draft.next(c.txn.bracket.Charged(), len(c.overflows)); err != nil {
			return c.blame(err)
		}
		if len(round.Jobs) > 0 {
			if err := c.checkSource(ctx); err != nil {
				return err
			}
		}
	}
}

// enter moves to Segmenting or Final, unless the transaction is there already.
func (c *compaction) enter(ctx context.Context, state fsm.State) error {
	switch state {
	case c.txn.bracket.State():
		return nil
	case fsm.Final:
		return c.txn.step(ctx, marker.Marker{Event: fsm.Finalize})
	default:
		return c.txn.step(ctx, marker.Marker{Event: fsm.Segment})
	}
}

// blame returns the provider's refusal, rather than its consequence, when the
// limits that it taught us leave no plan.
func (c *compaction) blame(unplannable error) error {
	if c.draft.outgrown() && diag.CodeOf(unplannable) == diag.CallLimit {
		return unplannable // which a sequel can mend
	}
	for _, refusal := range slices.Backward(c.overflows) {
		if refusal.Code == diag.InputDropped || diag.CodeOf(unplannable) == diag.InputTooLarge {
			return refusal
		}
	}
	return unplannable
}

// assemble makes the replacement from a summary of the whole span.
func (c *compaction) assemble(summary planner.Summary) (err error) {
	if c.assembly, err = c.planner.Assemble(c.txn.id, summary.Text); err == nil {
		c.summary = &summary
	}
	return err
}

// look takes a fresh snapshot. A source that has gone, or that no longer holds a
// history, has changed as much as any other.
func (c *compaction) look(ctx context.Context) (Snapshot, error) {
	now, err := snapshot(ctx, c.txn.owner.source)
	switch code := diag.CodeOf(err); {
	case ctx.Err() != nil:
		return now, diag.Stopped(ctx)
	case errors.Is(err, fs.ErrNotExist), code.Class() == diag.ClassInput && code != diag.SourceUnreadable:
		return now, diag.Wrap(err, diag.SourceChanged, "it is no longer a history")
	}
	return now, err
}

// checkSource stops a compaction whose span has changed from spending any more.
// It only saves money: the check that protects the history is the one in decide.
func (c *compaction) checkSource(ctx context.Context) error {
	now, err := c.look(ctx)
	if err != nil {
		return err
	}
	span := c.planner.Claim()
	span.Generation = c.draft.generation
	return guard.Generation(span, now.Generation, now.History)
}

// decide checks the source once more and journals the replacement. From then
// on it is applied, by this owner or the next, unless the source refuses it.
func (c *compaction) decide(ctx context.Context) error {
	now, err := c.look(ctx)
	if err != nil {
		return err
	}
	replacement := c.assembly.Replacement
	decision := &marker.Decision{
		Replacement: replacement, SpanTokens: c.planner.Span().Tokens, Target: c.planner.TargetWindow(),
		Unread: c.summary.Unread, LeftOut: c.assembly.LeftOut, Reused: c.draft.plan.Reused,
	}
	decision.Replacement.Generation, decision.Replacement.Checkpoint = c.draft.generation, ""
	return c.txn.record(ctx, marker.Marker{Event: fsm.Decide, Decision: decision, Text: replacement.Checkpoint},
		fsm.Evidence{Generation: now.Generation, History: now.History})
}
