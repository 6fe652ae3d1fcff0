package judge

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A model may hit on a few of the material's words that it was never shown. So
	// terms under leastWeight are passed over, and so is stray evidence in all.
	leastWeight, stray = 0.3, 1.5
	// telling is how unlikely, as a natural logarithm, it must be that all the
	// evidence fell into a stretch by chance.
	telling = 10
	// A terse summary gives the goal and the state, which are at the two ends. So it
	// takes much evidence, and a wide gap, to show that a middle was cut out.
	leastForGap, mostBesideGap = 12, 0.15
)

// A Reach says how much of the material a reply draws on, in shares of its bytes.
type Reach struct {
	// Share is that of the least stretch at its start, at its end, or at both, that
	// holds all that the reply has from it.
	Share float64
	// Confined means that the reply has too much from that stretch for this to be chance.
	Confined bool
}

// ReachOf returns the reach of a reply. It reads all of the material.
func ReachOf(c Case) Reach {
	g, m := c.open()
	var found []*term
	m.search(g, func(t *term, at int) bool {
		if t.first < 0 && !t.ours {
			t.first, found = at, append(found, t)
		}
		t.last = at
		return true
	})
	found = slices.DeleteFunc(found, func(t *term) bool { return t.weight() < leastWeight })
	evidence := newTally(m.bytes)
	for _, t := range found {
		evidence.add(t)
	}
	// depth returns how far from an end one has to read to find nearly all the terms.
	depth := func(distance func(*term) int) float64 {
		slices.SortStableFunc(found, func(a, b *term) int { return cmp.Compare(distance(b), distance(a)) })
		passed := 0.0
		for _, t := range found {
			if passed += t.weight(); passed >= stray {
				return float64(distance(t)+1) / float64(m.bytes)
			}
		}
		return 0
	}
	share := min(depth(func(t *term) int { return t.first }), depth(func(t *term) int { return m.bytes - t.last }))
	bothEnds := 2 * depth(func(t *term) int { return min(t.first, m.bytes-t.last) })
	if evidence.total >= leastForGap && bothEnds < mostBesideGap {
		share = min(share, bothEnds)
	}
	return Reach{Share: share, Confined: share > 0 && -evidence.total*math.Log(share) >= telling}
}
