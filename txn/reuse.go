package txn

import (
	"context"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// maxRemembered bounds how many earlier calls are searched for summaries to reuse.
const maxRemembered = 4 * planner.MaxTreeCalls

// reuse takes up what earlier transactions paid for: their summaries, and the
// provider's counts of our text.
func (d *draft) reuse(ctx context.Context, journal marker.Reader) error {
	settled, err := marker.Collect(ctx, journal, marker.Query{Family: d.planner.Summaries.Family(), Last: maxRemembered})
	if err != nil {
		return err
	}
	earlier := &earlierCalls{ctx: ctx, journal: journal, holders: map[history.Digest]marker.Marker{}, texts: map[history.Digest]string{}}
	var calls []marker.Call
	for _, m := range settled {
		if !m.Intact() {
			continue // the audit reports it, and it is not ours to trust
		}
		calls = append(calls, *m.Call)
		if m.Call.Code == "" {
			earlier.holders[m.Call.Key] = m
		}
	}
	return d.planner.Reuse(calls, earlier, d.opts.UsePrepared)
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
	return ends[0].Plan.SpanMessages, err
}
