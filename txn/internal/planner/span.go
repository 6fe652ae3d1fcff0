package planner

import (
	"slices"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A span is the oldest messages of a history, which the checkpoint replaces.
// The messages after it are the tail, which is kept word for word.
//
// While calls are being made a span only grows, so a summary of a range in it
// stays useful. To ask what another end would mean, make a copy with [span.at].
type span struct {
	*material
	end         int
	visibleOnly bool
}

// extendTo moves the end forward, unless it is already past the given message.
func (s *span) extendTo(end int) { s.end = max(s.end, end) }

// at returns a copy of s with another end.
func (s *span) at(end int) span { return span{s.material, end, s.visibleOnly} }

// whole returns the span as a range.
func (s *span) whole() history.Range { return transcript.Messages(0, s.end) }

// covers reports whether r lies within the span.
func (s *span) covers(r history.Range) bool { return r.To.Compare(s.whole().To) <= 0 }

func (s *span) tokens() int { return s.sent(0, s.end) }

// freshTokens returns the tokens of the span that are not an earlier checkpoint.
func (s *span) freshTokens() int {
	if _, compacted := s.history.Checkpoint(); compacted && s.end > 0 {
		return s.sent(1, s.end)
	}
	return s.tokens()
}

// reducedBy returns the tokens of the span, with all but an earlier checkpoint
// divided by a factor. That has been reduced already. To divide it again would make
// the record dwindle when compactions are frequent.
func (s *span) reducedBy(factor int) int {
	return s.tokens() - s.freshTokens() + s.freshTokens()/factor
}

func (s *span) digest() history.Digest { return s.history.DigestOf(s.digests[:s.end]) }

// gather returns all that a checkpoint of the span could pin.
func (s *span) gather() *checkpoint.Stock { return s.gatherer()() }

// gatherer returns a function that does the work of gather once, on any goroutine.
func (s *span) gatherer() func() *checkpoint.Stock {
	if s.pins[s.end] == nil {
		messages := s.history.Messages[:s.end]
		s.pins[s.end] = sync.OnceValue(func() *checkpoint.Stock {
			return checkpoint.Gather(s.story.Retell(messages, true), s.history.Dir).Weigh(s.measured.Meter)
		})
	}
	return s.pins[s.end]
}

// mustReplay reports whether the span holds sealed content that the summariser
// can read and that no consent lets us leave out. Such content can only be sent
// inside its original items, and those need the history's head and tools too.
func (s *span) mustReplay() bool {
	return 0 <= s.firstSealed && s.firstSealed < s.end && !s.visibleOnly && s.native
}

// checkReasoning refuses to use consent on reasoning that we do not understand,
// since we could not tell the user what leaving it out loses.
func (s *span) checkReasoning() error {
	for i, m := range s.history.Messages[:s.end] {
		if s.visibleOnly && slices.ContainsFunc(m.Parts, func(part history.Part) bool { return part.Unfinished }) {
			return diag.New(diag.ReasoningUnknown, "in message %d", i)
		}
	}
	return nil
}

// A Span describes what is replaced, in the target model's tokens.
type Span struct {
	Messages, Tokens         int
	HeadTokens               int
	TailMessages, TailTokens int
	BoundParts               int // in the tail
}

// Total returns the tokens of the whole history.
func (s Span) Total() int { return s.HeadTokens + s.Tokens + s.TailTokens }

func (s *span) describe(ratio tokens.Ratio) Span {
	state := s.gauge.ratio.Theirs(s.restated(s.end)) // it stays, and so counts with the head
	g := s.gauge
	if g.counted {
		ratio = 1 // they are the target's already
	}
	d := Span{
		Messages:     s.end,
		Tokens:       ratio.Theirs(max(0, g.messages-g.kept[s.end]-state)),
		HeadTokens:   ratio.Theirs(g.head + state),
		TailMessages: s.count() - s.end,
		TailTokens:   ratio.Theirs(g.kept[s.end]),
	}
	for _, m := range s.history.Messages[s.end:] {
		for _, part := range m.Parts {
			if part.Bound {
				d.BoundParts++
			}
		}
	}
	return d
}
