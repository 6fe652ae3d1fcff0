package mockprovider

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/history"
)

// wordLimit is near the end of our own prompts, and says how long a reply may be.
var wordLimit = regexp.MustCompile(`Use at most (\d+) words`)

// Words returns how many words a prompt allows, or 0 if it does not say.
func Words(prompt string) int {
	const searched = 16 << 10 // an agent's instruction may follow it
	matches := wordLimit.FindAllStringSubmatch(prompt[max(0, len(prompt)-searched):], -1)
	if matches == nil {
		return 0
	}
	words, _ := strconv.Atoi(matches[len(matches)-1][1]) // it is all digits
	return words
}

// Notes stands in for a model that has read text. It quotes a few words from each
// of so many places, spread evenly through the text. It understands nothing, but
// like a real summary it could only have been written by reading all of it.
func Notes(text string, places int) string {
	const placeBytes, wordsQuoted = 96, 8
	var notes strings.Builder
	notes.WriteString("Notes on the work:")
	for i := range places {
		at := max(0, len(text)-placeBytes) * i / max(1, places-1)
		words := strings.Fields(strings.ToValidUTF8(text[at:min(len(text), at+placeBytes)], ""))
		if len(words) > 2 && at > 0 {
			words = words[1:] // it may be a part of a word
		}
		notes.WriteString("\n- " + strings.Join(words[:min(len(words), wordsQuoted)], " "))
	}
	return notes.String()
}

// Gist stands in for a model that is given a request of the engine's.
func Gist(summaries []string, messages []history.Message) string {
	texts := slices.Clone(summaries)
	for _, m := range messages {
		for _, part := range m.Parts {
			texts = append(texts, part.Text)
		}
	}
	return Notes(strings.Join(texts, "\n"), placesQuoted)
}

// OwnPart returns the text of a request without the quotations that tell a segment
// what came before it. What is left is what the segment is there to read.
func OwnPart(text string) string {
	var own strings.Builder
	quoting := false
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "[[") {
			quoting = strings.HasPrefix(line, "[[before this part")
		}
		if !quoting {
			own.WriteString(line)
		}
	}
	return own.String()
}

// Record returns what a request of ours asks to have summarised, without our own
// words around it. Any other request is returned whole.
func Record(text string) string {
	if _, record, found := strings.Cut(text, "\n<record-"); found {
		_, text, _ = strings.Cut(record, "\n")
		text, _, _ = strings.Cut(text, "</record-")
		return OwnPart(text)
	}
	text, _, _ = strings.Cut(text, "The record ends here.")
	return text
}
