package agentlog

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
)

// A Usage is a provider's count of one request and its reply. The zero value means none.
type Usage struct{ Input, Output int }

// Total returns the size of the history just after the reply, or 0.
func (u Usage) Total() int {
	if u.Input <= 0 {
		return 0
	}
	return u.Input + max(0, u.Output)
}

func replies(messages []history.Message, usages []Usage) (counts []history.Count) {
	start := 0
	for i, m := range messages {
		if m.Role != history.Assistant {
			start = i + 1
		} else if u := usages[i]; u.Total() > 0 {
			counts, start = append(counts, history.Count{Start: start, End: i + 1, Input: u.Input, Output: max(0, u.Output)}), i+1
		}
	}
	return counts
}

// Inherit gives h, which has had no reply since it was rewritten, what the counts
// showed of the history that it was before. It reports whether they showed anything.
func Inherit(h *history.History, earlier history.History) bool {
	sizes := earlier.Sizes()
	if !sizes.Counted {
		return false
	}
	places := make(map[int]int, len(earlier.Messages))
	for i, m := range earlier.Messages {
		places[m.Number] = i
	}
	kept := make([]int, len(h.Messages))
	for i, m := range h.Messages {
		if was, ok := places[m.Number]; ok && m.Number != 0 && freeBytes(m) == freeBytes(earlier.Messages[was]) {
			kept[i] = sizes.Kept[was]
		} else if m.Has(history.SealedSummary) {
			kept[i] = m.Parts[0].OpaqueBytes / tokens.SealedBytes
		}
	}
	h.Counts.Earlier = history.Scale{Head: sizes.Head, Ratio: sizes.Ratio, Messages: kept}
	return true
}

// freeBytes returns the length of the text that a checkpoint leaves in m.
func freeBytes(m history.Message) (size int) {
	for _, part := range m.Parts {
		if !part.Bound {
			size += len(part.Text)
		}
	}
	return size
}
