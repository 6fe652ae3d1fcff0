package excerpt

import (
	"strings"
	"unicode/utf8"
)

// Cues are phrases that mark a kind of sentence. They are indexed by their first
// byte, and so found many times faster than by a regular expression.
type Cues struct{ starting [256][]string }

// NewCues returns cues for phrases in lower case.
func NewCues(phrases ...string) *Cues {
	c := new(Cues)
	for _, phrase := range phrases {
		c.starting[phrase[0]] = append(c.starting[phrase[0]], phrase)
	}
	return c
}

// Rules are the phrases with which people lay down a standing instruction.
var Rules = NewCues(
	"never", "always", "must", "only", "avoid", "remember", "forbidden", "important", "rule",
	"do not", "don't", "don’t", "dont", "shouldn't", "make sure", "from now on",
	"should", "ensure", "leave", "keep", "prefer", "stop", "no longer", "not allowed", "off limits", "hands off", "under no",
	"nie", "niemals", "immer", "jamais", "toujours", "nunca", "siempre", "sempre", "никогда", "всегда",
	"不要", "不许", "不能", "禁止", "必须", "永远", "务必", "始终", "絶対", "必ず", "ないで", "절대", "항상",
)

// In reports whether text holds one of the cues, in any case. One in Latin
// letters has to be whole words.
func (c *Cues) In(text string) bool {
	text = strings.ToLower(text)
	for i := range len(text) {
		latin := text[i] < utf8.RuneSelf
		if latin && letterAt(text, i-1) {
			continue
		}
		for _, cue := range c.starting[text[i]] {
			if strings.HasPrefix(text[i:], cue) && (!latin || !letterAt(text, i+len(cue))) {
				return true
			}
		}
	}
	return false
}

func letterAt(text string, i int) bool {
	return 0 <= i && i < len(text) && 'a' <= text[i] && text[i] <= 'z'
}
