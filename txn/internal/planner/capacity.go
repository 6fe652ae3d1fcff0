package planner

import (
	"cmp"

	"github.com/compactx/compactx/internal/term"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
)

const (
	// Calls are filled to these shares of their limits. Token estimates come
	// from samples, and the bytes of a piece are interpolated.
	tokenFill = 0.95
	byteFill  = 0.98

	// minRoom is the least content for which a call is worth making.
	minRoomTokens, minRoomBytes = 2 * minSummaryTokens, 2 << 10
	// A call is risky past riskyFill of its room, or on a window no larger than
	// smallWindow, which is mostly a local model's with a tokenizer unlike ours.
	riskyFill   = 0.7
	smallWindow = 32 << 10
	// maxCap is as far as a cut reply's cap is raised.
	maxCap = 20_000
)

// room returns how much content a call with the given output cap can hold.
func (p *Planner) room(outputCap int) guard.Size {
	ceiling := p.limits.Ceiling(outputCap)
	room := guard.Size{
		Tokens: min(int(float64(p.ours(p.limits.InputBudget(outputCap)))*tokenFill), int(float64(p.ours(ceiling.Tokens))*tokenFill)-p.prompt.Tokens),
		Bytes:  int(float64(ceiling.Bytes)*byteFill) - p.prompt.Bytes,
	}
	if p.sealed() || p.SummaryOnly {
		room = room.Minus(p.head)
	}
	if !p.Fold { // whose bound leaves out the summary that it carries
		room.Tokens = min(room.Tokens, p.bound)
	}
	return room
}

// checkRoom fails if a call can hold next to nothing.
func (p *Planner) checkRoom() error {
	least, room := guard.Size{Tokens: minRoomTokens, Bytes: minRoomBytes}, p.room(p.outputCap())
	switch {
	case least.Within(room):
		return nil
	case p.SummaryOnly && least.Within(room.Plus(p.head)):
		return diag.New(diag.HeadTooLarge, "the system prompt takes %d of the summariser's tokens", p.theirs(p.head.Tokens)).
			WithHint("Shorten the system prompt, or use a model with a larger window.")
	case p.sealed() && least.Within(room.Plus(p.head)):
		return diag.New(diag.HeadTooLarge, "they take %d of the summariser's tokens", p.theirs(p.head.Tokens)).
			WithHint("Encrypted reasoning is replayed with the head and tools. Use a larger summariser, or " + term.Consent + ".")
	}
	return diag.New(diag.InputTooLarge, "the limits leave %d tokens and %d bytes for history", max(0, room.Tokens), max(0, room.Bytes)).
		WithHint("Raise " + term.ContextWindow + ", " + term.InputLimit + " or " + term.BodyLimit + ", or lower " + term.SummaryCap + ".")
}

func (p *Planner) fits(job Job) bool { return job.content.Within(p.room(job.Cap)) }

// StillFits reports whether a job is worth sending after what has been learned
// since it was planned. A small correction only eats into its margin.
func (p *Planner) StillFits(job Job) bool {
	room := p.room(job.Cap)
	room.Tokens = int(float64(room.Tokens) / tokenFill)
	return job.content.Within(room)
}

// Risky reports whether a provider that has not yet counted for us may well refuse a job.
func (p *Planner) Risky(job Job) bool {
	tight := float64(job.content.Tokens) > riskyFill*float64(p.room(job.Cap).Tokens)
	return !p.counted && !p.Route.Promptless && (tight || p.limits.Window <= smallWindow)
}

// Mergeable reports whether a later call could read a summary.
func (p *Planner) Mergeable(summary string) bool {
	return p.summarySize(summary).Within(p.room(p.outputCap()))
}

// finalCap returns the output cap of a final job. A host may want one so large
// that the input has to be allowed for, with a margin.
func (p *Planner) finalCap(job Job) int {
	input := p.Size(job).Tokens + p.theirs(p.head.Tokens)
	return min(cmp.Or(p.FinalCap, p.outputCap()), max(p.outputCap(), p.limits.Window-p.limits.SafetyTokens-input*5/4))
}

// Raise returns the job with its output cap doubled, as far as the route and
// the job's own input allow.
func (p *Planner) Raise(job Job) Job {
	raised := job
	raised.Cap = p.limits.Cap(max(job.Cap, min(2*job.Cap, maxCap)))
	if raised.Cap > job.Cap && p.fits(raised) {
		return raised
	}
	return job
}
