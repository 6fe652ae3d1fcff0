package excerpt

import (
	"iter"
	"strings"
)

const minIdentifier, maxIdentifier = 5, 80

// Identifiers yields the words in a text that no dictionary has, as programs and
// their tools spell them: with a capital, an underscore or a digit inside.
func Identifiers(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := 0; start < len(text); start++ {
			end, coined := wordAt(text, start)
			if n := end - start; coined && minIdentifier <= n && n <= maxIdentifier && !isQuantity(text[start:end]) && !yield(text[start:end]) {
				return
			}
			start = end
		}
	}
}

// isQuantity reports whether a word is a number and its unit, such as 107ms, and no hash.
func isQuantity(word string) bool {
	const longestUnit = 3
	unit := strings.TrimLeft(word, "0123456789")
	return len(unit) <= longestUnit && strings.Trim(unit, "0123456789abcdef") != ""
}

// wordAt returns where the run of ASCII letters, digits and underscores at start
// ends, and whether it mixes them as no ordinary word does.
func wordAt(text string, start int) (end int, coined bool) {
	var lower, upper, joined bool
	for end = start; end < len(text); end++ {
		switch c := text[end]; {
		case 'a' <= c && c <= 'z':
			lower = true
		case 'A' <= c && c <= 'Z':
			upper, joined = true, joined || lower
		case c == '_' || '0' <= c && c <= '9':
			joined = true
		default:
			return end, joined && (lower || upper)
		}
	}
	return end, joined && (lower || upper)
}
