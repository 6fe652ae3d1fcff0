package planner

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// fold returns one call: the summary so far, and as many units as fit beside it.
func (p *Planner) fold(room guard.Size, _ int) (Round, error) {
	job, unread := Job{Purpose: marker.PurposeSegment, Aim: p.partAim(1)}, p.span()
	if len(p.finished) > 0 {
		carried := p.finished[0]
		job.Inputs, job.content, unread.From = []Summary{carried}, carried.size, carried.Range.To
	}
	offered := unread
	if p.divide && job.Inputs == nil { // the whole must not be sent again
		offered.To.Message = p.units[p.unitAt(p.end-1)].Start
	}
	taken := p.wholeUnits(offered, p.beside(room, job.content), guard.Unlimited)
	if taken.Empty() && !unread.Empty() {
		return Round{}, p.indivisible(unread.From, room.Minus(job.content))
	}
	job.Read, job.content, unread.From = taken.Range, job.content.Plus(taken.size), taken.To

	apart := 0 // a final call that reads only the summary
	if p.SummaryOnly && !taken.Empty() {
		apart = 1
	} else if unread.Empty() {
		job.Purpose = marker.PurposeFinal
	}
	later, err := p.foldCalls(unread, room, job.Aim)
	if err != nil {
		return Round{}, err
	}
	atMost, err := p.foldCalls(unread, room, p.ours(p.outputCap()))
	return Round{Jobs: []Job{job}, Later: later + apart, AtMost: atMost + apart}, err
}

// beside returns the room that fold has for history next to a summary.
func (p *Planner) beside(room, summary guard.Size) guard.Size {
	room = room.Minus(summary)
	room.Tokens = min(room.Tokens, p.bound)
	return room
}

// foldCalls returns how many calls fold takes over r if each carries a summary of so many tokens.
func (p *Planner) foldCalls(r history.Range, room guard.Size, summary int) (calls int, err error) {
	beside := p.beside(room, guard.Size{Tokens: summary, Bytes: 4 * summary})
	for ; !r.Empty(); calls++ {
		next := p.wholeUnits(r, beside, guard.Unlimited).To
		if next == r.From { // it may yet fit beside a shorter summary
			if !p.fitsAlone(r.From, r, room) {
				return 0, p.indivisible(r.From, room)
			}
			next = p.unitEnd(r.From, r)
		}
		r.From = next
	}
	return calls, nil
}

func (p *Planner) indivisible(at history.Position, room guard.Size) error {
	unit := p.units[p.unitAt(at.Message)]
	size := p.weigh(transcript.Messages(unit.Start, unit.End)).size
	return diag.New(diag.IndivisibleUnit, "the unit at message %d takes %d tokens and %d bytes, and a call has room for %d and %d",
		unit.Start, p.theirs(size.Tokens), size.Bytes, p.theirs(room.Tokens), room.Bytes)
}
