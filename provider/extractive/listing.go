package extractive

import (
	"strings"
	"unicode"

	"github.com/compactx/compactx/internal/excerpt"
)

// A listing is a long output whose lines are nearly all alike, such as a log or the rows
// of a table. Its hundredth line tells nothing new, so it gets no more room when there is more.
const (
	leastListing = 60 // lines
	listingBytes = 700
	// So many lines are compared, of which one may differ.
	linesCompared = 12
)

// withoutListing returns a command's output, or what is worth quoting of it if it is a
// listing: the lines that are unlike the rest, and its two ends.
func withoutListing(output string, number int) string {
	if strings.Count(output, "\n") < leastListing {
		return output
	}
	lines, shapes := strings.Split(output, "\n"), map[string]int{}
	for i := range linesCompared {
		shapes[shapeOf(lines[len(lines)*(2*i+1)/(2*linesCompared)])]++
	}
	for usual, count := range shapes {
		if count >= linesCompared-1 {
			return excerpt.Lines(output, listingBytes, excerpt.Mark(number), func(lines []string, i int) int {
				const unusual = 3
				if shapeOf(lines[i]) != usual {
					return rankOutput(lines, i) + unusual
				}
				return rankOutput(lines, i)
			})
		}
	}
	return output
}

// shapeOf returns a line's punctuation, with an "a" for each word or number.
func shapeOf(line string) string {
	var shape []rune
	inWord := false
	for _, r := range line {
		wordy := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_'
		if wordy && !inWord {
			shape = append(shape, 'a')
		} else if !wordy && r != ' ' {
			shape = append(shape, r)
		}
		inWord = wordy
	}
	return string(shape)
}
