package spec

import "time"

// An Allowance is what a provider said of its limits on rate, as they stood when a
// call reached it. The zero value says nothing.
type Allowance struct {
	Tokens, Requests Bucket
	CountsCap        bool // a call's output cap counts against Tokens, as well as its input
}

// A Bucket is a limit on how much may be used in a minute.
type Bucket struct {
	Limit     int // 0 if the provider did not say
	Remaining int
	Reset     time.Duration // until all of it is available again; 0 if the provider did not say
}

// Cost returns the tokens that a call takes from the allowance.
func (a Allowance) Cost(input, outputCap int) int {
	if a.CountsCap {
		return input + outputCap
	}
	return input
}

// Exceeded reports whether a call that was refused for its rate could never be
// served, however long we waited. Our count of it may be low, so that is also so of
// a large call which a full bucket could not hold.
func (a Allowance) Exceeded(input, outputCap int) bool {
	cost, limit := a.Cost(input, outputCap), a.Tokens.Limit
	full := a.Tokens.Remaining >= limit-limit/50 && (a.Requests.Limit == 0 || a.Requests.Remaining > 0)
	return limit > 0 && (cost > limit || full && 2*cost > limit)
}
