package pi

import (
	"context"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

var _ agentlog.Handover = (*log)(nil)

// Offered takes the ID of pi's leaf, after which the log may have no message. An
// extension can say only where the tail starts, so that has to be after the last signed thinking.
func (l *log) Offered(records []string) (history.History, bool) {
	h := l.history
	for i, m := range h.Messages {
		if _, bound := m.Unbind(nil); bound {
			h.KeepFrom = max(h.KeepFrom, i+1)
		}
	}
	for _, e := range slices.Backward(l.path) {
		if found := slices.Contains(records, e.id); found || e.kind == spoken {
			return h, found
		}
	}
	return h, false
}

// Tail names only the first entry to keep, as pi keeps all from there on.
func (l *log) Tail(_ context.Context, _ agentlog.File, count int, _ []string) ([]agentlog.Kept, error) {
	for _, e := range l.shown[count:] {
		if e.kind == spoken {
			return []agentlog.Kept{{ID: e.id}}, nil
		}
	}
	return nil, nil
}
