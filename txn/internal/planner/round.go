package planner

import (
	"cmp"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
)

// minPartAim is the shortest that the summary of a part is asked to be.
const minPartAim = 200

// A Round is a set of calls that can run at once.
type Round struct {
	Jobs []Job
	// Later is how many calls are expected after these, and AtMost how many
	// there would be if every summary were as long as its cap allows.
	Later, AtMost int
}

// Final reports whether the round is the call that writes the checkpoint.
func (r Round) Final() bool { return r.Jobs[0].Purpose == marker.PurposeFinal }

// Calls returns how many calls are expected from this round on.
func (r Round) Calls() int { return len(r.Jobs) + r.Later }

// CallsAtMost is Calls if every summary is as long as its cap allows.
func (r Round) CallsAtMost() int { return len(r.Jobs) + max(r.Later, r.AtMost) }

// Next returns the calls to make now, given how many have been spent.
func (p *Planner) Next(spent int) (Round, error) {
	p.refitTail()
	p.prompt = p.promptSize()
	if err := cmp.Or(p.checkRoom(), p.checkReasoning()); err != nil {
		return Round{}, err
	}
	room := p.room(p.outputCap())
	p.finished = slices.DeleteFunc(p.finished, func(s Summary) bool { return !s.size.Within(room) })
	round, err := p.divideUp(room, p.Budget-spent)
	if err != nil {
		return Round{}, err
	}
	for i := range round.Jobs {
		job := &round.Jobs[i]
		job.Cap, job.Part, job.Of = p.outputCap(), i+1, len(round.Jobs)
		if job.Purpose == marker.PurposeFinal {
			job.Cap = p.finalCap(*job)
			job.Aim = max(minSummaryTokens/2, min(p.layout().summary, p.measured.Tokens(0, p.end)/4))
		}
		if unread := p.Unread(*job); unread.SealedSummaries > 0 && !p.VisibleOnly {
			return Round{}, diag.New(diag.ConsentRequired, "in %s", job.Read)
		}
	}
	return round, nil
}

// divideUp plans a round of calls that each fit room, with left calls to spend.
//
// Many tokenizers take fewer bytes to a token than o200k does in prose. So until
// the provider has counted for us, segments are made smaller where the budget
// allows: a call too many costs less than a round that overflows.
func (p *Planner) divideUp(room guard.Size, left int) (Round, error) {
	strategy := p.tree
	if p.Fold {
		strategy = p.fold
	}
	round, err := strategy(room, left)
	const bytesPerToken = 4
	caution := min(2, p.measured.BytesPerToken()/bytesPerToken)
	if err != nil || round.Jobs[0].Purpose != marker.PurposeSegment || p.counted || p.Route.Promptless || caution <= 1 {
		return round, err
	}
	room.Tokens = max(minRoomTokens, int(float64(room.Tokens)/caution))
	cautious, err := strategy(room, left)
	asSure := cautious.CallsAtMost() <= left || round.CallsAtMost() > left
	if err == nil && cautious.Calls() < left && asSure {
		round = cautious
	}
	return round, nil
}

// partAim returns how long each of so many summaries should be for one call to read them all.
func (p *Planner) partAim(parts int) int {
	size := p.room(p.outputCap())
	room := min(size.Tokens, size.Bytes/4)
	return min(max(minPartAim, room*3/4/parts), p.ours(p.outputCap())/2, room/3)
}
