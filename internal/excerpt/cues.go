package excerpt

import (
	"strings"
	"unicode/utf8"
)

// Cues are lower-case phrases that mark a kind of sentence. A list is searched
// many times faster than the regular expression of its alternatives.
type Cues []string

// Rules are the phrases with which people lay down a standing instruction.
var Rules = Cues{
	"never", "always", "must", "only", "avoid", "remember", "forbidden", "important", "rule",
	"do not", "don't", "don’t", "dont", "shouldn't", "make sure", "from now on",
	"should", "ensure", "leave", "keep", "prefer", "stop", "no longer", "not allowed", "off limits", "hands off", "under no",
	"nie", "niemals", "immer", "jamais", "toujours", "nunca", "siempre", "sempre", "никогда", "всегда",
	"不要", "不许", "不能", "禁止", "必须", "永远", "务必", "始终", "絶対", "必ず", "ないで", "절대", "항상",
}

// In reports whether text holds one of the cues, in any case, as whole words.
func (c Cues) In(text string) bool {
	text = strings.ToLower(text)
	for _, cue := range c {
		for from := 0; ; {
			i := strings.Index(text[from:], cue)
			if i < 0 {
				break
			}
			i += from
			from = i + len(cue)
			if cue[0] >= utf8.RuneSelf || !letterAt(text, i-1) && !letterAt(text, from) {
				return true
			}
		}
	}
	return false
}

func letterAt(text string, i int) bool {
	return 0 <= i && i < len(text) && 'a' <= text[i] && text[i] <= 'z'
}
