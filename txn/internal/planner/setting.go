package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/txn/internal/transcript"
)

const (
	// A setting has up to settingQuotes quotations, of up to maxQuoteBytes each.
	settingQuotes, maxQuoteBytes = 4, 600
	// settingLabels is what their labels weigh together, in tokens.
	settingLabels = 48
)

// A dialogue is what the user and the assistant said, by message.
//
// Segments cannot see each other. One that starts with "ok, do that", or in the
// middle of a task, could not tell what the work is for. So each is shown its
// setting: a few quotations from the dialogue before it.
type dialogue struct{ user, assistant []utterance }

type utterance struct {
	message int
	text    string
}

func findDialogue(messages []history.Message) (d dialogue) {
	for i, m := range messages {
		for _, part := range m.Parts {
			switch words := checkpoint.Said(m, part); {
			case words.Text != "":
				d.user = append(d.user, utterance{i, words.Text})
			case part.Kind == history.Text && m.Role == history.Assistant:
				d.assistant = append(d.assistant, utterance{i, part.Text})
			case part.Kind == history.Checkpoint:
				for _, pinned := range checkpoint.Parse(part.Text).Words {
					d.user = append(d.user, utterance{i, pinned.Text})
				}
			}
		}
	}
	return d
}

// lastBefore returns the last utterance before a message, or one with no text.
func lastBefore(all []utterance, message int) utterance {
	i, _ := slices.BinarySearchFunc(all, message, func(u utterance, message int) int { return cmp.Compare(u.message, message) })
	if i == 0 {
		return utterance{}
	}
	return all[i-1]
}

// setting returns the section of a transcript that tells a segment which starts at
// the given position what came before it, in quotations of so many bytes.
func (d dialogue) setting(at history.Position, bytes int) string {
	request := lastBefore(d.user, at.Message)
	if request.text == "" {
		return ""
	}
	var b strings.Builder
	var quoted []utterance
	quote := func(label string, u utterance) {
		if u.text != "" && !slices.Contains(quoted, u) {
			quoted = append(quoted, u)
			b.WriteString("[[before this part: " + label + "]]\n" + transcript.Escape(excerpt.Middle(u.text, bytes, excerpt.Mark(0))) + "\n")
		}
	}
	quote("the user's first request", d.user[0])
	quote("the assistant", lastBefore(d.assistant, request.message)) // which the next may only accept
	quote("the user's latest request", request)
	quote("the assistant", lastBefore(d.assistant, at.Message))
	return b.String()
}
