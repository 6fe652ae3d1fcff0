// Package judge tells a summary from any other reply, by comparing it with what
// the model was sent.
//
// A refusal, an error page and an echo of the instruction have nothing in common,
// and a good summary may take any shape in any language. But only a reply that was
// written from the material shares its names and turns of phrase. So the judge
// weighs each term that the two share by how unlikely it is to be shared by
// chance, and looks at where in the material those terms are:
//
//   - A reply that shares next to nothing is not about the material.
//   - One that draws only on its ending carries the conversation on.
//   - One that draws on a stretch at either end and on nothing else may come from
//     a model that was shown only that stretch.
//
// It cannot tell whether what a summary says is true.
package judge

import (
	"strings"
	"unicode/utf8"
)

const (
	// enough is the evidence of a summary. Refusals, error pages and empty phrases
	// score under 1.5 against real sessions, and 25 words of a real summary about 7.
	enough = 2
	// ample evidence from before the ending settles the matter, and ends the search.
	ample = 8
	// Short of that, so much of it, and such a share, must be from before the ending.
	leastEarlier, earlierShare = 1, 0.2

	// No one place in the material gives more than mostPerPlace. A long path, or an
	// error that the history happens to quote, is one thing however many words it has.
	placeBytes, mostPerPlace = 256, 1.5
	// The ending is the last sixth of the material, up to endingBytes.
	endingBytes = 16 << 10
	// Material with fewer different words than richWords has less to show for itself.
	// Nothing can be asked of one that is all but wordless, such as a run of images,
	// nor of a start that is repetitive: one with only so many words that its ending lacks.
	richWords, wordless, repetitive = 40, 3, 8
)

// A Case is a reply and what it answers.
type Case struct {
	Reply        string
	Material     []string // what was to be summarised, in order
	Instructions []string // the rest of the request
	// Pinned is how many bytes of the material are the pins of an earlier checkpoint. They do
	// not lengthen its ending, or that could take in all of the summary that follows them.
	Pinned int
}

// A Verdict says what a reply is.
type Verdict int

// The verdicts.
const (
	Summary      Verdict = iota
	Unrelated            // it shows no sign of the material
	Continuation         // it takes up where the material ends
)

// Judge returns the verdict on a case. It reads no more of the material than it has to.
func Judge(c Case) Verdict {
	g, m := c.open()
	if m.bytes < placeBytes {
		return Summary // it is too short to have left a trace, or to be much of a loss
	}
	endingFrom := m.bytes - min(max(m.bytes-c.Pinned, placeBytes)/6, endingBytes)
	ending, earlier := m.between(endingFrom, m.bytes), m.between(0, endingFrom)
	ending.search(g, func(t *term, _ int) bool {
		t.inEnding = true
		return true
	})
	all, beforeEnding, onlyEnding := newTally(m.bytes), newTally(m.bytes), newTally(m.bytes)
	m.search(g, func(t *term, at int) bool {
		if t.first < 0 && !t.ours {
			t.first = at
			all.add(t)
			if !t.inEnding {
				beforeEnding.add(t)
			} else if at >= endingFrom {
				onlyEnding.add(t)
			}
		}
		return beforeEnding.total < ample
	})
	// Steps that differ only in their numbers can be summed up without any of them. But
	// a reply that gives those of the ending could as well have given earlier ones.
	tellsApart := func(word string) bool { return isSpelt(word) || onlyEnding.total >= leastEarlier }
	switch {
	case beforeEnding.total >= ample:
		return Summary
	case all.total < m.evidenceNeeded():
		return Unrelated
	case unspacedShare(c.Reply) > 0.2 && unspacedShare(ending.String()) < 0.05:
		return Summary // it is in another language, so it has only names to share, and nobody would carry on in it
	case beforeEnding.total < max(leastEarlier, earlierShare*all.total)*richness(earlier.novelty(ending, tellsApart), repetitive):
		return Continuation
	}
	return Summary
}

// evidenceNeeded returns what a summary of m must score. Chance has less to work with
// the fewer ordinary words m has, and next to nothing if it is all names and numbers.
func (m material) evidenceNeeded() float64 {
	anyWord := func(string) bool { return true }
	return max(enough*richness(m.novelty(material{}, isSpelt), wordless), enough/4.0*richness(m.novelty(material{}, anyWord), wordless))
}

// richness scales the evidence that is asked for, from 0 for material with up to
// least different words, to 1.
func richness(words, least int) float64 {
	return float64(max(0, words-least)) / float64(richWords-least)
}

// open returns the reply's terms, and the material to seek them in.
func (c Case) open() (*glossary, material) {
	g := newGlossary(withoutCalls(c.Reply))
	for _, text := range c.Instructions {
		g.search(text, func(t *term, _ int) bool {
			t.ours = true
			return true
		})
	}
	m := material{texts: c.Material}
	for _, text := range m.texts {
		m.bytes += len(text)
	}
	return g, m
}

// A tally adds up the evidence of terms, in the order that they were found.
type tally struct {
	placeBytes int
	placeEnd   int     // where the place of the last term ends
	inPlace    float64 // what that place has given
	total      float64
}

func newTally(materialBytes int) *tally { return &tally{placeBytes: min(placeBytes, materialBytes/16)} }

func (s *tally) add(t *term) {
	if t.weight() == 0 {
		return
	}
	if t.first >= s.placeEnd {
		s.placeEnd, s.inPlace = t.first+s.placeBytes, 0
	}
	weight := min(t.weight(), mostPerPlace-s.inPlace)
	s.inPlace, s.total = s.inPlace+weight, s.total+weight
}

// unspacedShare returns the share of a text's characters that are in a script without spaces.
func unspacedShare(text string) float64 {
	all := utf8.RuneCountInString(text)
	rest := utf8.RuneCountInString(strings.Map(func(r rune) rune {
		if unspaced(r) {
			return -1
		}
		return r
	}, text))
	return float64(all-rest) / float64(max(1, all))
}
