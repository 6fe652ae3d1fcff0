package transcript

import (
	"fmt"
	"iter"
)

// repeats knows the runs of lines in the calls and results of one transcript.
type repeats struct {
	census census
	parts  []namedLines
	first  map[uint64]place // where each run first stands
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
		if l == nil {
			return
		}
		if r.first == nil {
			r.first = map[uint64]place{}
		}
		self := int32(len(r.parts))
		r.parts = append(r.parts, namedLines{name, l})
		for i := 0; i < len(l.runs); i++ {
			if !r.census.recurs(l.runs[i]) {
				continue
			}
			if at, seen := r.first[l.runs[i]]; !seen {
				r.first[l.runs[i]] = place{self, int32(i)}
			} else if found, ok := r.match(at, self, i); ok {
				if !yield(found) {
					return
				}
				i += found.count - 1
			}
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
