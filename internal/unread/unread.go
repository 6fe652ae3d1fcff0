// Package unread finds what a model has yet to read, which is kept out of a summary
// where it can be. A summary of a question is no question, and one of a tool's result
// may lack the very thing that the model asked for.
package unread

import (
	"slices"

	"github.com/compactx/compactx/history"
)

// Held returns the last messages of h that a compaction must keep: all that are
// unread if they fit, or else those from the question on, or else none.
func Held(h history.History, fits func([]history.Message) bool) []history.Message {
	for _, start := range []int{Start(h), Question(h)} {
		if last := h.Messages[start:]; fits(last) {
			return last
		}
	}
	return nil
}

// Start returns where the units start that hold what came after the model's
// last reply. A checkpoint is not among them, as it stands for what was read.
func Start(h history.History) int {
	first := len(h.Messages)
	for first > 0 && h.Messages[first-1].Role != history.Assistant && !h.Messages[first-1].Has(history.Checkpoint) {
		first--
	}
	return unitStart(h, first)
}

// Question returns where the units start that hold the last unread message in
// which the model is asked something. It is the history's end if there is none.
func Question(h history.History) int {
	first := Start(h)
	for i, m := range slices.Backward(h.Messages[first:]) {
		if m.Role == history.User && (m.Has(history.Text) || m.Has(history.Delegated)) && !m.Has(history.Result) {
			return unitStart(h, first+i)
		}
	}
	return len(h.Messages)
}

func unitStart(h history.History, message int) int {
	for _, unit := range slices.Backward(h.Units()) {
		if unit.End <= message {
			return unit.End
		}
	}
	return 0
}
