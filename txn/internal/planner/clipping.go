package planner

import (
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/compactx/compactx/internal/tokens"
)

const (
	// A count of input below droppedShare of the least that we expect means that
	// input was dropped. One below suspectShare does if it also looks like a limit.
	droppedShare, suspectShare = 0.75, 0.93
	// smallestWindow is the least that servers give a model by default.
	smallestWindow = 4096
)

// clipping recognises a server that cuts a long request short and answers as if
// it had read it all. Such a server gives itself away by its count of the input:
// the count is far too low, or is the size of a window, or is the same for
// requests of different sizes.
type clipping struct {
	counts   []int       // that it gave for requests that it clipped
	expected map[int]int // for each count that it gave, the least that we expected
}

func (c *clipping) note(counted int) { c.counts = append(c.counts, counted) }

// at reports whether the server is known to clip at this count.
func (c *clipping) at(counted int) bool { return slices.Contains(c.counts, counted) }

// shows reports whether a count shows that a request was clipped.
func (c *clipping) shows(sent Rendered, counted int) bool {
	now, earlier := sent.leastCount(), c.expected[counted]
	if c.expected == nil {
		c.expected = map[int]int{}
	}
	c.expected[counted] = now
	short := func(share float64, of int) bool { return float64(counted+2*tokens.TemplateTokens) < share*float64(of) }
	resized := earlier > 0 && 50*max(now-earlier, earlier-now) > now
	switch {
	case short(suspectShare, now) && sent.countedByCharacters(counted):
		return false
	case short(droppedShare, now):
		return true
	case counted < smallestWindow:
		return false // small counts are alike by chance
	case bits.OnesCount(uint(counted)) == 1 || c.at(counted):
		return true // an honest count is so once in thousands of calls
	}
	return (resized || counted%1024 == 0 || counted%1000 == 0) && short(suspectShare, max(now, earlier))
}

// leastCount returns the least that providers count for a request: about what
// o200k does, or a token for every four bytes.
func (r Rendered) leastCount() int {
	bytes := 0
	for _, text := range r.texts {
		bytes += len(text)
	}
	return min(r.tokens, bytes/4)
}

// countedByCharacters reports whether a count is that of a relay which takes
// every four characters of the request for a token. Outside ASCII that is far
// too few, and yet nothing was dropped.
func (r Rendered) countedByCharacters(counted int) bool {
	runes := 0
	for _, text := range r.texts {
		runes += utf8.RuneCountInString(text)
	}
	envelope := counted - runes/4
	return 0 <= envelope && envelope <= runes/40+2*tokens.TemplateTokens
}
