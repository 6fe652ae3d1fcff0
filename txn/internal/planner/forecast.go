package planner

import "github.com/compactx/compactx/marker"

// A Forecast is what a round and those after it are expected to do, if all goes
// to plan.
type Forecast struct {
	Input, Output int // in the provider's tokens
	Unread        marker.Unread
	LeftOut       int // by rule, in the target's tokens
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
	for _, job := range round.Jobs {
		f.Input, f.Output = f.Input+p.Requests.Size(job).Tokens, f.Output+job.Aim
		job.Inputs = nil // what they left unread is counted above
		f.Unread = f.Unread.Plus(p.Requests.unread(job))
	}

	rest := round.unplanned
	later := p.Requests.unread(Job{Read: rest})
	if p.span.mustReplay() {
		later.SealedReasoning, later.SealedSummaries = 0, 0 // they are replayed when their turn comes
	}
	f.Unread = f.Unread.Plus(later)
	if round.Later > 0 {
		messages := p.span.measured.Tokens(rest.From.Message, rest.To.Message)
		f.Output += round.Later * round.Jobs[0].Aim
		f.Input += p.Provider.ratio.Theirs(messages+round.Later*p.Capacity.framing().Tokens) + f.Output
	}
	return f
}
