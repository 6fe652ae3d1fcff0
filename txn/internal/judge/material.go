package judge

import "strings"

// A material is texts that are read as one, without being copied into one.
type material struct {
	texts []string
	bytes int
}

// between returns the bytes from..to of m.
func (m material) between(from, to int) material {
	part := material{bytes: to - from}
	for _, text := range m.texts {
		if from < len(text) && to > 0 {
			part.texts = append(part.texts, text[max(0, from):min(to, len(text))])
		}
		from, to = from-len(text), to-len(text)
	}
	return part
}

func (m material) String() string { return strings.Join(m.texts, "\n") }

// search calls visit with each term of g that m has, and its offset, until visit returns false.
func (m material) search(g *glossary, visit func(t *term, at int) bool) {
	start := 0
	for _, text := range m.texts {
		if !g.search(text, func(t *term, at int) bool { return visit(t, start+at) }) {
			return
		}
		start += len(text)
	}
}

// novelty returns how many different words that count m has and known has not, up to richWords.
func (m material) novelty(known material, counts func(word string) bool) (fresh int) {
	seen := map[uint64]bool{}
	for w := range words(known.String()) {
		seen[w.hash] = true
	}
	for _, text := range m.texts {
		for w := range words(text) {
			if !seen[w.hash] && counts(text[w.from:w.to]) {
				seen[w.hash] = true
				if fresh++; fresh == richWords {
					return fresh
				}
			}
		}
	}
	return fresh
}
