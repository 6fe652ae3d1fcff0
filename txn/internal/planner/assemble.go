package planner

import (
	"github.com/google/uuid"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
)

// Assemble makes the checkpoint from the summary of the whole span. It fails if
// the result would be no smaller, or would not fit.
func (p *Planner) Assemble(id uuid.UUID, summary string) (history.Replacement, checkpoint.Report, error) {
	text, report := summary, checkpoint.Report{}
	if !p.SummaryOnly {
		c := checkpoint.Checkpoint{Summary: summary}
		c.Pins, report = checkpoint.Gather(p.history.Messages[:p.end]).Fit(p.pinBudget(summary), p.measured.Meter)
		text = c.Text(id)
	}
	span := p.Span()
	r := history.Replacement{
		ID: id, Count: p.end, Digest: p.history.DigestOf(p.digests[:p.end]), Checkpoint: text, Model: p.Route.Model,
		TokensBefore: span.Total(),
		TokensAfter:  span.HeadTokens + p.inTarget(history.MessageTokens+p.meter.Count(text)) + span.TailTokens,
	}
	return r, report, guard.Shrink(r.TokensBefore, r.TokensAfter, p.TargetWindow())
}

// pinBudget returns the room for pins beside a summary. They must not be what
// keeps a checkpoint from fitting, or from being smaller than its span.
func (p *Planner) pinBudget(summary string) int {
	l, rest := p.layout(), checkpoint.FrameTokens+p.meter.Count(summary)
	fitting := (l.window - p.head.Tokens - p.tokensFrom(p.end) - rest) * 9 / 10
	smaller := max(minSummaryTokens/2, p.measured.Tokens(0, p.end)-p.freshTokens()/2-rest)
	return max(0, min(l.pins, fitting, smaller))
}
