package txn

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
)

// An Event is a transition that has been journaled. Its marker has no Text.
type Event struct {
	marker.Marker
	// Done summaries have been written, of Total that are expected. Total
	// changes when the plan does.
	Done, Total int
}

// A reporter tells a host of transitions and waits.
type reporter struct {
	observer func(Event)
	onWait   func(Wait)
	logger   *slog.Logger
}

func (r reporter) report(ctx context.Context, e Event, opened time.Time) {
	written := len(e.Text)
	e.Text = ""
	level, attrs := slog.LevelDebug, []slog.Attr{
		slog.String("txn", e.Txn.String()), slog.String("source", e.Source), slog.String("state", string(e.State)),
	}
	switch {
	case e.Plan != nil:
		level = slog.LevelInfo
		attrs = append(attrs, slog.String("strategy", e.Plan.Strategy), slog.String("model", e.Plan.Model),
			slog.Int("tokens", e.Plan.Tokens), slog.Int("planned_calls", e.Plan.Calls), slog.Int("max_calls", e.Plan.Budget),
			slog.String("trigger", cmp.Or(string(e.Plan.Trigger), "demand")), slog.Int("span_tokens", e.Plan.SpanTokens),
			slog.Int("window", e.Plan.Limits.Window), slog.Bool("visible_history", e.Plan.VisibleHistory))
	case e.Call != nil:
		attrs = append(attrs, slog.Int("call", e.Call.Number), slog.String("purpose", string(e.Call.Purpose)),
			slog.String("range", e.Call.Range.String()), slog.Int("tokens", e.Call.Input.Tokens), slog.Int("bytes", e.Call.Input.Bytes))
		if e.Event == fsm.Settle {
			attrs = append(attrs, slog.Int("summary_bytes", written), slog.Int64("millis", e.Call.Millis), slog.String("code", string(e.Call.Code)))
		}
	case e.Outcome != nil && e.Outcome.Code != "":
		level = slog.LevelWarn
		attrs = append(attrs, slog.Int("calls", e.Outcome.Calls), slog.String("code", string(e.Outcome.Code)))
	case e.Outcome != nil:
		level = slog.LevelInfo
		attrs = append(attrs, slog.Int("calls", e.Outcome.Calls), slog.Int("tokens", e.Outcome.TokensAfter))
	}
	if e.Outcome != nil {
		attrs = append(attrs, slog.Int64("total_millis", e.Time.Sub(opened).Milliseconds()))
	}
	r.logger.LogAttrs(ctx, level, "compaction "+string(e.Event), attrs...)
	if r.observer != nil {
		r.observer(e)
	}
}

func (r reporter) waiting(ctx context.Context, txn uuid.UUID, wait Wait) {
	r.logger.InfoContext(ctx, "compaction waits", "txn", txn, "code", string(wait.Reason), "for", time.Until(wait.Until).Round(time.Millisecond))
	if r.onWait != nil {
		r.onWait(wait)
	}
}
