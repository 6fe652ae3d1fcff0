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
	// worked out only if the provider's count and its earlier replies leave that in doubt.
	Reached int

	reach        judge.Reach
	byCharacters bool // the provider's count is low, because it is a count of characters
}

// Read compares a reply with what was sent. It may take a pass over all of that,
// and is safe to call on any goroutine. usage is nil if the provider reported none.
func (r Rendered) Read(reply string, usage *marker.Usage) (reading Reading) {
	if r.byRule && checkpoint.IsRecord(reply) {
		return reading
	}
	c := caseOf(reply, r.Request.Summaries, r.Request.Messages)
	c.Instructions = r.instructions
	reading.Verdict = judge.Judge(c)
	reading.byCharacters = usage != nil && short(usage.Input, suspectShare, r.tokens) && r.countedByCharacters(usage.Input)
	if r.mayBeClipped(usage) {
		c.Material = textsOf(r.Request.Summaries, r.Request.Messages, func(asSent string) string { return asSent })
		reading.reach = judge.ReachOf(c)
		text := min(1, float64(r.tokens+r.reasoning)/float64(r.Call.Estimate)) // images take tokens, and show no reach
		reading.Reached = int(reading.reach.Share * text * float64(r.Call.Input.Tokens))
	}
	return reading
}

// isSummaryOf reports whether a stored text is a summary of a range of the history.
func (p *Planner) isSummaryOf(r history.Range, text string) bool {
	return p.config.Route.Promptless && checkpoint.IsRecord(text) ||
		judge.Judge(caseOf(text, nil, p.span.measured.Slice(r))) != judge.Unrelated
}

// caseOf returns a reply to summaries and the messages after them, as the judge takes it.
func caseOf(reply string, summaries []string, messages []history.Message) judge.Case {
	c := judge.Case{Reply: reply}
	c.Material = textsOf(summaries, messages, func(text string) string {
		pins, rest := checkpoint.Content(text)
		c.Pinned += len(pins)
		return pins + "\n" + rest
	})
	return c
}

// textsOf returns what a model reads of summaries and the messages after them, with
// an earlier checkpoint as ofCheckpoint gives it.
func textsOf(summaries []string, messages []history.Message, ofCheckpoint func(string) string) []string {
	texts := append([]string{}, summaries...)
	for _, m := range messages {
		for _, part := range m.Parts {
			if part.Kind == history.Checkpoint {
				part.Text = ofCheckpoint(part.Text)
			}
			texts = append(texts, part.Name, part.Text)
		}
	}
	return texts
}
