package txn

import (
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A Plan is what a compaction would do. Sizes are estimates, in tokens.
type Plan struct {
	NothingToDo bool `json:"nothing_to_do"` // the history is best left as it is
	marker.Plan
	Findings
	TargetWindow int `json:"target_window,omitzero"` // 0 if there is none
	HeadTokens   int `json:"head_tokens"`
	TailMessages int `json:"tail_messages"`
	TailTokens   int `json:"tail_tokens"`

	Segments    []Segment `json:"segments"` // the calls that can be made at once, to begin with
	Reused      int       `json:"reused"`   // summaries that need not be made again
	CallsAtMost int       `json:"calls_at_most"`
	// Cost is in US dollars at list price, if that is known, for the calls
	// expected and summaries as long as are asked for.
	Cost *float64 `json:"cost,omitzero"`
}

// Findings are what a person should be told of a history, besides its sizes.
type Findings struct {
	// Stuck is why its provider refuses it. A compaction keeps nothing that may be the cause.
	Stuck history.Refusal `json:"stuck,omitzero"`
	// SkippedLines are the damaged lines of a log, which its agent passes over too.
	SkippedLines []int     `json:"skipped_lines,omitzero"`
	Shortfall    Shortfall `json:"shortfall,omitzero"`
}

// A Shortfall says why a compaction that was [Options.Asked] for frees less than
// half of the messages' tokens, or has nothing to do.
type Shortfall string

// The shortfalls.
const (
	// TooShort means that a checkpoint with the user's words is nearly as long as the messages.
	TooShort = Shortfall(planner.TooShort)
	// AlreadyCompacted means that too little has been added since the last checkpoint.
	AlreadyCompacted = Shortfall(planner.Compacted)
	// OpenCall means that a long tool call awaits its result, and so has to be kept.
	OpenCall = Shortfall(planner.OpenCall)
)

// findings returns those of a result that takes so many tokens.
func (d *draft) findings(tokens int) Findings {
	f := d.plan.Findings
	f.Shortfall = Shortfall(d.planner.Shortfall(tokens))
	return f
}

// A Segment is one planned call.
type Segment struct {
	Purpose marker.Purpose `json:"purpose"`
	Range   history.Range  `json:"range"`
	Size    guard.Size     `json:"size"`
	Replay  bool           `json:"replay,omitzero"`
}

// describe fills in the plan from the planner.
func (d *draft) describe() {
	p, span, round := &d.plan, d.planner.Span(), d.first
	p.Tokens, p.TargetWindow, p.HeadTokens = span.Total(), d.planner.TargetWindow(), span.HeadTokens
	if p.NothingToDo {
		p.Findings = d.findings(p.Tokens)
		p.TailMessages, p.TailTokens = span.Messages+span.TailMessages, span.Tokens+span.TailTokens
		return
	}
	p.SpanMessages, p.SpanTokens, p.TailMessages, p.TailTokens = span.Messages, span.Tokens, span.TailMessages, span.TailTokens
	if len(round.Jobs) == 0 && round.Whole == nil {
		return
	}
	forecast := d.planner.Forecast(round)
	p.Reused, p.Unread, p.LeftOut = d.planner.Summaries.Count(), forecast.Unread, forecast.LeftOut
	p.Calls, p.CallsAtMost = round.Calls(), round.CallsAtMost()
	p.Segments = nil
	for _, job := range round.Jobs {
		p.Segments = append(p.Segments, Segment{job.Purpose, job.Range(), d.planner.Requests.Size(job), d.planner.Requests.Replays(job)})
	}
	p.Cost = forecast.Cost
}
