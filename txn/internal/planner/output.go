package planner

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

// This file chooses the cap on a call's output.
const (
	// reasoningCap leaves room for hidden reasoning, which counts against the cap.
	// It is the least that OpenAI advises.
	reasoningCap = 25_000
	// After a reply was cut, a cap is raised as far as maxCap for reasoning, and as
	// maxTextCap for a model that goes on and on.
	maxCap, maxTextCap = 64_000, 20_000
	// Where a cap is charged to a limit on rate, it is held to a twentieth of a
	// call's input, and no less than leastCap.
	leastCap, inputsPerCap = 1536, 20
)

// output is what is known of how much a model writes.
type output struct {
	wanted  int // the cap that the host asks for; 0 for the default
	needed  int // the least cap that no reply has been cut at
	longest int // of its replies so far
	frugal  int // a cap that does not waste the account's allowance; 0 if any will do
}

// textCap returns the cap that a summary alone calls for, in the provider's tokens.
func (c *Calibration) textCap() int {
	if c.route.Promptless { // a rule never runs over, so it can be given a whole checkpoint's room
		return c.limits.Cap(cmp.Or(c.output.wanted, min(maxCheckpoint, c.limits.Window/4)))
	}
	return c.limits.Cap(c.output.wanted)
}

// ampleCap returns the cap to use if it costs nothing.
func (c *Calibration) ampleCap() int {
	if c.route.Reasons && c.output.wanted == 0 {
		return c.limits.Cap(min(reasoningCap, c.limits.Window/4))
	}
	return c.textCap()
}

// outputCap returns the cap that a call is given.
func (c *Calibration) outputCap() int {
	usual := c.ampleCap()
	if c.output.frugal > 0 {
		usual = min(usual, max(c.output.frugal, c.output.longest*3/2), c.callLimits().Window/2)
	}
	return max(usual, c.limits.Cap(max(1, min(c.output.needed, c.callLimits().Window/2))))
}

// summaryRoom returns the longest summary to ask for under a cap. The rest of it is
// for a model that runs over, or reasons first.
func (c *Calibration) summaryRoom(outputCap int) int {
	if c.route.Promptless {
		return c.textCap()
	}
	return c.ratio.Ours(min(outputCap, c.textCap())) / 2
}

// LearnOutput takes in how much a reply used of its cap, and a limit on output that
// the provider named, or 0. What one call shows holds for all the others.
func (c *Calibration) LearnOutput(call marker.Call, text string, named int) {
	if named > 0 {
		c.limits.MaxOutputTokens = min(named, cmp.Or(c.limits.MaxOutputTokens, named))
	}
	if call.Usage != nil {
		c.output.longest = max(c.output.longest, call.Usage.Output)
	}
	if call.Code != diag.SummaryTruncated {
		return
	}
	const bytesPerToken = 4
	needed := min(2*call.Cap, maxCap)
	if text == "" { // it had not even finished reasoning
		needed = min(4*call.Cap, maxCap)
	} else if len(text)/bytesPerToken > call.Cap/2 {
		needed = min(needed, maxTextCap)
	}
	c.output.needed = max(c.output.needed, needed)
}
