package model

import (
	"bytes"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// Same reports whether two lists of messages say the same.
func Same(a, b []history.Message) bool {
	return slices.EqualFunc(a, b, func(a, b history.Message) bool { return a.Role == b.Role && slices.Equal(a.Parts, b.Parts) })
}

// startsWith reports whether h has the head, the tools and the first count messages of old.
func startsWith(h, old history.History, count int) bool {
	return count <= min(len(h.Messages), len(old.Messages)) && Same(h.Messages[:count], old.Messages[:count]) &&
		Same(h.Head, old.Head) && bytes.Equal(h.Tools, old.Tools)
}

// opensWith reports whether h starts with the checkpoint of transaction id.
func opensWith(h history.History, id uuid.UUID) bool {
	all := parts(h.Messages)
	return len(all) > 0 && all[0].Kind == history.Checkpoint && strings.Contains(all[0].Text, id.String())
}

func parts(messages []history.Message) (all []history.Part) {
	for _, m := range messages {
		all = append(all, m.Parts...)
	}
	return all
}

// Unbound returns the roles and parts of messages, without the parts that are bound.
func Unbound(messages []history.Message) (rest []history.Message) {
	for _, m := range messages {
		if left := slices.DeleteFunc(slices.Clone(m.Parts), func(p history.Part) bool { return p.Bound }); len(left) > 0 {
			rest = append(rest, history.Message{Role: m.Role, Parts: left})
		}
	}
	return rest
}

// Checkpoint returns the message that r puts in the place of its span.
func Checkpoint(r history.Replacement) history.Message {
	return history.Message{Role: history.User, Parts: []history.Part{{Kind: history.Checkpoint, Text: r.Checkpoint}}}
}

func readable(messages []history.Message, visibleOnly bool) string {
	var b strings.Builder
	for _, part := range parts(messages) {
		if !visibleOnly || part.Kind != history.SealedReasoning {
			b.WriteString(part.Text)
		}
	}
	return b.String()
}

// opaque counts the content that is not text.
func opaque(messages []history.Message) marker.Unread {
	count := map[history.Kind]int{}
	for _, part := range parts(messages) {
		count[part.Kind]++
	}
	return marker.Unread{
		Images: count[history.Image], Attachments: count[history.Attachment],
		SealedReasoning: count[history.SealedReasoning], SealedSummaries: count[history.SealedSummary],
	}
}

func itemized(h history.History) bool { return h.Format != nil && h.Format.Name() == "responses" }

func onlyThinks(m history.Message) bool {
	return m.Has(history.Reasoning) && len(m.Parts) == 1 || m.Has(history.SealedReasoning) && len(m.Parts) == 1
}

// paired reports whether a strict provider would take the messages: each reply's
// calls have IDs of their own, and their results come next and nowhere else.
func paired(h history.History) bool {
	var due []string
	for i, m := range h.Messages {
		sameReply := itemized(h) && i > 0 && m.Role == history.Assistant && h.Messages[i-1].Role == history.Assistant
		if len(due) > 0 && !m.Has(history.Result) && !sameReply {
			return false
		}
		for _, part := range m.Parts {
			at := slices.Index(due, part.CallID)
			switch {
			case part.Kind == history.Call && at >= 0, part.Kind == history.Result && at < 0:
				return false
			case part.Kind == history.Call:
				due = append(due, part.CallID)
			case part.Kind == history.Result:
				due = slices.Delete(due, at, at+1)
			}
		}
	}
	return len(due) == 0
}

// awaitedFrom returns the first call of the last reply, if only results follow
// that reply and some are still to come. Otherwise it returns the end.
func awaitedFrom(h history.History) int {
	due, first := map[string]int{}, len(h.Messages)
	at := len(h.Messages) - 1
	for ; at >= 0 && h.Messages[at].Has(history.Result); at-- {
		for _, part := range h.Messages[at].Parts {
			due[part.CallID]--
		}
	}
	waiting := false
	for ; at >= 0 && h.Messages[at].Role == history.Assistant; at-- {
		for _, part := range h.Messages[at].Parts {
			if part.Kind == history.Call {
				due[part.CallID]++
				first, waiting = at, waiting || due[part.CallID] > 0
			}
		}
		if !itemized(h) {
			break
		}
	}
	if !waiting {
		return len(h.Messages)
	}
	return first
}

// answersAcross reports whether a result from the given message on could answer
// a call before it, which has had none.
func answersAcross(h history.History, cut int) bool {
	unanswered := map[string]int{}
	for _, part := range parts(h.Messages[:cut]) {
		if part.Kind == history.Call {
			unanswered[part.CallID]++
		} else if part.Kind == history.Result && unanswered[part.CallID] > 0 {
			unanswered[part.CallID]--
		}
	}
	return slices.ContainsFunc(parts(h.Messages[cut:]), func(p history.Part) bool { return p.Kind == history.Result && unanswered[p.CallID] > 0 })
}

// cuttable reports whether h could surely be cut before a message: no reply goes
// on there, and no result from there on answers an earlier call.
func cuttable(h history.History, at int) bool {
	m := h.Messages[at]
	midReply := itemized(h) && at > 0 && h.Messages[at-1].Role == history.Assistant && m.Role == history.Assistant
	return !midReply && !m.Has(history.Result) && !answersAcross(h, at)
}

// LargestUnit returns the most tokens between two places where h could surely be cut.
func LargestUnit(h history.History) (largest int) {
	var meter history.Meter
	tokens := 0
	for i, m := range h.Messages {
		if cuttable(h, i) {
			tokens = 0
		}
		tokens += meter.Message(m)
		largest = max(largest, tokens)
	}
	return largest
}
