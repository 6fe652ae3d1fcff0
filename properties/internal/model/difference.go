package model

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/history"
)

// A difference shows so many messages of each side, and so many characters of each part.
const shownMessages, shownCharacters = 4, 48

// Difference says where two lists of messages part, or returns "" if they are the [Same].
func Difference(got, want []history.Message) string {
	if Same(got, want) {
		return ""
	}
	start, fromEnd := 0, 0
	for start < min(len(got), len(want)) && Same(got[start:start+1], want[start:start+1]) {
		start++
	}
	for fromEnd < min(len(got), len(want))-start && Same(got[len(got)-fromEnd-1:][:1], want[len(want)-fromEnd-1:][:1]) {
		fromEnd++
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d messages, want %d", len(got), len(want))
	show(&b, "missing", want[:len(want)-fromEnd], start)
	show(&b, "extra", got[:len(got)-fromEnd], start)
	return b.String()
}

func show(b *strings.Builder, label string, messages []history.Message, start int) {
	for i := start; i < len(messages); i++ {
		if i == start+shownMessages {
			fmt.Fprintf(b, "\n\t%-7s and %d more", label, len(messages)-i)
			return
		}
		fmt.Fprintf(b, "\n\t%-7s #%d %s:", label, i, messages[i].Role)
		for _, part := range messages[i].Parts {
			if len(part.Text) > shownCharacters {
				part.Text = fmt.Sprintf("%.*s… (%d bytes)", shownCharacters, part.Text, len(part.Text))
			}
			part.URL = fmt.Sprintf("%.*s", shownCharacters, part.URL)
			shown, _ := json.Marshal(part, jsontext.AllowInvalidUTF8(true), json.OmitZeroStructFields(true)) // it has only plain fields
			fmt.Fprintf(b, " %s", shown)
		}
	}
}
