package txn

import (
	"context"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// maxRemembered bounds how many earlier calls are searched for summaries to reuse.
const maxRemembered = 4 * maxTreeCalls

// remember takes up what earlier transactions paid for: their summaries, and
// the provider's counts of our text.
func (d *draft) remember(ctx context.Context, journal marker.Reader) error {
	settled, err := marker.Collect(ctx, journal, marker.Query{Family: d.planner.Family(), Last: maxRemembered})
	if err != nil {
		return err
	}
	// The audit reports a marker that is not intact. It is not ours to trust.
	settled = slices.DeleteFunc(settled, func(m marker.Marker) bool { return !m.Intact() })
	for _, m := range settled {
		d.planner.Learn(*m.Call)
	}
	var usable []marker.Call
	texts := summaries{journal: journal, holders: map[history.Digest]marker.Marker{}, fetched: map[history.Digest]string{}}
	for _, m := range settled {
		if d.planner.Usable(*m.Call) {
			usable, texts.holders[m.Call.Key] = append(usable, *m.Call), m
		}
	}
	for _, call := range usable {
		if err := d.follow(ctx, journal, texts.holders[call.Key]); err != nil {
			return err
		}
	}
	for _, call := range d.planner.Finals(usable, d.opts.UsePrepared) {
		text, err := texts.fetch(ctx, call)
		if err != nil {
			return err
		}
		if d.planner.Adopt(call, text) {
			d.final = &planner.Summary{Range: call.Range, Text: text, Unread: call.Unread}
			return nil
		}
	}
	if d.opts.Segmentation == SegmentNever {
		return nil // building on a summary of a part would take a second call
	}
	return d.planner.Reuse(usable, func(call marker.Call) (string, error) { return texts.fetch(ctx, call) })
}

// follow lengthens the span to take in a summary that ends past it, if its
// transaction began with no longer a span than ours. A provider's refusal then
// made it keep less, and we would only pay to be told the same.
func (d *draft) follow(ctx context.Context, journal marker.Reader, settled marker.Marker) error {
	if d.planner.Covers(settled.Call.Range) {
		return nil
	}
	ends, err := marker.Collect(ctx, journal, marker.Query{Txn: settled.Txn, Ends: true})
	if len(ends) > 0 && ends[0].Plan != nil {
		d.planner.Extend(ends[0].Plan.SpanMessages, settled.Call.Range.To)
	}
	return err
}

// summaries fetches journaled summaries, a transaction's at a time.
type summaries struct {
	journal marker.Reader
	holders map[history.Digest]marker.Marker // by key, the newest marker of each
	fetched map[history.Digest]string        // by the marker's hash
}

func (s *summaries) fetch(ctx context.Context, call marker.Call) (string, error) {
	holder := s.holders[call.Key]
	if text, ok := s.fetched[holder.Hash]; ok {
		return text, nil
	}
	markers, err := marker.Collect(ctx, s.journal, marker.Query{Txn: holder.Txn, WithText: true})
	for _, m := range markers {
		if m.Intact() {
			s.fetched[m.Hash] = m.Text
		}
	}
	return s.fetched[holder.Hash], err
}
