// Package excerpt cuts text at places where a reader would.
package excerpt

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// breaks are the places to cut after, best first.
var breaks = []string{"\n", ". ", "。", " "}

// Cut returns the length of a prefix of text of at most n bytes. It ends a line
// if one ends in its last quarter, else a sentence, a word or at least a rune.
func Cut(text string, n int) int {
	if n >= len(text) {
		return len(text)
	}
	from := n - n/4
	for _, sep := range breaks {
		if i := strings.LastIndex(text[from:n], sep); i >= 0 {
			return from + i + len(sep)
		}
	}
	return RuneStart(text, n)
}

// RuneStart moves offset back to the start of the rune that it is in.
func RuneStart(text string, offset int) int {
	for at := offset; at >= 0 && at > offset-utf8.UTFMax; at-- {
		if at >= len(text) || utf8.RuneStart(text[at]) {
			return min(at, len(text))
		}
	}
	return offset
}

// Start returns text, or about n bytes of its start and an ellipsis.
func Start(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.TrimSpace(text[:Cut(text, n)]) + " …"
}

// Line is [Start] on one line, with each run of white space as one space.
func Line(text string, n int) string {
	return Start(strings.Join(strings.Fields(Start(text, 8*n)), " "), n)
}

// Sentences yields the lines of text, divided where a sentence ends.
func Sentences(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(text) {
			for sentence := range strings.SplitAfterSeq(line, ". ") {
				if sentence = strings.TrimSpace(sentence); sentence != "" && !yield(sentence) {
					return
				}
			}
		}
	}
}
