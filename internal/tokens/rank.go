package tokens

import "math"

// Unranked is the rank of a word that the vocabulary does not hold whole.
const Unranked = math.MaxInt

// Rank says how unusual a word is: its place in the tokenizer's vocabulary, which
// is in about the order of frequency over many languages. "the" is in the
// hundreds, and "pagination" in the tens of thousands.
func Rank(word string) int {
	rank := Unranked
	for _, spelling := range []string{" " + word, word} {
		if ids, _, err := o200k().Encode(spelling); err == nil && len(ids) == 1 {
			rank = min(rank, int(ids[0]))
		}
	}
	return rank
}
