package mockprovider

import (
	"regexp"
	"strconv"
	"strings"
)

// notesRequest ends our own prompts, and says how long a reply may be.
var notesRequest = regexp.MustCompile(`Use at most (\d+) words\.\s*$`)

// Words returns how many words a prompt allows, or 0 if it does not say.
func Words(prompt string) int {
	const searched = 200
	match := notesRequest.FindStringSubmatch(prompt[max(0, len(prompt)-searched):])
	if match == nil {
		return 0
	}
	words, _ := strconv.Atoi(match[1]) // it is all digits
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
		at := len(text) * (2*i + 1) / (2 * places)
		words := strings.Fields(strings.ToValidUTF8(text[at:min(len(text), at+placeBytes)], ""))
		if len(words) > 2 {
			words = words[1 : len(words)-1] // the two ends may be parts of words
		}
		notes.WriteString("\n- " + strings.Join(words[:min(len(words), wordsQuoted)], " "))
	}
	return notes.String()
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
