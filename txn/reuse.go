package txn

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// maxRemembered bounds how many earlier calls are searched for summaries to reuse.
const maxRemembered = 4 * planner.MaxTreeCalls

// reuse takes up what earlier transactions paid for: their summaries, and the
// provider's counts of our text.
func (d *draft) reuse(ctx context.Context, journal marker.Reader, source string) error {
	settled, err := marker.Collect(ctx, journal, marker.Query{Family: d.planner.Summaries.Family(), Last: maxRemembered})
	if err != nil {
		return err
	}
	if len(settled) > 0 {
		d.plan.BuildsOn = settled[len(settled)-1].Hash
	}
	retired, err := countRetired(ctx, journal, source, settled)
	if err != nil {
		return err
	}
	earlier := &earlierCalls{ctx: ctx, journal: journal, holders: map[history.Digest]marker.Marker{}, texts: map[history.Digest]string{}}
	var calls []marker.Call
	for i, m := range settled {
		if !m.Intact() {
			continue // the audit reports it, and it is not ours to trust
		}
		call := *m.Call
		if i < retired {
			call.Key = history.Digest{} // its summary is of no use, but what it showed of the provider still is
		} else if call.Code == "" {
			earlier.holders[call.Key] = m
		}
		calls = append(calls, call)
	}
	return d.planner.Reuse(calls, earlier, d.opts.UsePrepared)
}

// countRetired returns how many of a family's settled calls, from the oldest, a
// checkpoint that was undone may have been made from. Whoever undid it wants another.
//
// The undo was on this source, or on one that paid for some of the calls.
func countRetired(ctx context.Context, journal marker.Reader, source string, settled []marker.Marker) (retired int, _ error) {
	sources := map[string]bool{}
	for _, m := range settled {
		sources[strings.TrimPrefix(m.Source, previewPrefix)], sources[strings.TrimPrefix(source, previewPrefix)] = true, true
	}
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		ends, err := marker.Collect(ctx, journal, marker.Query{Source: source, Ends: true, Last: maxRemembered})
		if err != nil {
			return 0, err
		}
		for _, undone := range undoneIn(ends) {
			for i, m := range settled {
				if m.Txn == undone.Txn || m.Hash == undone.Plan.BuildsOn {
					retired = max(retired, i+1)
				}
			}
		}
	}
	return retired, nil
}

// undoneIn returns the markers that opened the transactions which were undone, or
// may have been: an undo that is still open counts.
func undoneIn(ends []marker.Marker) (undone []marker.Marker) {
	opened := map[uuid.UUID]marker.Marker{}
	for _, m := range ends {
		if m.Plan != nil {
			opened[m.Txn] = m
		} else if m.State == fsm.ClosedFailed {
			delete(opened, m.Txn)
		}
	}
	for _, m := range opened {
		if first, found := opened[m.Plan.Undoes]; found {
			undone = append(undone, first)
		}
	}
	return undone
}

// earlierCalls answers the planner's questions from the journal, for the length
// of one call of reuse.
type earlierCalls struct {
	ctx     context.Context
	journal marker.Reader
	holders map[history.Digest]marker.Marker // by key, the newest marker with that summary
	texts   map[history.Digest]string        // by the marker's hash
}

// Text fetches all the summaries of a transaction at once, as the others are
// likely to be wanted next.
func (e *earlierCalls) Text(call marker.Call) (string, error) {
	holder := e.holders[call.Key]
	if text, ok := e.texts[holder.Hash]; ok {
		return text, nil
	}
	markers, err := marker.Collect(e.ctx, e.journal, marker.Query{Txn: holder.Txn, WithText: true})
	for _, m := range markers {
		if m.Intact() {
			e.texts[m.Hash] = m.Text
		}
	}
	return e.texts[holder.Hash], err
}

func (e *earlierCalls) SpanMessages(call marker.Call) (int, error) {
	ends, err := marker.Collect(e.ctx, e.journal, marker.Query{Txn: e.holders[call.Key].Txn, Ends: true})
	if len(ends) == 0 || ends[0].Plan == nil {
		return guard.Unlimited, err
	}
	return cmp.Or(ends[0].Plan.FirstSpan, ends[0].Plan.SpanMessages), err
}
