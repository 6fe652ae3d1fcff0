package planner

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/judge"
)

// A Reading is what a reply's own words show of it.
type Reading struct {
	Verdict judge.Verdict
	// Reached is about how many of the provider's tokens of input it draws on. It is
	// worked out only if the provider's own count leaves that in doubt.
	Reached int

	reach judge.Reach
}

// Read compares a reply with what was sent. It may take a pass over all of that,
// and is safe to call on any goroutine. usage is nil if the provider reported none.
func (r Rendered) Read(reply string, usage *marker.Usage) (reading Reading) {
	if r.byRule && checkpoint.IsRecord(reply) {
		return reading
	}
	c := judge.Case{Reply: reply, Material: textsOf(r.Request.Summaries, r.Request.Messages), Instructions: r.instructions}
	reading.Verdict = judge.Judge(c)
	if !r.byRule && r.tokens > 2*leastReach && (usage == nil || short(usage.Input, suspectShare, r.tokens)) {
		reading.reach = judge.ReachOf(c)
		reading.Reached = int(reading.reach.Share * float64(r.Call.Input.Tokens))
	}
	return reading
}

// isSummaryOf reports whether a stored text is a summary of a range of the history.
func (p *Planner) isSummaryOf(r history.Range, text string) bool {
	return p.config.Route.Promptless && checkpoint.IsRecord(text) ||
		judge.Judge(judge.Case{Reply: text, Material: textsOf(nil, p.span.measured.Slice(r))}) != judge.Unrelated
}

// textsOf returns what a model reads of summaries and the messages after them.
func textsOf(summaries []string, messages []history.Message) []string {
	texts := append([]string{}, summaries...)
	for _, m := range messages {
		for _, part := range m.Parts {
			if part.Kind == history.Checkpoint { // no summary need show that it has read our own words
				part.Text = checkpoint.Content(part.Text)
			}
			texts = append(texts, part.Name, part.Text)
		}
	}
	return texts
}
