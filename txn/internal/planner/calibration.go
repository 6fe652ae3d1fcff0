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
	route  spec.Route
	output output

	limits guard.Limits
	// perMinute is the account's limit on tokens, or 0. No call can be larger.
	perMinute int
	countsCap bool // that limit counts a call's output cap too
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
		route: config.Route, output: output{wanted: config.Cap}, limits: config.Route.Limits, contentBound: guard.Unlimited,
		divide: config.Divide, ignoreCounts: config.IgnoreCounts,
	}
}

// callLimits returns the limits on a call, whether they are the model's or the account's.
func (c *Calibration) callLimits() guard.Limits {
	limits := c.limits
	for _, most := range []int{c.perMinute, c.clipping.limit} {
		if most > 0 {
			limits.MaxInputTokens = min(most, cmp.Or(limits.MaxInputTokens, most))
		}
	}
	if c.perMinute > 0 && c.countsCap {
		limits.Window = min(limits.Window, c.perMinute)
	}
	return limits
}

// window returns the most that the summariser's model takes as input.
func (c *Calibration) window() int {
	return min(c.limits.Window, cmp.Or(c.route.Limits.MaxInputTokens, guard.Unlimited))
}

// Dropped reports whether a provider cannot have read all of a call, given its count
// of the input, or 0, and its reply.
func (c *Calibration) Dropped(sent Rendered, counted int, reading Reading) bool {
	return !c.ignoreCounts && c.clipping.shows(sent, counted, reading)
}

// learn takes in what a provider counted for a call, in this transaction or an
// earlier one. A small call is no guide to the ratio, since some providers add a
// long prompt of their own to every request.
func (c *Calibration) learn(call marker.Call) {
	if !c.ignoreCounts {
		c.clipping.learn(call)
	}
	answered := call.Usage != nil
	switch {
	case answered && c.ignoreCounts, call.Code == diag.InputDropped:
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
}

// Allow takes in the account's limit on tokens a minute, or 0, and whether a call's
// output cap counts against it. If so, and the span could use it all up, then every
// token of a cap that goes unused is time spent waiting.
func (p *Planner) Allow(perMinute int, countsCap bool) {
	c := p.Provider
	c.perMinute, c.countsCap, c.output.frugal = perMinute, countsCap, 0
	span, calls := c.ratio.Theirs(p.span.measured.Tokens(0, p.span.end)), p.config.Concurrency
	if perMinute > 0 && countsCap && span+calls*c.ampleCap() > perMinute {
		c.output.frugal = max(leastCap, min(perMinute, span/calls)/inputsPerCap)
	}
}

// Overflowed learns from a call that was too large, so that nothing as large is
// sent again. named is the limit that the provider gave, or 0.
func (p *Planner) Overflowed(job Job, call marker.Call, named int) {
	provider := p.Provider
	if job.Purpose == marker.PurposeFinal {
		provider.divide = provider.divide || len(job.Inputs) == 0
		provider.finalCapRefused = provider.finalCapRefused || job.Cap > provider.outputCap()
	}
	if call.Code == diag.InputDropped && call.Counted == 0 {
		return // it is only a suspect
	}
	provider.lowerLimits(call, named, p.Capacity.framing())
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
