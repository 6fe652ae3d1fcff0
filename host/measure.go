package host

import (
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
)

// A mark recognises a run of messages without holding them.
type mark struct {
	count  int
	digest history.Digest
}

func markOf(messages []history.Message) mark {
	return mark{len(messages), history.History{Messages: messages}.Digest(len(messages))}
}

// starts reports whether messages start with those that were marked.
func (m mark) starts(messages []history.Message) bool {
	return m.count == 0 || m.count <= len(messages) && markOf(messages[:m.count]) == m
}

// A gauge measures a history again and again. Hashing is far quicker than
// counting, so it counts only what it does not recognise.
type gauge struct {
	head     history.Digest
	headSize guard.Size

	seen  mark
	meter history.Meter
	size  guard.Size // of the messages seen
}

func (g *gauge) measure(h history.History) (head, total guard.Size) {
	if digest := h.Digest(0); digest != g.head {
		var meter history.Meter
		g.head, g.headSize = digest, weigh(&meter, h.Head).Plus(guard.Size{Tokens: meter.Text(string(h.Tools)), Bytes: len(h.Tools)})
	}
	ignored, _ := h.Superseded()
	h.Messages = h.Messages[ignored:]
	if !g.seen.starts(h.Messages) {
		*g = gauge{head: g.head, headSize: g.headSize}
	}
	if fresh := h.Messages[g.seen.count:]; len(fresh) > 0 {
		g.size, g.seen = g.size.Plus(weigh(&g.meter, fresh)), markOf(h.Messages)
	}
	return g.headSize, g.headSize.Plus(g.size)
}

func weigh(meter *history.Meter, messages []history.Message) (size guard.Size) {
	for _, m := range messages {
		size = size.Plus(guard.Size{Tokens: meter.Message(m), Bytes: bytesOf(m)})
	}
	return size
}

// bytesOf returns about what m adds to a request's body.
func bytesOf(m history.Message) int {
	if m.Raw != nil {
		return len(m.Raw)
	}
	total := 0
	for _, part := range m.Parts {
		total += len(part.Text) + len(part.URL) + part.OpaqueBytes
	}
	return total
}

// tailTokens returns a tail that is enough to keep messages. It allows for the
// engine's estimate of them being a little higher.
func tailTokens(messages []history.Message) int {
	tokens := weigh(new(history.Meter), messages).Tokens
	return tokens + tokens/8 + len(messages)*history.MessageTokens
}
