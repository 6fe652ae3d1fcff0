package host

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/unread"
)

// leastCheckpoint is the least room, in tokens, that unread messages must leave
// for the rest of the history.
const leastCheckpoint = 900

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

// held returns the last messages of h that a compaction must keep, given their room.
func held(h history.History, room guard.Size) []history.Message {
	return unread.Held(h, func(last []history.Message) bool { return weigh(new(history.Meter), last).Within(room) })
}

// crowded reports whether so much is unread that it decides how small the history can get.
func (v view) crowded() bool {
	return weigh(new(history.Meter), v.Messages[unread.Start(v.History):]).Tokens > v.retained()
}

// bestAsItIs reports whether v fits its window, and could be compacted only at
// the cost of something unread.
func (v view) bestAsItIs() bool {
	return v.size.Tokens <= v.room.Tokens && len(held(v.History, v.unreadRoom(pressure))) < len(v.Messages)-unread.Start(v.History)
}

// checkQuestion refuses a history that could be made to fit only by summarising its question.
func (v view) checkQuestion(why cause) error {
	asked, room := v.Messages[unread.Question(v.History):], v.unreadRoom(why)
	if len(held(v.History, room)) >= len(asked) || !v.head.Within(v.trigger()) { // then it is the head that is at fault
		return nil
	}
	size := weigh(new(history.Meter), asked)
	if size.Tokens <= room.Tokens {
		return diag.New(diag.QuestionTooLarge, "it takes %d bytes of a request that was refused at %d", size.Bytes, v.size.Bytes)
	}
	return diag.New(diag.QuestionTooLarge, "it takes about %d tokens, and there is room for %d", size.Tokens, room.Tokens)
}
