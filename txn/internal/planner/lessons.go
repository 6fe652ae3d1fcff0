package planner

import (
	"math"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
)

const (
	// maxRatio is past any real tokenizer, even one that takes a byte at a time.
	maxRatio = 8
	// templateTokens is about what a provider adds to a request of any size.
	templateTokens = 32

	// A count of input below droppedShare of the least that we expect means that
	// input was dropped. One below suspectShare does if it also looks like a limit.
	droppedShare, suspectShare = 0.75, 0.93
	// smallestWindow is the least that servers give a model by default.
	smallestWindow = 4096
)

// lessons are what a provider's answers have taught, beyond what its route says.
type lessons struct {
	limits guard.Limits
	bound  int  // on the tokens of content in a call
	divide bool // one call is known not to be enough

	ratio   float64 // its tokens to one of ours
	counted bool    // it has told us that ratio
	largest int     // our estimate of the largest call that it has read

	clips    []int       // counts that it gave when it dropped input
	expected map[int]int // for each count that it gave, the least that we expected
}

func newLessons(config Config) lessons {
	return lessons{limits: config.Route.Limits, bound: guard.Unlimited, divide: config.Divide, ratio: 1, expected: map[int]int{}}
}

// ours converts the provider's tokens to our own.
func (l *lessons) ours(tokens int) int { return int(float64(tokens) / l.ratio) }

// theirs converts our tokens to the provider's.
func (l *lessons) theirs(tokens int) int { return int(math.Ceil(float64(tokens) * l.ratio)) }

// leastCount returns the least that providers count for a request: about what
// o200k does, or a token for every four bytes.
func (r Rendered) leastCount() int {
	bytes := 0
	for _, text := range r.texts {
		bytes += len(text)
	}
	return min(r.tokens, bytes/4)
}

// byCharacters reports whether a count is that of a relay which takes every four
// characters of the request for a token. Outside ASCII that is far too few.
func (r Rendered) byCharacters(counted int) bool {
	runes := 0
	for _, text := range r.texts {
		runes += utf8.RuneCountInString(text)
	}
	envelope := counted - runes/4
	return 0 <= envelope && envelope <= runes/40+2*templateTokens
}

// Dropped reports whether a provider that counted so many tokens in a call
// cannot have read it all. A server that clips its input gives itself away by
// a count that is a window's size, or the same for inputs of different sizes.
func (p *Planner) Dropped(sent Rendered, counted int) bool {
	if counted <= 0 || p.IgnoreCounts {
		return false
	}
	now, earlier := sent.leastCount(), p.expected[counted]
	p.expected[counted] = now
	short := func(share float64, of int) bool { return float64(counted+2*templateTokens) < share*float64(of) }
	resized := earlier > 0 && 50*max(now-earlier, earlier-now) > now
	switch {
	case short(suspectShare, now) && sent.byCharacters(counted):
		return false
	case short(droppedShare, now):
		return true
	case counted < smallestWindow:
		return false // small counts are alike by chance
	case bits.OnesCount(uint(counted)) == 1 || slices.Contains(p.clips, counted):
		return true // an honest count is so once in thousands of calls
	}
	return (resized || counted%1024 == 0 || counted%1000 == 0) && short(suspectShare, max(now, earlier))
}

// Learn takes in what a provider counted for a call, in this transaction or an
// earlier one.
//
// Estimates are only ever raised, as a count that is too low is what a provider
// that drops input reports. A small call is no guide, since some providers add
// a long prompt of their own to every request.
func (p *Planner) Learn(call marker.Call) {
	switch {
	case call.Usage != nil && p.IgnoreCounts:
		return
	case call.Code == diag.InputDropped:
		p.clips = append(p.clips, call.Counted)
		p.finished = slices.DeleteFunc(p.finished, func(s Summary) bool { return s.Counted == call.Counted })
		return
	case call.Estimate <= 0 || call.Counted < call.Ceiling.Tokens/4:
		return
	case call.Usage != nil && (call.Estimate < p.largest/2 || call.Counted > p.limits.Window):
		return
	case call.Usage != nil:
		p.largest = max(p.largest, call.Estimate)
	}
	ratio := float64(call.Counted-templateTokens) / float64(call.Estimate)
	p.ratio, p.counted = min(max(p.ratio, ratio), maxRatio), true
}

// Overflowed learns from a call that was too large, so that nothing as large
// is sent again. limit is the one that the provider named, or 0.
func (p *Planner) Overflowed(job Job, call marker.Call, limit int) {
	switch {
	case call.Code == diag.InputDropped:
		p.limits.MaxInputTokens = min(call.Counted, call.Ceiling.Tokens)
	case call.Code == diag.BodyTooLarge:
		p.limits.MaxBodyBytes = min(p.limits.Ceiling(0).Bytes, call.Input.Bytes/2+p.prompt.Bytes)
	case limit > 0 && limit != p.limits.MaxInputTokens:
		p.limits.Window = min(p.limits.Window, limit)
	}
	if job.Purpose == marker.PurposeFinal && len(job.Inputs) == 0 {
		p.divide = true
	}
	if job.Purpose == marker.PurposeFinal && job.Cap > p.outputCap() {
		p.FinalCap = 0 // or the same call would be planned again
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
