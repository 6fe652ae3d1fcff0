package planner

import "github.com/compactx/compactx/marker"

// A Forecast is what a round and those after it are expected to do, if all goes
// to plan.
type Forecast struct {
	Cost    *float64 // at list price, if that is known
	Unread  marker.Unread
	LeftOut int // by rule, in the target's tokens
}

// Forecast looks ahead from a round.
func (p *Planner) Forecast(round Round) (f Forecast) {
	if p.config.Route.Promptless {
		target := p.target()
		f.LeftOut = p.leftOut(p.Span(), target.ratio().Theirs(target.summaryRoom(*p.span)))
	}
	for _, s := range p.Summaries.finished {
		f.Unread = f.Unread.Plus(s.Unread)
	}
	f.Cost = p.config.Route.Price.Cost(0, 0)
	charge := func(calls, input, output int) {
		if f.Cost != nil {
			*f.Cost += float64(calls) * *p.config.Route.Price.Cost(input, output)
		}
	}
	written := 0
	for _, job := range round.Jobs {
		charge(1, p.Requests.Size(job).Tokens, job.Aim)
		written += job.Aim
		job.Inputs = nil // what they left unread is counted above
		f.Unread = f.Unread.Plus(p.Requests.unread(job))
	}

	rest := round.unplanned
	later := p.Requests.unread(Job{Read: rest})
	if p.span.mustReplay() {
		later.SealedReasoning, later.SealedSummaries = p.Requests.forgotten(rest, later.SealedReasoning), 0 // they are replayed when their turn comes
	}
	f.Unread = f.Unread.Plus(later)
	if round.Later > 0 {
		messages := p.span.measured.Tokens(rest.From.Message, rest.To.Message)
		aim := round.Jobs[0].Aim
		charge(round.Later, p.Provider.ratio.Theirs((messages+written)/round.Later+p.Capacity.framing().Tokens)+aim, aim)
	}
	return f
}
