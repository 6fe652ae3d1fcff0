package transcript

import (
	"fmt"
	"hash/maphash"
	"iter"
	"math/bits"
	"strings"
)

// A run of lines is worth a reference from this size.
const (
	runLines = 5
	runBytes = 160
)

// lines is a text divided into lines that end with a line feed.
type lines struct {
	text   string
	starts []int32  // where each line starts, and where the last one ends
	runs   []uint64 // a hash of the runLines lines from each line on
}

// The hashes only propose matches, which are then compared, so the seed has no
// bearing on the transcript.
var seed = maphash.MakeSeed()

// split returns the lines of a piece of p, whose text is given.
func (p *measuredPart) split(text string, piece Piece) *lines {
	if piece.End-piece.Byte < len(text) {
		return splitLines(text[piece.Byte:piece.End])
	}
	if p.lines == nil {
		p.lines = splitLines(text)
	}
	return p.lines
}

func splitLines(text string) *lines {
	count := strings.Count(text, "\n")
	l := &lines{text: text}
	if count < runLines || len(text) < runBytes {
		return l
	}
	l.starts, l.runs = make([]int32, count+1), make([]uint64, count)
	for i := range count {
		start := int(l.starts[i])
		end := start + strings.IndexByte(text[start:], '\n') + 1
		l.starts[i+1], l.runs[i] = int32(end), maphash.String(seed, text[start:end])
	}
	for i := range count - runLines + 1 {
		for next := 1; next < runLines; next++ {
			l.runs[i] ^= bits.RotateLeft64(l.runs[i+next], 11*next)
		}
	}
	l.runs = l.runs[:count-runLines+1]
	return l
}

func (l *lines) count() int { return len(l.starts) - 1 }

func (l *lines) line(i int) string { return l.text[l.starts[i]:l.starts[i+1]] }

// repeats knows the runs of lines in the calls and results of one transcript.
type repeats struct {
	parts []namedLines
	first map[uint64]place // where each run first stands
}

type namedLines struct {
	name string
	*lines
}

type place struct{ part, line int32 }

// A repeat is a stretch of a part that an earlier stretch holds too.
type repeat struct {
	from, to    int    // bytes of the part
	name        string // of the part that the earlier stretch is in
	line, count int    // where in that part, from 0
}

func (r repeat) label() string {
	return fmt.Sprintf("same as lines %d-%d of %s", r.line+1, r.line+r.count, r.name)
}

// find yields the repeats in a part, in order, and remembers the rest of it.
func (r *repeats) find(name string, l *lines) iter.Seq[repeat] {
	return func(yield func(repeat) bool) {
		if len(l.runs) == 0 {
			return
		}
		if r.first == nil {
			r.first = map[uint64]place{}
		}
		self := int32(len(r.parts))
		r.parts = append(r.parts, namedLines{name, l})
		for i := 0; i < len(l.runs); {
			at, seen := r.first[l.runs[i]]
			if !seen {
				r.first[l.runs[i]] = place{self, int32(i)}
			} else if found, ok := r.match(at, self, i); ok {
				if !yield(found) {
					return
				}
				i += found.count
				continue
			}
			i++
		}
	}
}

// match returns the repeat at line i of part self, if it is worth a reference.
func (r *repeats) match(at place, self int32, i int) (repeat, bool) {
	earlier, l := r.parts[at.part], r.parts[self]
	line, limit := int(at.line), earlier.count()
	if at.part == self {
		limit = i // a stretch cannot refer to itself
	}
	count := 0
	for line+count < limit && i+count < l.count() && earlier.line(line+count) == l.line(i+count) {
		count++
	}
	found := repeat{int(l.starts[i]), int(l.starts[i+count]), earlier.name, line, count}
	return found, count >= runLines && found.to-found.from >= runBytes
}
