package judge

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/compactx/compactx/internal/tokens"
)

// A term is up to longestTerm words that follow each other in a reply.
type term struct {
	text string
	// first and last are where the material has it, in bytes. They are -1 until it is found.
	first, last int
	inEnding    bool
	ours        bool // our own instructions have it, so it shows nothing

	weighed *float64
}

// A glossary holds the terms of a reply, by their hashes.
type glossary struct {
	terms map[uint64]*term
	// sieve has a bit for each word of the reply. Most words of the material miss
	// it, and are spared the map.
	sieve [1 << 10]uint64
}

const longestTerm = 5

// A phrase is the last few words that were read, newest first, as the hash of the
// term that runs from each of them to the newest.
type phrase struct {
	hashes [longestTerm]uint64
	starts [longestTerm]int
	length int
}

func (p *phrase) add(w word) {
	for i := longestTerm - 1; i > 0; i-- {
		p.hashes[i], p.starts[i] = (p.hashes[i-1]^hashStart)*hashPrime+w.hash, p.starts[i-1]
	}
	p.hashes[0], p.starts[0], p.length = w.hash, w.from, min(p.length+1, longestTerm)
}

func sieveBit(hash uint64) (index int, bit uint64) {
	return int(hash >> 20 % (1 << 10)), 1 << (hash >> 40 % 64)
}

func newGlossary(reply string) *glossary {
	g := &glossary{terms: map[uint64]*term{}}
	var p phrase
	for w := range words(reply) {
		index, bit := sieveBit(w.hash)
		g.sieve[index] |= bit
		p.add(w)
		for i, hash := range p.hashes[:p.length] {
			if g.terms[hash] == nil {
				g.terms[hash] = &term{text: reply[p.starts[i]:w.to], first: -1, last: -1}
			}
		}
	}
	return g
}

// search calls visit for each place where text has a term, with its offset. It
// stops, and returns false, if visit does.
func (g *glossary) search(text string, visit func(t *term, at int) bool) bool {
	var p phrase
	for w := range words(text) {
		if index, bit := sieveBit(w.hash); g.sieve[index]&bit == 0 {
			p.length = 0
			continue
		}
		p.add(w)
		for _, hash := range p.hashes[:p.length] {
			t := g.terms[hash]
			if t == nil {
				break // a longer term would hold this one
			}
			if !visit(t, w.from) {
				return false
			}
		}
	}
	return true
}

// Words are graded by their rank in the tokenizer's vocabulary.
const grammarRank, commonRank = 2000, 12_000

// weight says how unlikely it is that a reply and its material share t by chance.
// A name weighs 1, and a word that any text might have weighs nothing.
func (t *term) weight() float64 {
	if t.weighed == nil {
		t.weighed = new(weigh(t.text))
	}
	return *t.weighed
}

func weigh(text string) float64 {
	var parts []string
	for w := range words(text) {
		parts = append(parts, strings.ToLower(text[w.from:w.to]))
	}
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	switch {
	case len(parts) == longestTerm: // a quotation, however plain its words
		return 0.25
	case len(parts) > 3:
		return 0
	case unspaced(first) || unspaced(last):
		return characterWeight(text, len(parts))
	case len(parts) == 1:
		return wordWeight(parts[0])
	case len(parts) == 2 && joined(text, parts):
		return 1
	}
	meaningful := 0
	for _, part := range parts {
		if tokens.Rank(part) > grammarRank || isNumber(part) {
			meaningful++
		}
	}
	switch {
	case meaningful == len(parts):
		return 0.4
	case meaningful == 2:
		return 0.2
	}
	return 0
}

func isNumber(word string) bool { return strings.Trim(word, "0123456789") == "" }

func isSpelt(word string) bool { return !strings.ContainsFunc(word, unicode.IsDigit) }

func wordWeight(word string) float64 {
	switch rank := tokens.Rank(word); {
	case len(word) < 3, isNumber(word) && len(word) < 4:
		return 0
	case rank == tokens.Unranked || !isSpelt(word):
		return 1
	case rank > commonRank:
		return 0.15
	}
	return 0
}

// joined reports whether two words make one name, as in main.go or T-104.
func joined(text string, parts []string) bool {
	between := len(text) - len(parts[0]) - len(parts[1])
	return between == 1 && len(text) > 4 && strings.ContainsAny(text, "./-:=")
}

// characterWeight weighs so many characters of a script that has no spaces.
func characterWeight(text string, characters int) float64 {
	switch {
	case characters == 1 || utf8.RuneCountInString(text) > characters:
		return 0
	case tokens.Rank(text) != tokens.Unranked:
		return 0.15
	}
	return 0.3
}
