package planner

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// A Journal gives the planner what it needs to know of an earlier call.
type Journal interface {
	// Text returns the call's summary, or "" if that has been purged.
	Text(marker.Call) (string, error)
	// SpanMessages returns the span that the call's transaction set out with.
	SpanMessages(marker.Call) (int, error)
}

// Reuse takes up the summaries of earlier calls in this family, which are given
// oldest first. It returns a summary of the whole span, if there is one.
//
// With anyEnd, it moves the span's end to suit such a summary, as long as the
// tail still fits. With onlyWhole, it takes no summary of a part.
func (p *Planner) Reuse(calls []marker.Call, journal Journal, anyEnd, onlyWhole bool) (*Summary, error) {
	for _, call := range calls {
		p.Learn(call)
	}
	calls = slices.DeleteFunc(slices.Clone(calls), func(call marker.Call) bool { return !p.summarises(call) })
	p.refit()
	for _, call := range calls {
		if err := p.follow(call, journal); err != nil {
			return nil, err
		}
	}
	whole, err := p.adopt(calls, journal, anyEnd)
	if whole != nil || err != nil || onlyWhole {
		return whole, err
	}
	return nil, p.takeParts(calls, journal)
}

// summarises reports whether an earlier call gave a summary of this very history.
func (p *Planner) summarises(call marker.Call) bool {
	r := call.Range
	inside := r.From.Message >= 0 && r.From.Compare(r.To) < 0 && r.To.Compare(history.Position{Message: p.span.count()}) <= 0
	return call.Code == "" && !p.Provider.clipping.at(call.Counted) && inside && p.Summaries.key(call.Purpose, r) == call.Key
}

// follow lengthens the span to take in a summary that ends past it, if that
// summary's transaction began with no longer a span than ours. It must then have
// grown its span because of a provider's refusal, and we would only pay to be
// told the same.
func (p *Planner) follow(call marker.Call, journal Journal) error {
	if p.span.covers(call.Range) {
		return nil
	}
	began, err := journal.SpanMessages(call)
	end := call.Range.To.Message
	if !p.span.between(call.Range.To) {
		end = p.span.units[p.span.unitAt(end)].End
	}
	if _, latest := p.target().ends(); err == nil && began <= p.span.end && end <= latest {
		p.span.extendTo(end)
	}
	return err
}

// adopt looks for a final summary that makes a checkpoint which passes the
// guards and is not far longer than is wanted now. It prefers the longest span.
func (p *Planner) adopt(calls []marker.Call, journal Journal, anyEnd bool) (*Summary, error) {
	if p.config.Goal.finalCall().callers {
		return nil, nil // the caller needs the reply itself, and the journal has only its text
	}
	target := p.target()
	earliest, latest := p.span.end, p.span.end
	if anyEnd {
		earliest, latest = target.ends()
		earliest = min(earliest, p.span.end)
	}
	calls = slices.Clone(calls)
	slices.Reverse(calls)
	slices.SortStableFunc(calls, func(a, b marker.Call) int { return b.Range.To.Compare(a.Range.To) })
	for _, call := range calls {
		end := call.Range.To
		if call.Purpose != marker.PurposeFinal || end.Message < earliest || end.Message > latest || !p.span.between(end) {
			continue
		}
		text, err := journal.Text(call)
		if err != nil {
			return nil, err
		}
		if text == "" || p.span.meter.Count(text) > 2*max(target.summaryRoom(), minSummaryTokens) {
			continue
		}
		candidate := p.span.at(end.Message)
		if _, err := p.assemble(candidate, uuid.Nil, text); err == nil {
			*p.span = candidate // no call has been planned on the old one
			return &Summary{Range: call.Range, Text: text, Unread: call.Unread}, nil
		}
	}
	return nil, nil
}

// takeParts goes through the span from its start, and at each point takes the
// summary that reaches furthest.
func (p *Planner) takeParts(calls []marker.Call, journal Journal) error {
	calls = slices.DeleteFunc(slices.Clone(calls), func(call marker.Call) bool { return !p.canBuildOn(call) })
	slices.Reverse(calls)
	slices.SortStableFunc(calls, func(a, b marker.Call) int {
		return cmp.Or(a.Range.From.Compare(b.Range.From), b.Range.To.Compare(a.Range.To))
	})
	var covered history.Position
	for _, call := range calls {
		if call.Range.From.Compare(covered) < 0 {
			continue
		}
		text, err := journal.Text(call)
		if err != nil {
			return err
		}
		if text != "" && p.Capacity.Mergeable(text) {
			p.Summaries.Add(Summary{Range: call.Range, Text: text, Unread: call.Unread, Counted: call.Counted})
			covered = call.Range.To
		}
	}
	return nil
}

// canBuildOn reports whether a call's summary can stand for a part of the span.
//
// A final summary can, as when the history has grown since, with two exceptions.
// One that answers the host's own directive may be anything but notes. And one
// of this whole span has just been turned down by adopt, so only the summaries
// that it was made from are of use.
func (p *Planner) canBuildOn(call marker.Call) bool {
	hostsForm := p.config.Directive != "" || p.config.Goal.finalCall().callers
	if call.Purpose == marker.PurposeFinal && (hostsForm || call.Range == p.span.whole()) {
		return false
	}
	return p.span.covers(call.Range) && p.config.Strategy.buildsOn(p.span.material, call.Range)
}
