package planner

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// MaxFoldCalls is the largest budget that [Fold] takes.
const MaxFoldCalls = 32

// Fold reads the span in order. Each call gets the summary so far and as many
// whole units as fit beside it. It never repeats a call and never divides a unit.
type Fold struct{}

// MostCalls implements [Strategy].
func (Fold) MostCalls() int { return MaxFoldCalls }

// Remedy implements [Strategy]. If the very first call held
// the whole span and the provider refused it outright, the span is folded instead.
func (Fold) Remedy(job Job, call marker.Call) Remedy {
	single := call.Number == 1 && job.Purpose == marker.PurposeFinal && len(job.Inputs) == 0
	if single && (call.Code == diag.ContextOverflow || call.Code == diag.BodyTooLarge) {
		return Divide
	}
	if call.Code == diag.FieldRefused { // what is sent next is another request
		return Wait
	}
	return GiveUp
}

func (Fold) joins() bool { return false }

// buildsOn turns down a summary that ran over and leaves no room for the next unit.
// Every run would stop there.
func (Fold) buildsOn(p *Planner, stored Summary) bool {
	rest := history.Range{From: stored.Range.To, To: p.span.whole().To}
	if stored.Range.From != (history.Position{}) || !p.span.between(rest.From) {
		return false
	}
	size := summarySize(p.span.material, stored.Text)
	return rest.Empty() || size.Tokens <= p.Capacity.partAim(1) || p.Capacity.packer().fitsAlone(rest.From, rest, p.Capacity.usualRoom().Minus(size))
}

// boundAfter never goes below the largest unit, which could then not be read at all.
func (Fold) boundAfter(p *Planner, job Job) int {
	return max(halved(job), p.Capacity.packer().largestUnit().Tokens)
}

// narrow leaves the room alone. The bound is on history, and a call of a fold
// also carries a summary, so the bound is applied to what is left beside that.
func (Fold) narrow(room guard.Size, _ int) guard.Size { return room }

func (Fold) round(p *Planner, room guard.Size, _ int) (Round, error) {
	f := folding{p.Capacity.packer(), p.Provider, room}
	job, unread := Job{Purpose: marker.PurposeSegment, Aim: p.Capacity.partAim(1), Last: true}, p.span.whole()
	if finished := p.Summaries.finished; len(finished) > 0 {
		carried := finished[0]
		job.Inputs, job.content, unread.From = []Summary{carried}, carried.size, carried.Range.To
	}
	offered := unread
	if p.Provider.divide && job.Inputs == nil { // the whole must not be sent again
		offered.To.Message = p.span.units[p.span.unitAt(p.span.end-1)].Start
	}
	taken := f.wholeUnits(offered, f.beside(job.content), guard.Unlimited)
	if taken.Empty() && !unread.Empty() {
		return Round{}, f.indivisible(unread.From, room.Minus(job.content))
	}
	job.Read, job.content, unread.From = taken.Range, job.content.Plus(taken.size), taken.To

	extra := 0 // a final call that reads only the summary
	if p.config.Goal.finalCall().callers && !taken.Empty() {
		extra = 1
	} else if unread.Empty() {
		job.Purpose, job.Aim = marker.PurposeFinal, p.finalAim()
	}
	job.Words = job.Aim * 2 / 3 // with a margin, since a summary that runs over is not asked for again
	later, err := f.calls(unread, job.Aim)
	if err != nil {
		return Round{}, err
	}
	atMost, err := f.calls(unread, p.Provider.ratio.Ours(p.Provider.textCap()))
	return Round{Jobs: []Job{job}, Later: later + extra, AtMost: atMost + extra, unplanned: unread}, err
}

// A folding packs calls that each carry a summary.
type folding struct {
	packer
	provider *Calibration
	room     guard.Size
}

// beside returns the room for history next to a summary.
func (f folding) beside(summary guard.Size) guard.Size {
	room := f.room.Minus(summary)
	room.Tokens = min(room.Tokens, f.provider.contentBound)
	return room
}

// calls returns how many it takes to read r if each carries a summary of so many tokens.
func (f folding) calls(r history.Range, summary int) (calls int, err error) {
	beside := f.beside(guard.Size{Tokens: summary, Bytes: 4 * summary})
	for ; !r.Empty(); calls++ {
		next := f.wholeUnits(r, beside, guard.Unlimited).To
		if next == r.From { // it may yet fit beside a shorter summary
			if !f.fitsAlone(r.From, r, f.room) {
				return 0, f.indivisible(r.From, f.room)
			}
			next = f.span.unitEnd(r.From, r)
		}
		r.From = next
	}
	return calls, nil
}

func (f folding) indivisible(at history.Position, room guard.Size) error {
	unit, ratio := f.span.units[f.span.unitAt(at.Message)], f.provider.ratio
	size := f.weigh(transcript.Messages(unit.Start, unit.End)).size
	return diag.New(diag.IndivisibleUnit, "the unit at message %d takes %d tokens and %d bytes, and a call has room for %d and %d",
		unit.Start, ratio.Theirs(size.Tokens), size.Bytes, ratio.Theirs(room.Tokens), room.Bytes)
}
