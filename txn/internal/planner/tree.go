package planner

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

const (
	// spreadTokens is the size below which dividing a segment saves little
	// time, as writing its summary then takes far longer than reading it.
	spreadTokens = 100_000
	// maxRewrites is how many rounds running may only ask for shorter summaries.
	maxRewrites = 3
)

// tree returns the segments that are still missing or, if none is, the merges
// of their summaries.
func (p *Planner) tree(room guard.Size, left int) (Round, error) {
	gaps := p.gaps()
	if len(gaps) == 0 {
		return p.merges(room)
	}
	segments := p.packAll(gaps, room, guard.Unlimited)
	least := len(segments)
	if whole := least == 1 && len(p.finished) == 0; whole && !p.divide {
		return Round{Jobs: []Job{reading(marker.PurposeFinal, segments[0])}}, nil
	} else if whole && !p.SummaryOnly {
		least = 2 // or it would be the call that is known to overflow
	}
	segments = p.spread(gaps, segments, room, least, min(p.Concurrency, left*3/4))

	parts := len(segments) + len(p.finished)
	round := p.before(parts)
	for _, s := range segments {
		job := reading(marker.PurposeSegment, s)
		job.Aim = p.partAim(parts)
		round.Jobs = append(round.Jobs, job)
	}
	return round, nil
}

// before returns a round, with no jobs yet, that leaves so many summaries to merge.
func (p *Planner) before(parts int) Round {
	room := p.room(p.outputCap())
	return Round{Later: mergeCalls(parts, p.partAim(parts), room), AtMost: mergeCalls(parts, p.ours(p.outputCap()), room)}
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
	if !rest.Empty() {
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
func (p *Planner) spread(gaps []history.Range, full []segment, room guard.Size, least, slots int) []segment {
	total := 0
	for _, s := range full {
		total += s.size.Tokens
	}
	count := max(least, min(slots, (total+spreadTokens/2)/spreadTokens))
	// Smaller segments share fewer repeats, so the total grows: allow for that.
	for _, slack := range []float64{1.01, 1.1} {
		if even := p.packAll(gaps, room, int(float64(total)*slack)/count+1); len(even) <= count {
			return even
		}
	}
	return full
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
	p.rewrites++
	if len(groups) < len(p.finished) {
		p.rewrites = 0
	}
	if p.rewrites > maxRewrites {
		return Round{}, diag.New(diag.SummaryTooLarge, "no two fit one call, after %d requests to shorten them", maxRewrites)
	}
	round := p.before(len(groups))
	for _, group := range groups {
		// A summary that stands alone is rewritten only if no two fit together.
		if len(group.Inputs) > 1 || len(groups) == len(p.finished) {
			group.Aim = p.partAim(len(groups))
			round.Jobs = append(round.Jobs, group)
		}
	}
	return round, nil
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
