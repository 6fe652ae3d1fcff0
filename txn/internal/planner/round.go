package planner

import (
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

const (
	// spreadTokens is the size below which dividing a segment saves little
	// time, as writing its summary then takes far longer than reading it.
	spreadTokens = 100_000
	// minPartAim is the shortest that the summary of a part is asked to be.
	minPartAim = 200
)

// maxRewrites is how many rounds running may only ask for shorter summaries.
const maxRewrites = 3

// A Round is a set of calls that can run at once.
type Round struct {
	Jobs []Job
	// Later is how many calls are expected after these, and AtMost how many
	// there would be if every summary were as long as its cap allows.
	Later, AtMost int
}

// Final reports whether the round is the call that writes the checkpoint.
func (r Round) Final() bool { return r.Jobs[0].Purpose == marker.PurposeFinal }

// Next returns the calls to make now, given how many have been spent.
func (p *Planner) Next(spent int) (Round, error) {
	p.prompt = p.promptSize()
	if err := p.checkRoom(); err != nil {
		return Round{}, err
	}
	p.refitTail()
	if err := p.checkReasoning(); err != nil { // the span may have grown
		return Round{}, err
	}
	p.finished = slices.DeleteFunc(p.finished, func(s Summary) bool { return !s.size.Within(p.room(p.outputCap())) })
	next := p.nextTree
	if p.Fold {
		next = p.nextFold
	}
	round, err := next(p.Budget - spent)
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

func (p *Planner) nextTree(left int) (Round, error) {
	room := p.room(p.outputCap())
	gaps := p.gaps()
	if len(gaps) == 0 {
		return p.merges(room)
	}
	segments := p.packAll(gaps, room, guard.Unlimited)
	if len(segments) == 1 && len(p.finished) == 0 && !p.Divide {
		return Round{Jobs: []Job{reading(marker.PurposeFinal, segments[0])}}, nil
	}
	segments = p.spread(gaps, segments, room, min(p.Concurrency, left*3/4))

	parts := len(segments) + len(p.finished)
	var round Round
	for _, s := range segments {
		job := reading(marker.PurposeSegment, s)
		job.Aim = p.partAim(parts)
		round.Jobs = append(round.Jobs, job)
	}
	round.Later, round.AtMost = mergeCalls(parts, p.partAim(parts), room), mergeCalls(parts, p.ours(p.outputCap()), room)
	return round, nil
}

func reading(purpose marker.Purpose, s segment) Job {
	return Job{Purpose: purpose, Read: s.Range, content: s.size}
}

// gaps returns the ranges of the span that no finished summary covers.
func (p *Planner) gaps() []history.Range {
	var gaps []history.Range
	rest := p.span()
	for _, s := range p.finished {
		if rest.From != s.Range.From {
			gaps = append(gaps, history.Range{From: rest.From, To: s.Range.From})
		}
		rest.From = s.Range.To
	}
	if rest.From != rest.To {
		gaps = append(gaps, rest)
	}
	return gaps
}

func (p *Planner) packAll(gaps []history.Range, room guard.Size, enough int) []segment {
	var segments []segment
	for _, gap := range gaps {
		segments = append(segments, p.pack(gap, room, enough)...)
	}
	return segments
}

// spread evens out segments that were packed as full as they go, which leaves
// each some slack. A round lasts as long as its largest call, so large ones are
// also divided among as many calls as can run at once.
func (p *Planner) spread(gaps []history.Range, full []segment, room guard.Size, slots int) []segment {
	total := 0
	for _, s := range full {
		total += s.size.Tokens
	}
	count := max(len(full), min(slots, (total+spreadTokens/2)/spreadTokens))
	// Smaller segments share fewer repeats, so the total grows: allow for that.
	for _, slack := range []float64{1.01, 1.1} {
		if even := p.packAll(gaps, room, int(float64(total)*slack)/count+1); len(even) <= count {
			return even
		}
	}
	return full
}

// partAim returns how long each of so many summaries should be for one call to read them all.
func (p *Planner) partAim(parts int) int {
	size := p.room(p.outputCap())
	room := min(size.Tokens, size.Bytes/4)
	return min(max(minPartAim, room*3/4/parts), p.ours(p.outputCap())/2, room/3)
}

// mergeCalls returns how many calls join so many summaries of a size, the final one included.
func mergeCalls(parts, tokens int, room guard.Size) int {
	fanIn := max(2, min(room.Tokens/(tokens+summaryHeader.Tokens), room.Bytes/(4*tokens+summaryHeader.Bytes)))
	calls := 1
	for parts > fanIn {
		parts = (parts + fanIn - 1) / fanIn
		calls += parts
	}
	return calls
}

// merges groups the finished summaries, which cover the span, into calls.
func (p *Planner) merges(room guard.Size) (Round, error) {
	var groups []Job
	for _, s := range p.finished {
		if len(groups) == 0 || !groups[len(groups)-1].content.Plus(s.size).Within(room) {
			groups = append(groups, Job{Purpose: marker.PurposeMerge})
		}
		group := &groups[len(groups)-1]
		group.Inputs, group.content = append(group.Inputs, s), group.content.Plus(s.size)
		group.Read = history.Range{From: s.Range.To, To: s.Range.To}
	}
	if len(groups) == 1 {
		groups[0].Purpose = marker.PurposeFinal
		return Round{Jobs: groups}, nil
	}
	if p.rewrites++; len(groups) < len(p.finished) {
		p.rewrites = 0
	} else if p.rewrites > maxRewrites {
		return Round{}, diag.New(diag.SummaryTooLarge, "no two fit one call, after %d requests to shorten them", maxRewrites)
	}
	aim := p.partAim(len(groups))
	round := Round{Later: mergeCalls(len(groups), aim, room), AtMost: mergeCalls(len(groups), p.ours(p.outputCap()), room)}
	for _, group := range groups {
		// A summary that stands alone is rewritten only if no two fit together.
		if len(group.Inputs) > 1 || len(groups) == len(p.finished) {
			group.Aim = aim
			round.Jobs = append(round.Jobs, group)
		}
	}
	return round, nil
}

// nextFold returns one call: the summary so far, and as many units as fit beside it.
func (p *Planner) nextFold(int) (Round, error) {
	room, rest := p.room(p.outputCap()), p.span()
	job := Job{Purpose: marker.PurposeSegment, Aim: p.partAim(1)}
	if len(p.finished) > 0 {
		job.Inputs = []Summary{p.finished[0]}
		job.content, rest.From = job.Inputs[0].size, job.Inputs[0].Range.To
	}
	within := rest
	if p.Divide && job.Inputs == nil { // the whole must not be sent again
		within.To.Message = p.units[p.unitAt(p.end-1)].Start
	}
	next := p.wholeUnits(within, p.beside(room, job.content), guard.Unlimited)
	if next.To == rest.From && rest.From != rest.To {
		return Round{}, p.indivisible(rest.From, room.Minus(job.content))
	}
	job.Read, job.content = next.Range, job.content.Plus(next.size)
	apart := 0 // a final call that reads only the summary
	if p.SummaryOnly && rest.From != rest.To {
		apart = 1
	}
	if rest.From = next.To; rest.From == rest.To && apart == 0 {
		job.Purpose = marker.PurposeFinal
	}
	later, err := p.foldCalls(rest, room, job.Aim)
	if err != nil {
		return Round{}, err
	}
	atMost, err := p.foldCalls(rest, room, p.ours(p.outputCap()))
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
	for ; r.From != r.To; calls++ {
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

// Halve divides a segment's job in two, or returns nil if it is too small for that.
func (p *Planner) Halve(job Job) []Job {
	if job.Purpose != marker.PurposeSegment || len(job.Inputs) > 0 || job.content.Tokens < 2*minRoomTokens {
		return nil
	}
	segments := p.pack(job.Read, p.room(p.outputCap()), job.content.Tokens/2)
	if len(segments) < 2 {
		return nil
	}
	var halves []Job
	for _, s := range segments {
		half := job
		half.Read, half.content, half.Cap = s.Range, s.size, p.outputCap()
		halves = append(halves, half)
	}
	return halves
}
