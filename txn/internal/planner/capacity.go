package planner

import (
	"cmp"
	"math"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
)

const (
	// Calls are filled to these shares of their limits. Token estimates come
	// from samples, and the bytes of a piece are interpolated.
	tokenFill = 0.95
	byteFill  = 0.98

	// minRoom is the least content for which a call is worth making.
	minRoomTokens, minRoomBytes = 2 * minSummaryTokens, 2 << 10
	// maxRatio is past any real tokenizer, even one that takes a byte at a time.
	maxRatio = 8
	// maxCap is as far as a cut reply's cap is raised.
	maxCap = 20_000
	// templateTokens is about what a provider adds to a request of any size.
	templateTokens = 32
)

// ours converts the provider's tokens to our own.
func (p *Planner) ours(tokens int) int { return int(float64(tokens) / p.ratio) }

// theirs converts our tokens to the provider's.
func (p *Planner) theirs(tokens int) int { return int(math.Ceil(float64(tokens) * p.ratio)) }

// room returns how much content a call with the given output cap can hold.
func (p *Planner) room(outputCap int) guard.Size {
	limits := p.Route.Limits
	ceiling := limits.Ceiling(outputCap)
	room := guard.Size{
		Tokens: min(int(float64(p.ours(limits.InputBudget(outputCap)))*tokenFill), int(float64(p.ours(ceiling.Tokens))*tokenFill)-p.prompt.Tokens),
		Bytes:  int(float64(ceiling.Bytes)*byteFill) - p.prompt.Bytes,
	}
	if p.sealed || p.SummaryOnly {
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
	case p.sealed && least.Within(room.Plus(p.head)):
		return diag.New(diag.HeadTooLarge, "they take %d of the summariser's tokens", p.theirs(p.head.Tokens)).
			WithHint("Encrypted reasoning is replayed with the head and tools. Use a larger summariser, or --visible-history.")
	}
	return diag.New(diag.InputTooLarge, "the limits leave %d tokens and %d bytes for history", max(0, room.Tokens), max(0, room.Bytes)).
		WithHint("Raise --context-window, --max-input-tokens or --max-body-bytes, or lower --summary-tokens.")
}

func (p *Planner) fits(job Job) bool { return job.content.Within(p.room(job.Cap)) }

// StillFits reports whether a job is worth sending after what has been learned
// since it was planned. A small correction only eats into its margin.
func (p *Planner) StillFits(job Job) bool {
	room := p.room(job.Cap)
	room.Tokens = int(float64(room.Tokens) / tokenFill)
	return job.content.Within(room)
}

// Mergeable reports whether a later call could read a summary.
func (p *Planner) Mergeable(summary string) bool {
	return p.summarySize(summary).Within(p.room(p.outputCap()))
}

// finalCap returns the output cap of a final job. A host may want one so large
// that the input has to be allowed for, with a margin.
func (p *Planner) finalCap(job Job) int {
	limits, input := p.Route.Limits, p.Size(job).Tokens+p.theirs(p.head.Tokens)
	return min(cmp.Or(p.FinalCap, p.outputCap()), max(p.outputCap(), limits.Window-limits.SafetyTokens-input*5/4))
}

// Raise returns the job with its output cap doubled, as far as the route and
// the job's own input allow.
func (p *Planner) Raise(job Job) Job {
	raised := job
	raised.Cap = p.Route.Limits.Cap(max(job.Cap, min(2*job.Cap, maxCap)))
	if raised.Cap > job.Cap && p.fits(raised) {
		return raised
	}
	return job
}

// Calibrate corrects estimates from what a provider counted for a call.
//
// It only ever raises them, as a count that is too low is what a provider that
// drops input reports. A small call is no guide, since some providers add a long
// prompt of their own to every request.
func (p *Planner) Calibrate(call marker.Call) {
	if call.Estimate <= 0 || call.Counted < call.Ceiling.Tokens/4 {
		return
	}
	if call.Usage != nil {
		if call.Estimate < p.largest/2 || call.Counted > p.Route.Limits.Window {
			return
		}
		p.largest = max(p.largest, call.Estimate)
	}
	if ratio := float64(call.Counted-templateTokens) / float64(call.Estimate); ratio > p.ratio {
		p.ratio = min(ratio, maxRatio)
	}
}

// Overflowed learns from a call that was too large, so that nothing as large
// is sent again. limit is the one that the provider named, or 0.
func (p *Planner) Overflowed(job Job, call marker.Call, limit int) {
	limits := &p.Route.Limits
	switch {
	case call.Code == diag.InputDropped:
		limits.MaxInputTokens = min(call.Counted, call.Ceiling.Tokens)
	case call.Code == diag.BodyTooLarge:
		limits.MaxBodyBytes = min(limits.Ceiling(0).Bytes, call.Input.Bytes/2+p.prompt.Bytes)
	case limit > 0 && limit != limits.MaxInputTokens:
		limits.Window = min(limits.Window, limit)
	}
	if job.Purpose == marker.PurposeFinal && len(job.Inputs) == 0 {
		p.Divide = true
	}
	if !p.Fold && (job.Cap > p.outputCap() || !p.fits(job)) {
		return // the next call asks for less, or holds less, as it is
	}
	half := job.content.Tokens / 2
	if job.content.Tokens > minRoomTokens {
		half = max(half, minRoomTokens) // the smallest call is tried before giving up
	}
	if p.Fold {
		half = max(half, p.largestUnit().Tokens)
	}
	p.bound = min(p.bound, half)
}
