package adapter

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/internal/unread"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

// largestTarget is the window in which a checkpoint is at its largest. In a larger
// one only the tail would grow, and bring the next compaction nearer.
const largestTarget = 400_000

// Compact runs one transaction for a running agent. Unless it returns an error, it
// has ended the exchange.
func Compact(ctx context.Context, journal txn.Journal, req Request, out *Output, logger *slog.Logger) error {
	s, err := openSession(req)
	if err != nil {
		return err
	}
	defer s.close()
	// An earlier run may still be watching the log for its checkpoint.
	pollFor(ctx, applyWait+time.Second, func() bool {
		err = compact(ctx, journal, req, live{watched{s}, req.Records, out}, logger)
		return diag.CodeOf(err) != diag.Busy
	})
	return err
}

func compact(ctx context.Context, journal txn.Journal, req Request, src live, logger *slog.Logger) error {
	if _, err := txn.Recover(ctx, journal, src.watched); err != nil {
		return err
	}
	snapshot, err := src.Snapshot(ctx)
	if err != nil {
		return err
	}
	engine := runner.Runner{Journal: journal, Summarizer: extractive.Summarizer{}}
	if req.Model != nil {
		model, err := newAgentModel(req, src.out)
		if err != nil {
			return err
		}
		defer model.close()
		engine.Summarizer = model
	}
	opts := txn.Options{TargetWindow: req.target(snapshot.History), Focus: req.Focus, RecallTool: req.Recall, Logger: logger}
	if opts.Asked = !req.Automatic; req.Automatic {
		opts.Trigger, opts.KeepLast = marker.TriggerTokens, keepUnread(opts.TargetWindow)
	}
	if req.OwnTail {
		opts.KeepTokens, opts.KeepLast = opts.TargetWindow, nil // so that the span ends where the agent's does
	}
	result, err := engine.Compact(ctx, src, opts)
	switch {
	case err != nil || result.Committed():
		return err
	case req.Automatic: // to skip it would leave the agent stuck
		return diag.New(diag.NothingToCompact, "").WithHint("The agent's own compaction may do more.")
	}
	return src.out.send(event{Skip: "compactx found too little to compact."})
}

// keepUnread keeps what the model has yet to read, up to two fifths of the target. That
// is half of a history that was refused, and any more may be why it was.
func keepUnread(target int) func(history.History) int {
	return func(h history.History) int {
		return len(unread.Held(h, func(last []history.Message) bool { return history.History{Messages: last}.Tokens() <= target*2/5 }))
	}
}

// target returns the window that the result must fit. An agent compacts by itself at
// four fifths of the window that it can really use, or more, and that may be far
// less than the one that it believes in.
func (r Request) target(h history.History) int {
	window := min(largestTarget, cmp.Or(r.Window, largestTarget), cmp.Or(h.Window, largestTarget))
	if r.Automatic {
		return min(window, h.Tokens()*5/4)
	}
	return window
}
