package dsh

import (
	"context"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

var _ agentlog.Handover = (*log)(nil)

// Offered takes the ID of the last message that DSH is going to replace. DSH has
// chosen its tail by then, so the checkpoint must reach at least that far.
func (l *log) Offered(records []string) (history.History, bool) {
	last := slices.IndexFunc(l.surface, func(n node) bool { return n.id != "" && slices.Contains(records, n.id) })
	h := l.history
	h.KeepFrom, _ = slices.BinarySearch(l.shown, last+1)
	return h, last >= 0
}

// Tail has nothing to say, for the same reason.
func (*log) Tail(context.Context, agentlog.File, int, []string) ([]agentlog.Kept, error) {
	return nil, nil
}
