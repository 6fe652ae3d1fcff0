package planner

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/spec"
)

// A Calibration is what a provider's answers have shown of its real limits and
// its tokenizer. It starts as what the route claims, and only gets stricter.
type Calibration struct {
	route spec.Route
	cap   int // that the host wants; 0 for the default

	limits guard.Limits
	// contentBound limits the tokens of history in a call. It is halved when a
	// provider refuses a call that fitted every limit that we knew of.
	contentBound int
	// divide means that the whole span is known not to fit one call.
	divide bool
	// finalCapRefused means that a final call with the host's larger cap overflowed.
	finalCapRefused bool

	ratio   tokens.Ratio
	counted bool // the ratio comes from the provider's count, and is no longer a guess
	largest int  // our estimate of the largest call that it has read

	ignoreCounts bool
	clipping     clipping
}

func newCalibration(config Config) *Calibration {
	return &Calibration{
		route: config.Route, cap: config.Cap, limits: config.Route.Limits, contentBound: guard.Unlimited,
		divide: config.Divide, ignoreCounts: config.IgnoreCounts,
	}
}

// outputCap returns the cap that a call starts with, in the provider's tokens.
func (c *Calibration) outputCap() int {
	if c.route.Promptless { // a rule never runs over, so it can be given a whole checkpoint's room
		return c.limits.Cap(cmp.Or(c.cap, min(maxCheckpoint, c.limits.Window/4)))
	}
	return c.limits.Cap(c.cap)
}

// summaryRoom returns the longest summary to ask for. The rest of the cap is
// for a model that runs over, or reasons first.
func (c *Calibration) summaryRoom() int {
	if c.route.Promptless {
		return c.outputCap()
	}
	return c.ratio.Ours(c.outputCap()) / 2
}

// window returns the most that the summariser's model takes as input.
func (c *Calibration) window() int {
	return min(c.limits.Window, cmp.Or(c.route.Limits.MaxInputTokens, guard.Unlimited))
}

// Dropped reports whether a provider that counted so many tokens in a call
// cannot have read it all.
func (c *Calibration) Dropped(sent Rendered, counted int) bool {
	return counted > 0 && !c.ignoreCounts && c.clipping.shows(sent, counted)
}

// learn takes in what a provider counted for a call, in this transaction or an
// earlier one. A small call is no guide to the ratio, since some providers add a
// long prompt of their own to every request.
func (c *Calibration) learn(call marker.Call) {
	answered := call.Usage != nil
	switch {
	case answered && c.ignoreCounts:
	case call.Code == diag.InputDropped:
		c.clipping.note(call.Counted)
	case call.Estimate <= 0 || call.Counted < call.Ceiling.Tokens/4:
	case answered && (call.Estimate < c.largest/2 || call.Counted > c.limits.Window):
	default:
		if answered {
			c.largest = max(c.largest, call.Estimate)
		}
		c.ratio, c.counted = max(c.ratio, tokens.Observed(call.Counted-tokens.TemplateTokens, call.Estimate)), true
	}
}

// lowerLimits takes in the limit that a refused call ran into. named is the
// limit on tokens that the provider gave, or 0, and framing is what every
// request weighs beside its content.
func (c *Calibration) lowerLimits(call marker.Call, named int, framing guard.Size) {
	switch {
	case call.Code == diag.InputDropped:
		c.limits.MaxInputTokens = min(call.Counted, call.Ceiling.Tokens)
	case call.Code == diag.BodyTooLarge:
		c.limits.MaxBodyBytes = min(c.limits.Ceiling(0).Bytes, call.Input.Bytes/2+framing.Bytes)
	case named > 0 && named != c.limits.MaxInputTokens:
		c.limits.Window = min(c.limits.Window, named)
	}
}

// Learn takes in how a call ended, in this transaction or an earlier one.
func (p *Planner) Learn(call marker.Call) {
	p.Provider.learn(call)
	if p.Provider.clipping.at(call.Counted) { // so any summary with that count was made from part of its input
		p.Summaries.discard(func(s Summary) bool { return s.Counted == call.Counted })
	}
}

// Overflowed learns from a call that was too large, so that nothing as large is
// sent again. named is the limit that the provider gave, or 0.
func (p *Planner) Overflowed(job Job, call marker.Call, named int) {
	provider := p.Provider
	provider.lowerLimits(call, named, p.Capacity.framing())
	if job.Purpose == marker.PurposeFinal {
		provider.divide = provider.divide || len(job.Inputs) == 0
		provider.finalCapRefused = provider.finalCapRefused || job.Cap > provider.outputCap()
	}
	provider.contentBound = min(provider.contentBound, p.config.Strategy.boundAfter(p, job))
}

// halved returns half of a job's content, but lets the smallest useful call be
// tried before we give up.
func halved(job Job) int {
	if job.content.Tokens > minRoomTokens {
		return max(job.content.Tokens/2, minRoomTokens)
	}
	return job.content.Tokens / 2
}
