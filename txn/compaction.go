package txn

import (
	"context"
	"io/fs"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A compaction carries a draft through a transaction.
type compaction struct {
	*draft
	*transaction
	summarizer Summarizer

	slots     int           // how many calls may be in flight
	overflows []*diag.Error // the provider's refusals of calls as too large

	replacement history.Replacement
	pinned      checkpoint.Report
}

func (d *draft) run(ctx context.Context, t *transaction, summarizer Summarizer) (Result, error) {
	t.total = d.plan.Calls
	c := &compaction{draft: d, transaction: t, summarizer: summarizer, slots: d.planner.Concurrency}
	ctx, release := c.proof.Bind(ctx)
	defer release(nil)
	result, err := c.enclose(ctx, func() error {
		if err := c.step(ctx, marker.Marker{Event: fsm.Open, Plan: &c.plan.Plan}); err != nil {
			return err
		}
		if c.refusal != nil {
			return c.refusal
		}
		if err := c.summarise(ctx); err != nil {
			return err
		}
		if err := c.decide(ctx); err != nil {
			return err
		}
		return c.apply(ctx)
	})
	if result.State != fsm.ClosedFailed {
		result.Summary, result.Pinned, result.ThinkingRemoved = c.final.Text, Pinned(c.pinned), c.planner.Span().BoundParts
	}
	return result, err
}

// step records a transition whose guards need to know nothing of the source.
func (c *compaction) step(ctx context.Context, m marker.Marker) error {
	return c.record(ctx, m, fsm.Evidence{})
}

// summarise runs rounds of calls until there is a replacement. Every round
// spends from the budget, so they end.
func (c *compaction) summarise(ctx context.Context) (err error) {
	if c.final != nil {
		if err := c.enter(ctx, fsm.Final); err != nil {
			return err
		}
		return c.assemble(*c.final)
	}
	for round := c.first; ; {
		state := fsm.Segmenting
		if round.Final() {
			state = fsm.Final
		}
		if err := c.enter(ctx, state); err != nil {
			return err
		}
		if err := c.runRound(ctx, round); err != nil || c.final != nil {
			return err
		}
		if c.bracket.State() == fsm.Final {
			if err := c.step(ctx, marker.Marker{Event: fsm.Overflow}); err != nil {
				return err
			}
		}
		if round, err = c.next(c.bracket.Spent(), len(c.overflows)); err != nil {
			return c.blame(err)
		}
	}
}

// enter moves to Segmenting or Final, unless the transaction is there already.
func (c *compaction) enter(ctx context.Context, state fsm.State) error {
	switch state {
	case c.bracket.State():
		return nil
	case fsm.Final:
		return c.step(ctx, marker.Marker{Event: fsm.Finalize})
	default:
		return c.step(ctx, marker.Marker{Event: fsm.Segment})
	}
}

// blame returns the provider's refusal, rather than its consequence, when the
// limits that it taught us leave no plan.
func (c *compaction) blame(unplannable error) error {
	for _, refusal := range slices.Backward(c.overflows) {
		if refusal.Code == diag.InputDropped || diag.CodeOf(unplannable) == diag.InputTooLarge {
			return refusal
		}
	}
	return unplannable
}

// assemble makes the replacement from a summary of the whole span.
func (c *compaction) assemble(summary planner.Summary) (err error) {
	if c.replacement, c.pinned, err = c.planner.Assemble(c.id, summary.Text); err == nil {
		c.final = &summary
	}
	return err
}

// decide checks the source once more and journals the replacement. From then
// on it is applied, by this owner or the next, unless the source refuses it.
func (c *compaction) decide(ctx context.Context) error {
	now, err := snapshot(ctx, c.source)
	switch code := diag.CodeOf(err); {
	case ctx.Err() != nil:
		return diag.Stopped(ctx)
	case errors.Is(err, fs.ErrNotExist), code.Class() == diag.ClassInput && code != diag.SourceUnreadable:
		return diag.Wrap(err, diag.SourceChanged, "it is no longer a history")
	case err != nil:
		return err
	}
	decision := &marker.Decision{
		Replacement: c.replacement, SpanTokens: c.planner.Span().Tokens, Target: c.planner.TargetWindow(),
		Unread: c.final.Unread, Reused: c.plan.Reused,
	}
	decision.Replacement.Generation, decision.Replacement.Checkpoint = c.generation, ""
	return c.record(ctx, marker.Marker{Event: fsm.Decide, Decision: decision, Text: c.replacement.Checkpoint},
		fsm.Evidence{Generation: now.Generation, History: now.History})
}
