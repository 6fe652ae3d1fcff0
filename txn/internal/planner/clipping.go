package planner

import (
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/marker"
)

const (
	// A count of input below droppedShare of the least that we expect means that
	// input was dropped. One below suspectShare does if there is another sign.
	droppedShare, suspectShare = 0.75, 0.93
	// smallestWindow is the least that servers give a model by default.
	smallestWindow = 4096

	// With no count to go by, a reply that is confined to confinedShare of its input
	// is suspect. Real summaries leave out long stretches, but seldom so much. One
	// that reaches under leastReach tokens is merely terse, as no window is so small.
	confinedShare, leastReach = 0.7, 1024
	// After so many suspect replies, the rest of a round is not worth sending.
	alarmingSuspects = 3
)

// clipping recognises a server that cuts a long request short and answers as if
// it had read it all.
//
// Its count of the input gives it away: the count is far too low, or is the size
// of a window, or is the same for requests of different sizes. If it gives no
// count, its replies do: none of them reaches further than it reads.
type clipping struct {
	counts   []int       // that it gave for requests that it clipped
	expected map[int]int // for each count that it gave, our estimate of the request

	suspects []int // how far each confined reply reached, in the provider's tokens
	proven   int   // the furthest that any other has
	limit    int   // what the suspects have shown it to read, or 0

	// undercount is its count over our estimate, for a request whose reply reached
	// further than that count could hold. It is 0 if there has been none.
	undercount float64
}

// learn takes in how a call ended.
func (c *clipping) learn(call marker.Call) {
	switch {
	case call.Code == "":
		c.proven = max(c.proven, call.Reached, call.Counted)
		if call.Counted > 0 && short(call.Counted, droppedShare, call.Reached) {
			c.undercount = float64(call.Counted) / float64(call.Estimate)
		}
	case call.Code != diag.InputDropped:
	case call.Counted > 0:
		c.counts = append(c.counts, call.Counted)
	default:
		c.suspects = append(c.suspects, call.Reached)
	}
}

func (c *clipping) cleared(reached int) bool { return clears(c.proven, reached) }

// clears reports whether one reply has reached so much further than another that the
// server cannot be what held the other back.
func clears(proven, reached int) bool { return proven > reached*5/4 }

// mayBeClipped reports whether the reach of a reply could show that its request was
// clipped. It could not if the server is known to read that far, or to count that low.
func (r Rendered) mayBeClipped(usage *marker.Usage) bool {
	switch {
	case r.byRule || r.tokens+r.reasoning <= 2*leastReach:
		return false
	case usage == nil || usage.Input == 0:
		return !clears(r.proven, int(confinedShare*float64(r.Call.Input.Tokens)))
	}
	asLowAsUsual := r.undercount > 0 && !short(usage.Input, suspectShare*r.undercount, r.Call.Estimate)
	return short(usage.Input, suspectShare, r.tokens) && !asLowAsUsual
}

func (c *clipping) alarming() bool {
	return len(c.suspects) >= alarmingSuspects && !c.cleared(slices.Max(c.suspects))
}

// conclude passes judgement on the suspects. That waits for the end of a round,
// since any of its replies may clear them all.
func (c *clipping) conclude() {
	if len(c.suspects) > 0 && !c.cleared(slices.Max(c.suspects)) {
		c.limit, c.proven = slices.Max(c.suspects), 0
	}
	c.suspects = nil
}

// spoils reports whether a reply is now known to have been made from part of its
// input, given the size of its request and the provider's count of that.
func (c *clipping) spoils(sent, counted int) bool {
	if counted == 0 {
		return c.limit > 0 && sent > c.limit
	}
	// A small count may be that of a clipped request by chance.
	return slices.Contains(c.counts, counted) && (counted >= smallestWindow || short(counted, 1, sent))
}

// shows reports whether a reply shows that its request was clipped.
func (c *clipping) shows(sent Rendered, counted int, reading Reading) bool {
	if counted == 0 {
		return reading.reach.Confined && reading.reach.Share <= confinedShare && reading.Reached >= leastReach && !c.cleared(reading.Reached)
	}
	now, earlier := sent.tokens, c.expected[counted]
	if c.expected == nil {
		c.expected = map[int]int{}
	}
	c.expected[counted] = now
	resized := earlier > 0 && 50*max(now-earlier, earlier-now) > now
	switch {
	case c.spoils(sent.Call.Input.Tokens, counted):
		return true // or its summary would be taken, discarded and asked for again
	case reading.byCharacters && !resized && counted%1000 != 0 && counted%1024 != 0:
		return false
	case short(counted, droppedShare, sent.leastCount()) && !reading.byCharacters:
		return true
	case counted < smallestWindow:
		return false // small counts are alike by chance
	case bits.OnesCount(uint(counted)) == 1:
		return true // an honest count is so once in thousands of calls
	case resized || counted%1024 == 0 || counted%1000 == 0:
		return short(counted, 1, max(now, earlier))
	}
	// A reply that reaches further than so few tokens could hold shows that it is the count which is short.
	mostRead := min(suspectShare, float64(counted)/(droppedShare*float64(now)))
	return short(counted, suspectShare, now) && reading.reach.Confined && reading.reach.Share <= mostRead
}

// short reports whether a count is below a share of what was expected.
func short(counted int, share float64, expected int) bool {
	return float64(counted+2*tokens.TemplateTokens) < share*float64(expected)
}

// leastCount returns the least that providers count for a request: about what
// o200k does, or a token for every four bytes.
func (r Rendered) leastCount() int { return min(r.tokens, r.bytes()/4) }

func (r Rendered) bytes() (total int) {
	for _, text := range r.texts {
		total += len(text)
	}
	return total
}

// countedByCharacters reports whether a count is that of a relay which takes
// every four characters of the request for a token. Outside ASCII that is far
// too few, and yet nothing was dropped.
func (r Rendered) countedByCharacters(counted int) bool {
	most := func(runes int) int { return runes/4 + runes/40 + 2*tokens.TemplateTokens }
	if counted > most(r.bytes()) {
		return false // there is no need to count them
	}
	runes := 0
	for _, text := range r.texts {
		runes += utf8.RuneCountInString(text)
	}
	return runes/4 <= counted && counted <= most(runes)
}
