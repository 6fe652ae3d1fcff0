package planner

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// MaxTreeCalls is the largest budget that [Tree] takes.
const MaxTreeCalls = 1024

const (
	// spreadTokens is the size below which dividing a segment saves little
	// time, as writing its summary then takes far longer than reading it.
	spreadTokens = 100_000
	// maxRewrites is how many rounds running may only ask for shorter summaries.
	maxRewrites = 3
)

// Tree summarises segments side by side, and then merges their summaries. It
// retries, adapts to a provider's limits, and reads an oversized unit in pieces.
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
	case diag.RateLimited, diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout:
		return Wait
	case diag.SummaryEmpty, diag.SummaryTruncated, diag.SummaryTooLarge:
		return AskAgain
	case diag.SummaryToolCall, diag.RequestRejected, diag.ReplayScopeMismatch:
		return AskPlainly
	}
	return GiveUp
}

func (*Tree) buildsOn(*material, history.Range) bool { return true }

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

// round returns the segments that are still missing or, if none is, the merges
// of their summaries.
func (t *Tree) round(p *Planner, room guard.Size, left int) (Round, error) {
	gaps := p.Summaries.gaps(p.span.whole())
	if len(gaps) == 0 {
		return t.merges(p, room)
	}
	packer := p.Capacity.packer()
	segments := packer.packAll(gaps, room, guard.Unlimited)
	least := len(segments)
	if least == 1 && p.Summaries.Count() == 0 && !p.config.Goal.finalCall().callers {
		if !p.Provider.divide {
			return Round{Jobs: []Job{segments[0].job(marker.PurposeFinal)}}, nil
		}
		least = 2 // or it would be the call that is known to overflow
	}
	segments = packer.spread(gaps, segments, room, least, min(p.config.Concurrency, left*3/4))

	parts := len(segments) + p.Summaries.Count()
	round := roundBefore(p, parts)
	for _, s := range segments {
		job := s.job(marker.PurposeSegment)
		job.Aim = p.Capacity.partAim(parts)
		round.Jobs = append(round.Jobs, job)
	}
	return numbered(round), nil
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
	room, longest := p.Capacity.usualRoom(), p.Provider.ratio.Ours(p.Provider.outputCap())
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
		groups[0].Purpose = marker.PurposeFinal
		return Round{Jobs: groups}, nil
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
			group.Aim = p.Capacity.partAim(len(groups))
			round.Jobs = append(round.Jobs, group)
		}
	}
	return numbered(round), nil
}
