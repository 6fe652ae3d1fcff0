package msgjson

import (
	"bytes"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// Mentioning parses m if one of the words is in its JSON, and m is one that could
// carry state: neither the person's nor a tool's. Otherwise the value is missing.
func Mentioning(m history.Message, words ...string) jsontree.Value {
	if m.Role == history.System || m.Role == history.Assistant {
		for _, word := range words {
			if bytes.Contains(m.Raw, []byte(word)) {
				v, _ := jsontree.Parse(m.Raw) // it has been decoded
				return v
			}
		}
	}
	return jsontree.Value{}
}

// Spacer returns a reply to put between two messages that a provider does not
// allow to be neighbours.
func Spacer(f history.Format) history.Message {
	m := history.Say(history.Assistant, "Noted.")
	m.Raw = f.EncodeText(history.Assistant, m.Parts[0].Text)
	return m
}

// BeforeUser reports whether the person speaks next after the replaced messages,
// whether in those that are kept or in one that is yet to come.
func BeforeUser(replaced, kept []history.Message) bool {
	for _, m := range kept {
		if m.Role != history.System {
			return m.Role == history.User
		}
	}
	return replaced[len(replaced)-1].Role == history.Assistant
}
