// Package tokens estimates how many tokens a text holds.
//
// Counting exactly runs at a few megabytes a second, and a cheap guess is badly
// wrong on text that it was not made for. So a [Meter] guesses everything,
// sorts what it sees into kinds, and counts a thinning sample of each kind
// with the o200k tokenizer to correct the guesses. A small input is all sample.
package tokens

import (
	"math"
	"sort"
	"unicode/utf8"
)

const (
	// chunkBytes is how much text is classed, and sampled, at a time.
	chunkBytes = 512
	// Of the first denseBytes of a kind, sampleFloor + sampleGrowth*sqrt(n) are
	// counted, and of the rest one part in sparseShare.
	denseBytes   = 1 << 20
	briefBytes   = 32 << 10
	sampleFloor  = 8 << 10
	sampleGrowth = 48
	sparseShare  = 1024
	// These are the weights that earlier samples keep when a chunk is counted. A
	// dense sample tells of the text near it; a sparse one is only one of many.
	denseMemory, sparseMemory = 0.7, 0.95
)

// A Meter estimates the texts of one history. What it has seen bears on what it
// says next, so the same texts in the same order get the same estimates. The
// zero value is ready to use. It is not safe for concurrent use.
type Meter struct {
	// Brief is for many megabytes. Most of those are sampled sparsely in any
	// case, so the start is too.
	Brief bool

	kinds [kindCount]kind
}

// A kind is a class of text, with how its guesses have compared with counts.
type kind struct {
	seen, sampled    int // bytes
	guessed, counted float64
}

// A Profile says how the weight of a text is spread along it.
type Profile struct {
	total  point
	points []point // the ends of all chunks but the last
}

// A point holds the sums for a text up to an offset.
type point struct {
	offset, escapes int
	tokens          float64
}

// Count estimates the tokens in text.
func (m *Meter) Count(text string) int { return m.Profile(text).Tokens() }

// Profile estimates text so that any part of it can be priced afterwards.
func (m *Meter) Profile(text string) Profile {
	var p Profile
	if len(text) > chunkBytes {
		p.points = make([]point, 0, len(text)/(chunkBytes-boundarySearch))
	}
	for rest := text; rest != ""; {
		if len(rest) < len(text) {
			p.points = append(p.points, p.total)
		}
		chunk := rest[:chunkEnd(rest)]
		rest = rest[len(chunk):]
		s := scan(chunk)
		p.total.offset += len(chunk)
		p.total.escapes += s.escapes
		p.total.tokens += m.kinds[s.kind].estimate(chunk, s.guess, m.Brief)
	}
	return p
}

func (k *kind) estimate(chunk string, guess float64, brief bool) float64 {
	k.seen += len(chunk)
	dense := min(k.seen, denseBytes)
	if brief {
		dense = min(dense, briefBytes)
	}
	if k.sampled >= sampleFloor+int(sampleGrowth*math.Sqrt(float64(dense)))+(k.seen-dense)/sparseShare {
		return guess * k.counted / k.guessed
	}
	count := exactCount(chunk)
	memory := denseMemory
	if k.seen > dense {
		memory = sparseMemory
	}
	keep := 1 - (1-memory)*float64(len(chunk))/chunkBytes
	k.sampled += len(chunk)
	k.guessed = k.guessed*keep + guess
	k.counted = k.counted*keep + float64(count)
	return float64(count)
}

// boundarySearch is how far back from a chunk's end a word boundary is sought.
const boundarySearch = 32

// chunkEnd cuts before a word where it can, as the tokenizer would.
func chunkEnd(text string) int {
	if len(text) <= chunkBytes {
		return len(text)
	}
	for end := chunkBytes; end > chunkBytes-boundarySearch; end-- {
		if text[end] == ' ' && text[end-1] != ' ' {
			return end
		}
	}
	end := chunkBytes
	for end > chunkBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}

// Tokens returns the estimate for the whole text.
func (p Profile) Tokens() int { return int(math.Ceil(p.total.tokens)) }

// Between returns the tokens in text[from:to], and its bytes as a JSON string.
func (p Profile) Between(from, to int) (tokens, bytes int) {
	a, b := p.at(from), p.at(to)
	return int(math.Ceil(b.tokens - a.tokens)), to - from + b.escapes - a.escapes
}

func (p Profile) at(offset int) point {
	if offset >= p.total.offset {
		return p.total
	}
	i := sort.Search(len(p.points), func(i int) bool { return p.points[i].offset > offset })
	lo, hi := point{}, p.total
	if i > 0 {
		lo = p.points[i-1]
	}
	if i < len(p.points) {
		hi = p.points[i]
	}
	share := float64(offset-lo.offset) / float64(hi.offset-lo.offset)
	return point{offset, lo.escapes + int(share*float64(hi.escapes-lo.escapes)), lo.tokens + share*(hi.tokens-lo.tokens)}
}
