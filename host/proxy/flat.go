package proxy

import (
	"strings"
	"unicode/utf8"

	"github.com/compactx/compactx/history"
)

// A frame is what pi puts around a history that it has flattened into one text. Its
// instruction follows.
type frame struct {
	open, close string
	// Text inside the frame has defused in place of closer, so that it cannot end it.
	closer, defused string
}

var (
	tagFrame = frame{"<conversation>\n", "\n</conversation>", "</conversation", "&lt;/conversation"}
	// headingFrame is for the start of a turn that the cut has split, from pi 1.11 on.
	headingFrame = frame{"# Conversation\n", "\n\n# Instructions\n", "# Instructions", "Instructions"}
)

// unframe takes a message's text apart. The frame is nil if it is not a flattened history.
func unframe(text string, from agent) (_ *frame, flat, instruction string) {
	f := &tagFrame
	if from == pi && strings.HasPrefix(text, headingFrame.open) { // anybody else's may start so by chance
		f = &headingFrame
	}
	flat, opens := strings.CutPrefix(text, f.open)
	end := strings.LastIndex(flat, f.close)
	if !opens || end < 0 {
		return nil, "", ""
	}
	return f, flat[:end], flat[end+len(f.close):]
}

func (f *frame) around(text string) string {
	return f.open + strings.ReplaceAll(text, f.closer, f.defused) + f.close
}

// previousSummary returns the summary that pi puts in its instruction, if there is one, as a
// message. A summariser that works by rule reads no instruction, and would lose it there.
func previousSummary(instruction string) []history.Message {
	const opening, closing = "<previous-summary>", "</previous-summary>"
	summary, opens := strings.CutPrefix(strings.TrimSpace(instruction), opening)
	end := strings.LastIndex(summary, closing)
	if !opens || end < 0 {
		return nil
	}
	return []history.Message{{Role: history.User, Parts: []history.Part{{Kind: history.Summary, Text: summary[:end]}}}}
}

// The labels that start the entries of a flattened history, each after a blank line.
const (
	userLabel      = "[User]: "
	assistantLabel = "[Assistant]: "
	resultLabel    = "[Tool result]: "
	// shellOpening starts what pi says, as the user, of a command that they ran.
	shellOpening = "Ran `"
	// resultRunes is how much pi keeps of a tool's result.
	resultRunes = 2000
)

var labels = []string{userLabel, assistantLabel, resultLabel, "[Assistant thinking]: ", "[Assistant tool calls]: "}

// unflatten finds the messages in a flattened history, so that the user's words can be pinned.
//
// pi escapes nothing, so a tool's result may hold what looks like the user's label.
// But it cuts every result short, so only a label within that reach of one is in doubt.
func unflatten(flat string) (messages []history.Message, _ error) {
	sinceResult := resultRunes + 1
	for flat != "" {
		if len(messages) == maxMessages {
			return nil, tooMany(maxMessages, "messages")
		}
		var entry string
		entry, flat = cutEntry(flat)
		messages = append(messages, readEntry(entry, sinceResult <= resultRunes))
		if strings.HasPrefix(entry, resultLabel) {
			sinceResult = -len(resultLabel)
		}
		sinceResult += utf8.RuneCountInString(entry) + len("\n\n")
	}
	return messages, nil
}

// cutEntry divides flat before its next label.
func cutEntry(flat string) (entry, rest string) {
	for end := 0; ; end++ {
		next := strings.Index(flat[end:], "\n\n[")
		if next < 0 {
			return flat, ""
		}
		end += next
		for _, label := range labels {
			if rest := flat[end+len("\n\n"):]; strings.HasPrefix(rest, label) {
				return flat[:end], rest
			}
		}
	}
}

func readEntry(entry string, doubtful bool) history.Message {
	if said, ok := strings.CutPrefix(entry, assistantLabel); ok {
		return history.Say(history.Assistant, said)
	}
	typed, ok := strings.CutPrefix(entry, userLabel)
	if !ok || strings.HasPrefix(typed, shellOpening) {
		return history.Message{Role: history.User, Parts: []history.Part{{Kind: history.Context, Text: entry}}}
	}
	parts := history.UserParts(typed)
	for i := range parts {
		parts[i].Doubtful = doubtful
		if parts[i].Kind == history.Checkpoint { // its pins would be carried as they are
			parts[i].Kind = history.Context
		}
	}
	return history.Message{Role: history.User, Parts: parts}
}
