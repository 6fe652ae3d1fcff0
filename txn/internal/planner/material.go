package planner

import (
	"cmp"
	"slices"
	"sync"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/story"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/txn/internal/spec"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A material is a history with all that planning needs to know of it, worked
// out once.
type material struct {
	history  history.History // with its messages numbered
	story    story.Story
	measured *transcript.Measured
	units    []history.Unit
	digests  []history.Digest // of each message
	media    []int            // media[i] is the bytes of images and attachments in Messages[:i]
	head     guard.Size       // with the tools
	ignored  int              // the first messages, which the provider's own summary has superseded
	state    int              // the most tokens that are restated after a checkpoint
	gauge    gauge
	refused  int // no message before this one can be kept, as the provider may be refusing it

	// native means that the history is in the summariser's own format, so its
	// messages can be sent as they are.
	native bool
	// firstSealed is the first message with sealed content, which is content that
	// only the provider who encrypted it can read. It is -1 if there is none.
	firstSealed int

	meter tokens.Meter                     // for text that is not in the history
	pins  map[int]func() *checkpoint.Stock // by the end of the span that they were gathered from
}

func measure(h history.History, told story.Story, route spec.Route) *material {
	h.Messages = told.Visible
	// These call the host's Format. That must happen on the caller's goroutine,
	// as only there can a panic be turned into an error.
	m := &material{history: h, story: told, pins: map[int]func() *checkpoint.Stock{}, units: h.Units(), native: h.Format != nil && h.Format.Name() == route.Format}
	var hiding int
	m.ignored, hiding = h.Superseded()
	m.history.KeepFrom, m.state = max(h.KeepFrom, hiding), m.restated(m.count())

	var hashing sync.WaitGroup
	hashing.Go(func() {
		m.digests, m.media = history.Digests(h.Messages), sumMedia(h.Messages)
		m.firstSealed = slices.IndexFunc(h.Messages, isSealed)
	})
	m.measured = transcript.Measure(h.Messages, route.Promptless)
	hashing.Wait()

	m.head = guard.Size{Tokens: new(history.Meter).Head(h), Bytes: len(h.Tools)}
	for _, message := range h.Head {
		m.head.Bytes += len(message.Raw)
	}
	m.gauge, m.refused = newGauge(h, m.head.Tokens, m.measured), refusedEnd(h)
	return m
}

func sumMedia(messages []history.Message) []int {
	sums := make([]int, len(messages)+1)
	for i, m := range messages {
		sums[i+1] = sums[i]
		for _, part := range m.Parts {
			if part.Kind == history.Image || part.Kind == history.Attachment {
				sums[i+1] += len(part.URL) + part.OpaqueBytes
			}
		}
	}
	return sums
}

func isSealed(m history.Message) bool {
	return m.Has(history.SealedReasoning) || m.Has(history.SealedSummary)
}

func hasMedia(m history.Message) bool { return m.Has(history.Image) || m.Has(history.Attachment) }

// count returns the number of messages.
func (m *material) count() int { return len(m.history.Messages) }

// tokensFrom returns the tokens of the messages from the given one on.
func (m *material) tokensFrom(message int) int { return m.sent(message, m.count()) }

// sent returns the tokens that the target reads of the messages from one index up to another.
func (m *material) sent(from, to int) int {
	return m.measured.Tokens(max(from, m.ignored), max(to, m.ignored))
}

// restated returns the tokens that stay, beside the checkpoint, of so many replaced messages.
func (m *material) restated(count int) int {
	return history.History{Messages: m.history.Restated(count)}.Tokens()
}

// mediaFrom returns the bytes of images and attachments from the given message on.
func (m *material) mediaFrom(message int) int { return m.media[m.count()] - m.media[message] }

// unitAt returns the index of the unit that holds a message.
func (m *material) unitAt(message int) int {
	i, _ := slices.BinarySearchFunc(m.units, message, func(u history.Unit, message int) int { return cmp.Compare(u.End-1, message) })
	return i
}

// between reports whether a position lies between two units.
func (m *material) between(at history.Position) bool {
	i := m.unitAt(at.Message)
	return at == history.Position{Message: at.Message} && (i == len(m.units) || m.units[i].Start == at.Message)
}

// unitEnd returns the end of the unit at a position, or of r if that comes first.
func (m *material) unitEnd(at history.Position, r history.Range) history.Position {
	end := history.Position{Message: m.units[m.unitAt(at.Message)].End}
	if r.To.Compare(end) < 0 {
		return r.To
	}
	return end
}

// replaySize returns what the original items of Messages[from:to] weigh.
func (m *material) replaySize(from, to int) guard.Size {
	size := guard.Size{Tokens: m.measured.Tokens(from, to)}
	for _, message := range m.history.Messages[from:to] {
		size.Bytes += len(message.Raw) + 1
		for _, part := range message.Parts {
			if part.Kind == history.SealedReasoning || part.Kind == history.SealedSummary {
				size.Tokens += part.OpaqueBytes / tokens.SealedBytes
			}
		}
	}
	return size
}

// textSize returns what a text that is not in the history weighs in a request.
func (m *material) textSize(text string) guard.Size { return sizeBy(&m.meter, text) }

// quoteSize is textSize for quotations from the history, whose meter has little left to learn.
func (m *material) quoteSize(text string) guard.Size { return sizeBy(new(m.measured.Meter), text) }

func sizeBy(meter *tokens.Meter, text string) guard.Size {
	count, bytes := meter.Profile(text).Between(0, len(text))
	return guard.Size{Tokens: count, Bytes: bytes}
}
