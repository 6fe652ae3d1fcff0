package planner

import (
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// Size returns about what a job's request will weigh, without rendering it.
func (p *Planner) Size(job Job) guard.Size {
	size := job.content
	if p.Replays(job) {
		size = p.replaySize(job.Read.From.Message, job.Read.To.Message).Plus(p.head)
	}
	size = size.Plus(p.prompt)
	size.Tokens = p.theirs(size.Tokens)
	return size
}

// beyond returns the part of the span that fold has yet to reach after a round.
func (p *Planner) beyond(round Round) history.Range {
	rest := p.span()
	rest.From = rest.To
	if p.Fold {
		rest.From = round.Jobs[0].Read.To
	}
	return rest
}

// ExpectedUnread counts what will be left unread if all goes to plan.
func (p *Planner) ExpectedUnread(round Round) (unread marker.Unread) {
	for _, s := range p.finished {
		unread = unread.Plus(s.Unread)
	}
	for _, job := range round.Jobs {
		job.Inputs = nil
		unread = unread.Plus(p.Unread(job))
	}
	later := p.Unread(Job{Read: p.beyond(round)})
	if p.sealed() {
		later.SealedReasoning, later.SealedSummaries = 0, 0 // they are replayed when their turn comes
	}
	return unread.Plus(later)
}

// ExpectedTokens returns the tokens that a round and those after it will read and write.
func (p *Planner) ExpectedTokens(round Round) (input, output int) {
	for _, job := range round.Jobs {
		input, output = input+p.Size(job).Tokens, output+job.Aim
	}
	if round.Later > 0 {
		rest := p.beyond(round)
		output += round.Later * round.Jobs[0].Aim
		input += p.theirs(p.measured.Tokens(rest.From.Message, rest.To.Message)+round.Later*p.prompt.Tokens) + output
	}
	return input, output
}
