package host

import (
	"context"
	"fmt"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/unread"
)

// prune shortens old tool results if the policy and the source allow it, and
// returns the history as it then is. It stands whatever becomes of a summary.
func (o *operation) prune(ctx context.Context, v view) (view, error) {
	pruner, ok := o.source.(Pruner)
	if !ok || v.policy.PruneBytes == 0 {
		return v, nil
	}
	var meter history.Meter
	start, tokens := len(v.Messages), 0
	for ; start > 0; start-- {
		tokens += meter.Message(v.Messages[start-1])
		if tokens > v.retained() {
			break
		}
	}
	keep := len(v.Messages) - min(start, unread.Start(v.History))
	changed, err := pruner.Prune(ctx, keep, func(text string) string { return cutMiddle(text, v.policy.PruneBytes) })
	if err != nil { // a summary can still do the job
		o.warn(ctx, "tool results not pruned", "code", string(diag.CodeOf(err)))
	} else if changed == 0 {
		return v, nil
	}
	return o.look(ctx)
}

// cutMiddle returns the start and end of text in at most limit bytes, so that
// doing it again changes nothing.
func cutMiddle(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const noteBytes = 64
	room := limit - noteBytes
	from, to := excerpt.Cut(text, room*3/4), excerpt.RuneStart(text, len(text)-room/4)
	return fmt.Sprintf("%s\n[%d bytes pruned]\n%s", text[:from], to-from, text[to:])
}
