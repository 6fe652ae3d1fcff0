package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/marker"
)

// A Journal gives the planner what it needs to know of an earlier call.
type Journal interface {
	// Text returns the call's summary, or "" if that has been purged.
	Text(marker.Call) (string, error)
	// SpanMessages returns the span that the call's compaction set out with.
	SpanMessages(marker.Call) (int, error)
}

// Reuse takes up the summaries of earlier calls in this family, which are given
// oldest first. With anyEnd, it moves the span's end to suit summaries that need no
// further call, as long as the tail still fits.
func (p *Planner) Reuse(calls []marker.Call, journal Journal, anyEnd bool) error {
	for _, call := range calls {
		p.Learn(call)
	}
	p.Provider.clipping.conclude()
	calls = slices.DeleteFunc(slices.Clone(calls), func(call marker.Call) bool { return !p.summarises(call) })
	slices.Reverse(calls) // of two that are alike, the newer is taken
	p.refit()
	for _, call := range calls {
		if err := p.follow(call, journal); err != nil {
			return err
		}
	}
	earliest, latest := p.span.end, p.span.end
	if anyEnd {
		earliest, latest = p.target().ends()
		earliest = min(earliest, p.span.end)
	}
	if err := p.adoptFinal(calls, journal, earliest, latest); err != nil || p.adopted != nil {
		return err
	}
	if anyEnd && p.joins() {
		if err := p.adoptParts(calls, journal, earliest, latest); err != nil || p.adopted != nil {
			return err
		}
	}
	if p.config.OneCall {
		return nil // building on a summary of a part could take a second call
	}
	parts, err := p.parts(calls, journal, *p.span)
	for _, part := range parts {
		p.Summaries.Add(part)
	}
	return err
}

// summarises reports whether an earlier call gave a summary of this very history.
func (p *Planner) summarises(call marker.Call) bool {
	r := call.Range
	inside := r.From.Message >= 0 && r.From.Compare(r.To) < 0 && r.To.Compare(history.Position{Message: p.span.count()}) <= 0
	return call.Code == "" && !p.Provider.clipping.spoils(call.Input.Tokens, call.Counted) && inside && p.Summaries.key(call.Purpose, r) == call.Key
}

// follow lengthens the span to take in a summary that ends past it, if that
// summary's compaction began with no longer a span than ours. It must then have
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

// adopt settles on a span, for which whole is a summary that is made of the given
// parts. No call has been planned yet, so here alone the span may also get shorter.
func (p *Planner) adopt(s span, whole *Summary, parts ...Summary) {
	*p.span, p.adopted = s, whole
	for _, part := range parts {
		p.Summaries.Add(part)
	}
}

// endsWithin reports whether a span may end where r does.
func (p *Planner) endsWithin(r history.Range, earliest, latest int) bool {
	return earliest <= r.To.Message && r.To.Message <= latest && p.span.between(r.To)
}

// adoptFinal looks for a final summary that makes a checkpoint which passes the
// guards and is not far longer than is wanted now. It prefers the longest span.
func (p *Planner) adoptFinal(calls []marker.Call, journal Journal, earliest, latest int) error {
	if p.config.Goal.finalCall().callers {
		return p.adoptReply(calls, journal)
	}
	calls = slices.Clone(calls)
	slices.SortStableFunc(calls, func(a, b marker.Call) int { return b.Range.To.Compare(a.Range.To) })
	for _, call := range calls {
		if call.Purpose != marker.PurposeFinal || !p.endsWithin(call.Range, earliest, latest) {
			continue
		}
		whole, err := p.stored(call, journal)
		if err != nil {
			return err
		}
		s := p.span.at(call.Range.To.Message)
		if whole.Text != "" && p.suits(s, whole.Text) && p.commits(s, whole.Text) {
			p.adopt(s, &whole, whole)
			return nil
		}
	}
	return nil
}

// adoptReply looks for the answer to this very request of the caller's. It was judged
// when it came, and cannot be judged again: it may be encrypted.
func (p *Planner) adoptReply(calls []marker.Call, journal Journal) error {
	i := slices.IndexFunc(calls, func(call marker.Call) bool {
		return call.Purpose == marker.PurposeFinal && call.Range == p.span.whole()
	})
	if i < 0 || p.config.Goal.finalCall().key == "" {
		return nil
	}
	text, err := journal.Text(calls[i])
	if whole := SummaryOf(calls[i], text); text != "" && p.commits(*p.span, text) {
		p.adopt(*p.span, &whole, whole)
	}
	return err
}

// suits reports whether a stored summary of s is about as long as is wanted now. A
// record is free to make again, so it has to be just so.
func (p *Planner) suits(s span, summary string) bool {
	tokens, room := s.meter.Count(summary), min(p.target().summaryRoom(s), p.Provider.summaryRoom(p.Provider.textCap()))
	if p.config.Route.Promptless && checkpoint.IsRecord(summary) {
		return room*9/10 <= tokens && tokens <= room*102/100 || tokens < room && !strings.Contains(summary[len(checkpoint.RecordPreface):], "[…")
	}
	return tokens <= 2*max(room, minSummaryTokens)
}

// adoptParts looks for the longest span whose parts all have summaries that can be joined.
func (p *Planner) adoptParts(calls []marker.Call, journal Journal, earliest, latest int) error {
	parts, err := p.parts(calls, journal, p.span.at(latest))
	var covered history.Position
	if gap := slices.IndexFunc(parts, func(part Summary) bool {
		from := covered
		covered = part.Range.To
		return part.Range.From != from
	}); gap >= 0 {
		parts = parts[:gap]
	}
	for ; err == nil && len(parts) > 0; parts = parts[:len(parts)-1] {
		if last := parts[len(parts)-1].Range; p.endsWithin(last, earliest, latest) {
			s := p.span.at(last.To.Message)
			if whole := p.join(s, parts); whole != nil {
				p.adopt(s, whole, parts...)
				break
			}
		}
	}
	return err
}

// stored returns the summary of an earlier call. It has no text if it is gone, or
// is no summary: the release that stored it may have judged less strictly.
func (p *Planner) stored(call marker.Call, journal Journal) (Summary, error) {
	text, err := journal.Text(call)
	if text != "" && !p.isSummaryOf(call.Range, text) {
		text = ""
	}
	return SummaryOf(call, text), err
}

// parts goes through s from its start, and at each point takes the stored summary
// that reaches furthest.
func (p *Planner) parts(calls []marker.Call, journal Journal, s span) (parts []Summary, _ error) {
	calls = slices.DeleteFunc(slices.Clone(calls), func(call marker.Call) bool { return !p.canBuildOn(call, s) })
	slices.SortStableFunc(calls, func(a, b marker.Call) int {
		return cmp.Or(a.Range.From.Compare(b.Range.From), b.Range.To.Compare(a.Range.To))
	})
	var covered history.Position
	for _, call := range calls {
		if call.Range.From.Compare(covered) < 0 {
			continue
		}
		part, err := p.stored(call, journal)
		if err != nil {
			return nil, err
		}
		if part.Text != "" && p.Capacity.Mergeable(part.Text) && p.config.Strategy.buildsOn(p, part) {
			parts, covered = append(parts, part), call.Range.To
		}
	}
	return parts, nil
}

// canBuildOn reports whether a call's summary can stand for a part of s.
//
// A final summary can, as when the history has grown since, with two exceptions.
// One that answers the host's own directive may be anything but notes. And one
// of this whole span has just been turned down by adoptFinal, so only the summaries
// that it was made from are of use.
func (p *Planner) canBuildOn(call marker.Call, s span) bool {
	hostsForm := p.config.Directive != "" || p.config.Goal.finalCall().callers
	if call.Purpose == marker.PurposeFinal && (hostsForm || call.Range == s.whole()) {
		return false
	}
	return s.covers(call.Range)
}
