package planner

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// MaxTreeCalls is the largest budget that [Tree] takes.
const MaxTreeCalls = 1024

// maxRewrites is how many rounds running may only ask for shorter summaries.
const maxRewrites = 3

// Tree summarises segments side by side, and joins their notes in order. It
// merges them only if they cannot fit, or if the host wants one answer. It retries,
// adapts to a provider's limits, and reads an oversized unit in pieces.
type Tree struct {
	rewrites int // rounds running in which no two summaries fitted one call
}

// MostCalls implements [Strategy].
func (*Tree) MostCalls() int { return MaxTreeCalls }

// Remedy implements [Strategy].
func (*Tree) Remedy(_ Job, call marker.Call) Remedy {
	switch call.Code {
	case diag.ContextOverflow, diag.BodyTooLarge, diag.InputDropped:
		return Divide
	case diag.RateLimited, diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout, diag.FieldRefused:
		return Wait
	case diag.SummaryEmpty, diag.SummaryTruncated, diag.SummaryTooLarge, diag.NotASummary:
		return AskAgain
	case diag.SummaryToolCall, diag.RequestRejected, diag.ReplayScopeMismatch:
		return AskPlainly
	}
	return GiveUp
}

func (*Tree) joins() bool { return true }

func (*Tree) buildsOn(*Planner, Summary) bool { return true }

// boundAfter sets no bound if the next call will be smaller in any case: because
// it asks for less output, or because the limits just learned rule this one out.
func (*Tree) boundAfter(p *Planner, job Job) int {
	if job.Cap > p.Provider.outputCap() || !p.Capacity.fits(job) {
		return guard.Unlimited
	}
	return halved(job)
}

func (*Tree) narrow(room guard.Size, bound int) guard.Size {
	room.Tokens = min(room.Tokens, bound)
	return room
}

// round returns the segments that are still missing or, if none is, what it takes
// to make one summary of theirs.
func (t *Tree) round(p *Planner, room guard.Size, left int) (Round, error) {
	gaps := p.Summaries.gaps(p.span.whole())
	if len(gaps) == 0 {
		if p.joins() {
			if whole := p.join(*p.span, p.Summaries.finished); whole != nil {
				return Round{Whole: whole}, nil
			}
		}
		return t.merges(p, room)
	}
	packer := p.Capacity.packer()
	full := packer.packAll(gaps, room, guard.Unlimited)
	count := max(len(full), segmentsForSpeed(p, full, left))
	if len(full) == 1 && p.Summaries.Count() == 0 && !p.config.Goal.finalCall().callers {
		single := finalRound(p, full[0].job(marker.PurposeFinal))
		switch {
		case p.Provider.divide:
			count = max(count, 2) // or it would be the call that is known to overflow
		case count == 1, !p.joins(), p.config.OneCall:
			return single, nil // dividing would only add a round
		case p.config.WarmCache && p.Requests.Replays(Job{Purpose: marker.PurposeFinal, Read: p.span.whole(), Cap: p.Provider.outputCap()}):
			return single, nil // the provider has it cached, which makes it far cheaper to read
		}
	}
	return segmentRound(p, packer.spread(gaps, full, room, count)), nil
}

// segmentsForSpeed returns among how many calls to divide what the given segments
// hold, so that the round is short. A quarter of the budget is left for retries.
func segmentsForSpeed(p *Planner, full []segment, left int) int {
	if p.config.Route.Promptless {
		return 1
	}
	tokens := totalTokens(full)
	writing := (p.notesTokens()+usualShare-1)/usualShare - p.Summaries.Count()
	reading := tokens / smallSpan
	return max(1, min(max(writing, reading), tokens/leastSegment, p.config.Concurrency, left*3/4))
}

// segmentRound returns the round that summarises segments.
func segmentRound(p *Planner, segments []segment) Round {
	parts := len(segments) + p.Summaries.Count()
	round := roundBefore(p, parts)
	for _, s := range segments {
		round.Jobs = append(round.Jobs, s.job(marker.PurposeSegment))
	}
	notes := p.notesTokens()
	if (p.joins() || p.keepsNotes()) && p.target().holds(*p.span, max(notes, parts*leastShare)+parts*summaryHeader.Tokens) {
		if p.joins() {
			round.Later = 0
		}
		p.shareOut(round.Jobs, notes, parts)
		return numbered(round)
	}
	// A later call will choose among these notes, so they can be fuller.
	p.shareOut(round.Jobs, 2*max(notes, leastNotes), parts)
	for i := range round.Jobs {
		if job, most := &round.Jobs[i], p.Capacity.partAim(parts); job.Aim > most || p.config.Route.Promptless {
			job.ask(most)
		}
	}
	return numbered(round)
}

// finalRound returns the round in which one job writes the summary of the whole span.
func finalRound(p *Planner, job Job) Round {
	aim := p.finalAim()
	if !p.config.Route.Promptless {
		aim = min(aim, p.notesTokens()+min(mostCarried, p.span.summaryTokens(p.span.whole())/2))
	}
	job.Purpose = marker.PurposeFinal
	job.Brief = p.keepsNotes() && p.target().holds(*p.span, job.content.Tokens)
	job.ask(aim)
	return Round{Jobs: []Job{job}}
}

// numbered tells each job of a round its place among the others.
func numbered(round Round) Round {
	for i := range round.Jobs {
		round.Jobs[i].Part, round.Jobs[i].Of = i+1, len(round.Jobs)
	}
	return round
}

// roundBefore returns a round, with no jobs yet, that leaves so many summaries to merge.
func roundBefore(p *Planner, parts int) Round {
	room, longest := p.Capacity.usualRoom(), p.Provider.ratio.Ours(p.Provider.textCap())
	return Round{Later: mergeCalls(parts, p.Capacity.partAim(parts), room), AtMost: mergeCalls(parts, longest, room)}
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
func (t *Tree) merges(p *Planner, room guard.Size) (Round, error) {
	var groups []Job
	for _, s := range p.Summaries.finished {
		if len(groups) == 0 || !groups[len(groups)-1].content.Plus(s.size).Within(room) {
			groups = append(groups, Job{Purpose: marker.PurposeMerge})
		}
		group := &groups[len(groups)-1]
		group.Inputs, group.content = append(group.Inputs, s), group.content.Plus(s.size)
		group.Read = history.Range{From: s.Range.To, To: s.Range.To}
	}
	if len(groups) == 1 {
		return finalRound(p, groups[0]), nil
	}
	nonePair := len(groups) == p.Summaries.Count()
	t.rewrites++
	if !nonePair {
		t.rewrites = 0
	}
	if t.rewrites > maxRewrites {
		return Round{}, diag.New(diag.SummaryTooLarge, "no two fit one call, after %d requests to shorten them", maxRewrites)
	}
	round := roundBefore(p, len(groups))
	for _, group := range groups {
		// A summary that stands alone is rewritten only if no two fit together.
		if len(group.Inputs) > 1 || nonePair {
			group.ask(p.Capacity.partAim(len(groups)))
			group.Last = group.Read.To == p.span.whole().To
			round.Jobs = append(round.Jobs, group)
		}
	}
	return numbered(round), nil
}
