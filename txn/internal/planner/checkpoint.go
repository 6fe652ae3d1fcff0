package planner

import (
	"cmp"

	"github.com/google/uuid"

	"github.com/compactx/compactx/internal/checkpoint"
)

// This file divides a checkpoint's room between its pins and its summary.

// frame returns what the checkpoint takes before it holds anything.
func (l layout) frame() int {
	meter := l.measured.Meter // a copy, so that asking again gives the same answer
	return checkpoint.FrameTokens + meter.Count(l.goal.WayBack.Text())
}

// pinTokens returns what the pins of s take when they have a share of the room. That
// share is raised if it would lose something that the user said altogether.
func (l layout) pinTokens(s span, share float64) int {
	pins, report := s.gather().Fit(cmp.Or(l.goal.Pins, int(share*float64(l.room))))
	if report.TypedDropped > 0 && l.goal.Pins == 0 {
		pins, _ = s.gather().Fit(l.room * 2 / 3)
	}
	return pins.Tokens(l.measured.Meter)
}

// summaryRoom gives a record all that the pins leave, as long as the checkpoint is
// then a third at most of the messages that it stands for. A model is asked for much less than there is
// room for, because it may run over.
func (l layout) summaryRoom(s span) int {
	room := min(l.room*3/5, s.reducedBy(4))
	if l.byRule {
		whole := min(l.room, s.reducedBy(3)) * 98 / 100 // what is measured apart does not quite add up
		room = max(whole-l.frame()-l.pinTokens(s, 0.5), whole/4)
	}
	return max(minSummaryTokens/2, room)
}

func (l layout) holds(s span, tokens int) bool {
	return tokens <= max(minSummaryTokens, l.room*2/3) || tokens <= l.room-l.frame()-l.pinTokens(s, 0.4)
}

// write gives the pins the room that the summary has left, and a third of the room
// if it has run over. They must never be what keeps a checkpoint from fitting, or
// from being smaller than its span.
func (l layout) write(s span, id uuid.UUID, summary string) (string, checkpoint.Report) {
	rest := l.frame() + l.meter.Count(summary)
	left := cmp.Or(l.goal.Pins, max(l.room*99/100-rest, l.room/3))
	fitting := (l.size - l.gauge.headTokens() - l.gauge.tailTokens(s.end) - rest) * 9 / 10
	smaller := max(minSummaryTokens/2, min(s.tokens()-s.freshTokens()/2, l.gauge.spanTokens(s.end)*9/10)-rest)
	pins, report := s.gather().Fit(max(0, min(left, fitting, smaller)))
	return checkpoint.Checkpoint{WayBack: l.goal.WayBack, Pins: pins, Summary: summary}.Text(id), report
}
