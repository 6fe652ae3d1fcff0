package txn

import (
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// maxRemembered bounds how many earlier calls are searched for summaries to reuse.
const maxRemembered = 4 * maxTreeCalls

// A Plan is what a compaction would do. Sizes are estimates, in tokens.
type Plan struct {
	marker.Plan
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

// A Segment is one planned call.
type Segment struct {
	Purpose marker.Purpose `json:"purpose"`
	Range   history.Range  `json:"range"`
	Size    guard.Size     `json:"size"`
	Replay  bool           `json:"replay,omitzero"`
}

// NothingToDo reports whether the history is best left as it is.
func (p Plan) NothingToDo() bool { return p.SpanMessages == 0 }

// prepare plans a compaction of src as it is now.
func (e *Engine) prepare(ctx context.Context, src Source, opts Options) (*compaction, error) {
	snap, err := snapshot(ctx, src)
	if err != nil {
		return nil, err
	}
	route := e.summarizer.Route()
	config := opts.config(route, snap.History.Window)
	c := &compaction{summarizer: e.summarizer, opts: opts, generation: snap.Generation}
	c.plan.Plan = marker.Plan{
		Strategy: string(opts.strategy()), Provider: route.Provider, Model: route.Model, Limits: route.Limits,
		Budget: config.Budget, VisibleHistory: config.VisibleOnly,
	}
	if len(snap.History.Messages) == 0 {
		c.idle, c.plan.Tokens = true, snap.History.Tokens()
		return c, nil
	}

	c.planner = planner.New(snap.History, config)
	worthwhile, err := c.planner.Select()
	c.idle, c.refusal = !worthwhile && err == nil, err
	if worthwhile && err == nil {
		if err := c.remember(ctx, e.journal); err != nil {
			return nil, err
		}
		if c.final == nil {
			c.first, c.refusal = c.next(0)
		}
	}
	c.describe()
	return c, nil
}

// remember takes up what earlier transactions paid for: their summaries, and
// the provider's counts of our text.
func (c *compaction) remember(ctx context.Context, journal marker.Reader) error {
	settled, err := marker.Collect(ctx, journal, marker.Query{Family: c.planner.Family(), Last: maxRemembered})
	if err != nil {
		return err
	}
	var usable []marker.Call
	texts := summaries{journal: journal, holders: map[history.Digest]marker.Marker{}}
	for _, m := range settled {
		if !m.Intact() {
			continue // the audit reports it; it is not ours to trust
		}
		c.planner.Calibrate(*m.Call)
		if c.planner.Usable(*m.Call) {
			usable, texts.holders[m.Call.Key] = append(usable, *m.Call), m
		}
	}
	for _, call := range usable {
		if err := c.follow(ctx, journal, texts.holders[call.Key]); err != nil {
			return err
		}
	}
	for _, call := range c.planner.Finals(usable, c.opts.UsePrepared) {
		text, err := texts.fetch(ctx, call)
		if err != nil {
			return err
		}
		if c.planner.Adopt(call, text) {
			c.final = &planner.Summary{Range: call.Range, Text: text, Unread: call.Unread, Reused: true}
			return nil
		}
	}
	if c.opts.Segmentation == SegmentNever {
		return nil // building on a summary of a part would take a second call
	}
	return c.planner.Reuse(usable, func(call marker.Call) (string, error) { return texts.fetch(ctx, call) })
}

// follow lengthens the span to take in a summary that ends past it, if its
// transaction began with no longer a span than ours. A provider's refusal then
// made it keep less, and we would only pay to be told the same.
func (c *compaction) follow(ctx context.Context, journal marker.Reader, settled marker.Marker) error {
	if c.planner.Covers(settled.Call.Range) {
		return nil
	}
	ends, err := marker.Collect(ctx, journal, marker.Query{Txn: settled.Txn, Ends: true})
	if len(ends) > 0 && ends[0].Plan != nil {
		c.planner.Extend(ends[0].Plan.SpanMessages, settled.Call.Range.To)
	}
	return err
}

// summaries fetches journaled summaries, a transaction's at a time.
type summaries struct {
	journal marker.Reader
	holders map[history.Digest]marker.Marker // by key, the newest marker of each
	fetched map[history.Digest]string        // by the marker's hash
}

func (s *summaries) fetch(ctx context.Context, call marker.Call) (string, error) {
	holder := s.holders[call.Key]
	if text, ok := s.fetched[holder.Hash]; ok {
		return text, nil
	}
	markers, err := marker.Collect(ctx, s.journal, marker.Query{Txn: holder.Txn, WithText: true})
	if s.fetched == nil {
		s.fetched = map[history.Digest]string{}
	}
	for _, m := range markers {
		if m.Intact() {
			s.fetched[m.Hash] = m.Text
		}
	}
	return s.fetched[holder.Hash], err
}

// next returns the next round, and an error too if the budget cannot cover it
// and those after it.
func (c *compaction) next(spent int) (planner.Round, error) {
	round, err := c.planner.Next(spent)
	if err != nil {
		return round, err
	}
	if c.opts.Segmentation == SegmentNever && !round.Final() {
		return round, diag.New(diag.InputTooLarge, "the span needs %d calls", len(round.Jobs)+round.Later)
	}
	if err := guard.CallBudget(spent, len(round.Jobs)+round.Later, c.planner.Budget); err != nil {
		return round, c.advise(diag.Of(err), len(round.Jobs)+max(round.Later, round.AtMost))
	}
	return round, nil
}

// advise says what budget would be enough for a run that makes so many calls.
func (c *compaction) advise(err *diag.Error, calls int) error {
	switch {
	case calls > maxTreeCalls:
		return err.WithHint("It takes up to %d calls, and no run may make more than %d. Use a summariser with a larger window.", calls, maxTreeCalls)
	case calls > MaxFoldCalls && c.opts.Strategy == Fold:
		return err.WithHint("It takes up to %d calls, and fold allows %d. Use --strategy tree --max-calls %d.", calls, MaxFoldCalls, calls)
	}
	return err.WithHint("--max-calls %d would be enough, and summaries that were finished are reused.", max(calls, c.planner.Budget))
}

// describe fills in the plan from the planner.
func (c *compaction) describe() {
	p, span, round := &c.plan, c.planner.Span(), c.first
	p.Tokens, p.TargetWindow, p.HeadTokens = span.Total(), c.planner.TargetWindow(), span.HeadTokens
	if c.idle {
		p.TailMessages, p.TailTokens = span.Messages+span.TailMessages, span.Tokens+span.TailTokens
		return
	}
	p.SpanMessages, p.SpanTokens, p.TailMessages, p.TailTokens = span.Messages, span.Tokens, span.TailMessages, span.TailTokens
	if c.final != nil {
		p.Reused, p.Unread = 1, c.final.Unread
		return
	}
	if len(round.Jobs) == 0 {
		return
	}
	p.Reused, p.Unread = c.planner.Reused(), c.planner.ExpectedUnread(round)
	p.Calls, p.CallsAtMost = len(round.Jobs)+round.Later, len(round.Jobs)+max(round.Later, round.AtMost)
	for _, job := range round.Jobs {
		p.Segments = append(p.Segments, Segment{job.Purpose, job.Range(), c.planner.Size(job), c.planner.Replays(job)})
	}
	p.Cost = c.summarizer.Route().Price.Cost(c.planner.ExpectedTokens(round))
}
