// Package story tells a conversation as it happened, whatever has been compacted
// since.
//
// A checkpoint that is made from an earlier one loses a little each time. Where
// the source still has the messages that were replaced, as an agent's log does,
// this package puts them back in place of their summary, so that the tenth
// checkpoint is as good as the first. It also gives every message the number by
// which a checkpoint cites it and recall finds it.
package story

import (
	"cmp"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/excerpt"
)

const (
	// maxBytes bounds the text that is held of the replaced messages. A longer
	// story is told from its last checkpoint instead.
	maxBytes = 64 << 20
	// resultBytes is how much is held of each end of a long result. A record seldom
	// has room to quote more of an old one.
	resultBytes = 8 << 10
)

// A Numberer numbers the messages of one conversation, which it is given in order.
type Numberer struct{ last int }

// Number returns the number of the next message. A checkpoint has none, and the
// count goes on from the last message that it stands for.
func (n *Numberer) Number(m history.Message) int {
	switch text, ok := checkpointIn(m); {
	case m.Number > 0:
		n.last = m.Number
	case ok:
		_, last := checkpoint.Covers(text)
		n.last = max(n.last, last)
		return 0
	default:
		n.last++
	}
	return n.last
}

func checkpointIn(m history.Message) (text string, ok bool) {
	if len(m.Parts) == 0 || m.Parts[0].Kind != history.Checkpoint {
		return "", false
	}
	return m.Parts[0].Text, true
}

// A Story is a history's messages, numbered, and those that they replaced.
type Story struct {
	Visible []history.Message

	replaced []history.Message // in order; nil unless they can stand in for their summary
}

// Replaced visits the messages that compactions took out of a history, oldest first.
type Replaced func(visit func(history.Message)) error

// Read tells the story of messages. replaced is nil if the source keeps nothing.
// If it fails, the story starts at the checkpoint, which is all that is left.
func Read(messages []history.Message, replaced Replaced) Story {
	s := Story{Visible: slices.Clone(messages)}
	numbered := slices.ContainsFunc(messages, func(m history.Message) bool { return m.Number > 0 })
	var numbers Numberer
	compacted := slices.ContainsFunc(messages, isSummary)
	if replaced != nil && (compacted || !numbered) {
		all := gathering{from: firstCovered(messages)}
		if replaced(all.visit) == nil {
			numbers = all.numbers
			if compacted && all.bytes <= maxBytes {
				s.replaced = all.messages
			}
		}
	}
	if !numbered {
		for i, m := range s.Visible {
			s.Visible[i].Number = numbers.Number(m)
		}
	}
	return s
}

// firstCovered returns the first message that the history's checkpoint stands
// for, or 0 if it does not say. An archive may have older ones, from before the
// history was cleared, and those must not come back.
func firstCovered(messages []history.Message) (first int) {
	if len(messages) > 0 {
		if text, ok := checkpointIn(messages[0]); ok {
			first, _ = checkpoint.Covers(text)
		}
	}
	return first
}

// isSummary reports whether m stands for other messages, and has no number of its own.
func isSummary(m history.Message) bool {
	return m.Number == 0 && (m.Has(history.Checkpoint) || m.Has(history.Summary))
}

// A gathering holds what a record can use of the replaced messages.
type gathering struct {
	from     int
	numbers  Numberer
	messages []history.Message
	bytes    int
}

func (g *gathering) visit(m history.Message) {
	m.Number = g.numbers.Number(m)
	// A checkpoint that comes first stands in for originals that were purged. A
	// later one only repeats what has been visited.
	standsIn := m.Number == 0 && len(g.messages) == 0 && g.numbers.last >= g.from
	if !standsIn && m.Number < max(1, g.from) || g.bytes > maxBytes {
		return
	}
	held := history.Message{Role: m.Role, Number: m.Number}
	for _, part := range m.Parts {
		switch {
		case part.Kind == history.Reasoning, part.Kind == history.SealedReasoning, part.Kind == history.Image:
			continue
		case part.Kind == history.Result && len(part.Text) > 4*resultBytes:
			part.Text = excerpt.Trim(part.Text, resultBytes)
		}
		held.Parts, g.bytes = append(held.Parts, part), g.bytes+len(part.Text)
	}
	g.messages = append(g.messages, held)
}

// Retold reports whether there are originals to put back.
func (s Story) Retold() bool { return len(s.replaced) > 0 }

// Retell returns some of the visible messages as they happened: without the
// summaries, and with what those stand for if opening says that these are the
// first of the history. It returns messages itself if nothing was kept.
func (s Story) Retell(messages []history.Message, opening bool) []history.Message {
	if !s.Retold() {
		return messages
	}
	told := slices.DeleteFunc(slices.Clone(messages), isSummary)
	if !opening {
		return told
	}
	// Some agents keep a few old messages beside their summary, or a shortened
	// copy of one. So the two lists interleave, and the original wins.
	original := map[int]bool{}
	for _, m := range s.replaced {
		original[m.Number] = true
	}
	told = slices.DeleteFunc(told, func(m history.Message) bool { return m.Number > 0 && original[m.Number] })
	merged, rest := make([]history.Message, 0, len(s.replaced)+len(told)), s.replaced
	for _, m := range told {
		for len(rest) > 0 && rest[0].Number < cmp.Or(m.Number, 1) {
			merged, rest = append(merged, rest[0]), rest[1:]
		}
		merged = append(merged, m)
	}
	kept := s.firstAfter(messages)
	return append(merged, slices.DeleteFunc(slices.Clone(rest), func(m history.Message) bool { return kept > 0 && m.Number >= kept })...)
}

// firstAfter returns the number of the visible message that follows the given
// first ones, or 0 if there is none or a summary is still to come. An original
// from there on is that of a message which was only shortened.
func (s Story) firstAfter(opening []history.Message) int {
	rest := s.Visible[min(len(opening), len(s.Visible)):]
	next := slices.IndexFunc(rest, func(m history.Message) bool { return m.Number > 0 })
	if next < 0 || slices.ContainsFunc(rest, isSummary) {
		return 0
	}
	return rest[next].Number
}
