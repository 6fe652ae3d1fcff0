package planner

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// Usable reports whether the summary that a call of this family produced is a
// summary of this history.
func (p *Planner) Usable(call marker.Call) bool {
	r := call.Range
	return call.Code == "" && !slices.Contains(p.clips, call.Counted) && r.From.Message >= 0 && r.From.Compare(r.To) < 0 &&
		r.To.Compare(history.Position{Message: len(p.history.Messages)}) <= 0 && p.Key(call.Purpose, r) == call.Key
}

// Covers reports whether r lies within the span.
func (p *Planner) Covers(r history.Range) bool { return r.To.Compare(p.span().To) <= 0 }

// Extend takes the span on to the end of the unit that a range ends in, unless
// the span has fewer than so many messages or that unit has to be kept.
func (p *Planner) Extend(least int, to history.Position) {
	end := to.Message
	if !p.between(to) {
		end = p.units[p.unitAt(end)].End
	}
	p.refitTail()
	if least <= p.end && end <= p.tailStart(0) {
		p.end = max(p.end, end)
	}
}

// Reuse takes up the usable calls, given oldest first, that cover most of the
// span. text fetches a call's summary, and returns "" if it has been purged.
func (p *Planner) Reuse(calls []marker.Call, text func(marker.Call) (string, error)) error {
	calls = slices.Clone(calls)
	slices.Reverse(calls)
	slices.SortStableFunc(calls, func(a, b marker.Call) int {
		return cmp.Or(a.Range.From.Compare(b.Range.From), b.Range.To.Compare(a.Range.To))
	})
	var covered history.Position
	for _, call := range calls {
		r := call.Range
		switch {
		case r.From.Compare(covered) < 0, !p.Covers(r):
			continue
		case call.Purpose == marker.PurposeFinal && (p.Directive != "" || p.SummaryOnly || r == p.span()):
			continue // it has a host's own form, or has been found wanting
		case p.Fold && (r.From != history.Position{} || !p.between(r.To)):
			continue
		}
		summary, err := text(call)
		if err != nil {
			return err
		}
		if summary != "" && p.Mergeable(summary) {
			p.Finish(Summary{Range: r, Text: summary, Unread: call.Unread, Counted: call.Counted})
			covered = r.To
		}
	}
	return nil
}

// Finished returns how many summaries are finished and not yet merged.
func (p *Planner) Finished() int { return len(p.finished) }

// Finals returns those of the usable calls whose summary could be the
// checkpoint's, best first. With anySpan, that is not only those of the span
// as selected, but of any span that leaves a tail for which there is room.
func (p *Planner) Finals(calls []marker.Call, anySpan bool) []marker.Call {
	if p.SummaryOnly {
		return nil // the host needs the reply, of which the journal has only the text
	}
	p.refitTail()
	earliest, latest := p.end, p.end
	if anySpan {
		earliest, latest = min(p.end, p.tailStart(p.layout().maxTail)), p.tailStart(0)
	}
	var finals []marker.Call
	for _, call := range slices.Backward(calls) {
		if end := call.Range.To; call.Purpose == marker.PurposeFinal && earliest <= end.Message && end.Message <= latest && p.between(end) {
			finals = append(finals, call)
		}
	}
	slices.SortStableFunc(finals, func(a, b marker.Call) int { return b.Range.To.Compare(a.Range.To) })
	return finals
}

// Adopt makes the span that of a final call, if its summary then makes a
// checkpoint that passes the guards and is not far longer than is wanted now.
func (p *Planner) Adopt(call marker.Call, summary string) bool {
	selected := p.end
	p.end = call.Range.To.Message
	if summary != "" && p.meter.Count(summary) <= 2*max(p.layout().summary, minSummaryTokens) {
		if _, _, err := p.Assemble(uuid.Nil, summary); err == nil {
			return true
		}
	}
	p.end = selected
	return false
}
