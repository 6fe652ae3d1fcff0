package transcript

import (
	"hash/maphash"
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

// splitLines returns nil for a text that is too short to hold a run.
func splitLines(text string) *lines {
	count := strings.Count(text, "\n")
	if count < runLines || len(text) < runBytes {
		return nil
	}
	l := &lines{text, make([]int32, count+1), make([]uint64, count)}
	for i := range count {
		start := int(l.starts[i])
		end := start + strings.IndexByte(text[start:], '\n') + 1
		l.starts[i+1], l.runs[i] = int32(end), maphash.String(seed, text[start:end])
	}
	for i := range count - runLines + 1 {
		for next := 1; next < runLines; next++ {
			l.runs[i] = bits.RotateLeft64(l.runs[i], 11)*0x9E3779B97F4A7C15 ^ l.runs[i+next]
		}
	}
	l.runs = l.runs[:count-runLines+1]
	return l
}

func (l *lines) count() int { return len(l.starts) - 1 }

func (l *lines) line(i int) string { return l.text[l.starts[i]:l.starts[i+1]] }

// A census knows which runs a history may hold more than once. Most it does
// not, and those need no place in the table that each transcript keeps.
type census []uint8 // by hash: how often it was seen, up to twice

func takeCensus(texts []*lines) census {
	const slotsPerRun = 8
	runs := 1
	for _, l := range texts {
		runs += len(l.runs)
	}
	c := make(census, 1<<bits.Len(uint(runs*slotsPerRun)))
	for _, l := range texts {
		for _, run := range l.runs {
			*c.slot(run) = min(*c.slot(run)+1, 2)
		}
	}
	return c
}

func (c census) slot(run uint64) *uint8 { return &c[run&uint64(len(c)-1)] }

func (c census) recurs(run uint64) bool { return *c.slot(run) > 1 }
