package planner

import (
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
)

// This file makes a compaction worth its while: one that a person asks for frees
// half of the messages' tokens, and any cures a history that is refused.

const (
	// halfShare of the messages is what may be left, with a margin for estimates.
	halfShare = 0.47
	// The tail has these shares of the messages: the less if an earlier checkpoint needs the room.
	askedKeepShare, leastKeepShare = 0.2, 0.1
	// maxAskedKeep is the default tail of a window of 200,000. A larger window is
	// no reason to keep more.
	maxAskedKeep = 32_000
	// leastAskedRoom keeps the user's words from being squeezed for a trifling gain.
	leastAskedRoom = 2000
)

// A Shortfall says why a compaction cannot free half of the messages' tokens.
type Shortfall string

// The shortfalls, which package txn documents.
const (
	TooShort  Shortfall = "too-short"
	Compacted Shortfall = "compacted"
	OpenCall  Shortfall = "open-call"
)

// halves reports whether the goal is to free half.
func (g Checkpoint) halves() bool { return g.Asked && g.Keep == 0 && g.Last == 0 }

// halve shortens the tail and the checkpoint until they take half of what the
// messages do. An earlier checkpoint keeps its size, or the record would dwindle.
func (l *layout) halve() {
	whole, earlier := float64(l.gauge.messageTokens()), l.earlierTokens()
	half := int(halfShare * whole)
	l.keep = min(l.keep, l.targetRatio.Ours(maxAskedKeep))
	l.usualKeep = l.keep
	l.keep = min(l.keep, int(askedKeepShare*whole), max(int(leastKeepShare*whole), half-earlier))
	if l.goal.Pins == 0 {
		l.room = min(l.room, max(half-l.gauge.tailTokens(l.tailStart(l.keep)), earlier, leastAskedRoom))
	}
	l.maxTail = min(l.maxTail, max(l.keep, half-l.room))
}

// earlierTokens returns the size of the checkpoint that the history starts with, or 0.
func (l layout) earlierTokens() int {
	if _, compacted := l.history.Checkpoint(); compacted {
		return l.measured.Tokens(0, 1)
	}
	return 0
}

// gains reports whether it is worth replacing s in a history that fits its window.
func (l layout) gains(s span) bool {
	earlier := l.earlierTokens()
	fresh := min(s.freshTokens(), l.gauge.spanTokens(s.end))
	if l.ignored > 0 && fresh < leastAskedRoom { // a checkpoint has to stand for the superseded messages too
		return false
	}
	if earlier == 0 {
		return fresh >= 2*checkpoint.FrameTokens
	}
	// A compacted history is left alone even if its tail measures a little
	// differently the next time, and even if it could be halved again.
	since := l.gauge.messageTokens() - earlier
	idle := len(l.history.Counts.Replies) == 0 && since <= l.usualKeep*5/4
	if l.goal.halves() && l.history.Stuck == "" && (idle || since < earlier) {
		return false
	}
	return fresh >= max(2*checkpoint.FrameTokens, l.keep/4)
}

// Shortfall says why a result of so many tokens, as the target counts, frees less
// than half of the messages. It is "" if it frees that, or was not meant to.
func (p *Planner) Shortfall(after int) Shortfall {
	l, ok := p.target().(layout)
	sizes := p.Span()
	switch {
	case !ok || !l.goal.halves() || 2*(sizes.Total()-after) >= sizes.Total()-sizes.HeadTokens:
		return ""
	case l.gauge.tailTokens(l.tailStart(0)) > l.gauge.messageTokens()/4:
		return OpenCall
	case l.earlierTokens() > 0:
		return Compacted
	}
	return TooShort
}

// refusedEnd returns the message after the last that the provider may be refusing,
// or 0 if it refuses none for its content.
func refusedEnd(h history.History) int {
	switch h.Stuck {
	case "", history.TooLong, history.OverRate:
		return 0
	}
	for i, m := range slices.Backward(h.Messages) {
		if slices.ContainsFunc(m.Parts, h.Stuck.Blames) {
			return i + 1
		}
	}
	if h.Stuck == history.TooLarge {
		return 0
	}
	return len(h.Messages) // it is nothing that we can see
}
