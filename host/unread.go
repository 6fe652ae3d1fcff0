package host

import (
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
)

// This file keeps what the model has yet to read out of the summary. A summary
// of a question is no question, and one of a tool's result may lack the very
// thing that the model asked for.

// leastCheckpoint is the least room, in tokens, that unread messages must leave
// for the rest of the history.
const leastCheckpoint = 900

// unread returns where the units start that hold what came after the model's
// last reply. A checkpoint is not among them, as it stands for what was read.
func unread(h history.History) int {
	first := len(h.Messages)
	for first > 0 && h.Messages[first-1].Role != history.Assistant && !h.Messages[first-1].Has(history.Checkpoint) {
		first--
	}
	return unitStart(h, first)
}

// question returns where the units start that hold the last unread message in
// which the model is asked something. It is the history's end if there is none.
func question(h history.History) int {
	first := unread(h)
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

// unreadRoom returns the most that unread messages may take, and still leave
// room for a checkpoint and a reply. After a refusal it is less, because the
// next request has to be clearly smaller than the one refused.
func (v view) unreadRoom(why cause) guard.Size {
	free, spare, bytes := v.room.Tokens-v.head.Tokens, stepShare, guard.Unlimited
	if why == overflow {
		spare = 1 - defaultThreshold
		if v.size.Bytes > v.room.Bytes {
			bytes = int(defaultThreshold * float64(v.size.Bytes-v.head.Bytes))
		}
	}
	return guard.Size{Tokens: free - min(free/2, max(leastCheckpoint, int(spare*float64(free)))), Bytes: bytes}
}

// held returns the last messages of h that a compaction must keep: all that
// are unread if there is room, or else those from the question on, or else none.
func held(h history.History, room guard.Size) []history.Message {
	for _, start := range []int{unread(h), question(h)} {
		if last := h.Messages[start:]; weigh(new(history.Meter), last).Within(room) {
			return last
		}
	}
	return nil
}

// crowded reports whether so much is unread that it decides how small the history can get.
func (v view) crowded() bool {
	return weigh(new(history.Meter), v.Messages[unread(v.History):]).Tokens > v.retained()
}

// bestAsItIs reports whether v fits its window, and could be compacted only at
// the cost of something unread.
func (v view) bestAsItIs() bool {
	return v.size.Tokens <= v.room.Tokens && len(held(v.History, v.unreadRoom(pressure))) < len(v.Messages)-unread(v.History)
}

// checkQuestion refuses a history that could be made to fit only by summarising its question.
func (v view) checkQuestion(why cause) error {
	asked, room := v.Messages[question(v.History):], v.unreadRoom(why)
	if len(held(v.History, room)) >= len(asked) || !v.head.Within(v.trigger()) { // then it is the head that is at fault
		return nil
	}
	size := weigh(new(history.Meter), asked)
	if size.Tokens <= room.Tokens {
		return diag.New(diag.QuestionTooLarge, "it takes %d bytes of a request that was refused at %d", size.Bytes, v.size.Bytes)
	}
	return diag.New(diag.QuestionTooLarge, "it takes about %d tokens, and there is room for %d", size.Tokens, room.Tokens)
}
