package judge

import (
	"iter"
	"unicode"
	"unicode/utf8"
)

// A word is a run of letters, digits and underscores, or one character of a
// script that is written without spaces.
type word struct {
	from, to int    // its bytes in the text
	hash     uint64 // of the word in lower case
}

// The constants of the FNV-1a hash, which is worked out as the bytes go by. The
// material may be megabytes, and this way no word of it is copied.
const hashStart, hashPrime = 14695981039346656037, 1099511628211

// folded gives the lower case of each ASCII byte that belongs in a word, and 0 for the rest.
var folded = func() (table [utf8.RuneSelf]byte) {
	for c := range rune(len(table)) {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || c == '_' {
			table[c] = byte(unicode.ToLower(c))
		}
	}
	return table
}()

func unspaced(r rune) bool {
	const first = 0x0e00 // Thai
	return r >= first && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)
}

// words yields the words of a text. Korean has spaces, but its endings would hide
// that two words are the same, so it too is taken a syllable at a time.
func words(text string) iter.Seq[word] {
	return func(yield func(word) bool) {
		for at := 0; at < len(text); {
			w := wordAt(text, at)
			if w.to > at && !yield(w) {
				return
			}
			at = max(w.to, at+1) // the rest of a character that is no letter starts no word either
		}
	}
}

// wordAt returns the word that starts at a byte, which is empty if none does.
func wordAt(text string, at int) word {
	w := word{at, at, hashStart}
	for w.to < len(text) {
		if c := text[w.to]; c < utf8.RuneSelf {
			if folded[c] == 0 {
				break
			}
			w.to, w.hash = w.to+1, (w.hash^uint64(folded[c]))*hashPrime
			continue
		}
		r, size := utf8.DecodeRuneInString(text[w.to:])
		alone := unspaced(r)
		if alone && w.to > at || !unicode.IsLetter(r) && !unicode.IsMark(r) {
			break
		}
		w.to, w.hash = w.to+size, (w.hash^uint64(unicode.ToLower(r)))*hashPrime
		if alone {
			break
		}
	}
	return w
}
