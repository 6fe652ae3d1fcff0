package adapter

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

// Compact runs one transaction for a running agent. Unless it returns an error, it
// has ended the exchange.
func Compact(ctx context.Context, journal txn.Journal, req Request, out *Output, logger *slog.Logger) error {
	s, err := openSession(req)
	if err != nil {
		return err
	}
	defer s.close()
	src := live{watched{s}, req.Records, out}
	if err := closeEarlier(ctx, journal, src.watched); err != nil {
		return err
	}
	snapshot, err := src.Snapshot(ctx)
	if err != nil {
		return err
	}
	engine := runner.Runner{Journal: journal, Summarizer: extractive.Summarizer{}}
	if req.Model != nil {
		model, err := newAgentModel(req, out)
		if err != nil {
			return err
		}
		defer model.close()
		engine.Summarizer = model
	}
	opts := txn.Options{TargetWindow: req.target(snapshot.History), Focus: req.Focus, RecallTool: req.Recall, Logger: logger}
	if req.OwnTail {
		opts.KeepTokens = guard.Unlimited // so that the span ends where the agent's does
	}
	result, err := engine.Compact(ctx, src, opts)
	switch {
	case err != nil || result.Committed():
		return err
	case req.Automatic: // to skip it would leave the agent stuck
		return diag.New(diag.NothingToCompact, "").WithHint("The agent's own compaction may do more.")
	}
	return out.send(event{Skip: "compactx found too little to compact."})
}

// closeEarlier closes a transaction that an earlier run left open. That run may
// still be watching the log, so it is waited for.
func closeEarlier(ctx context.Context, journal txn.Journal, src watched) (err error) {
	pollFor(ctx, applyWait+time.Second, func() bool {
		_, err = txn.Recover(ctx, journal, src)
		return diag.CodeOf(err) != diag.Busy
	})
	return err
}

// target returns the window that the result must fit. An agent compacts by itself at
// four fifths of the window that it can really use, or more, and that may be far
// less than the one that it believes in.
func (r Request) target(h history.History) int {
	window := min(cmp.Or(r.Window, guard.Unlimited), cmp.Or(h.Window, guard.Unlimited))
	if r.Automatic {
		window = min(window, h.Tokens()*5/4)
	}
	if window == guard.Unlimited {
		return 0
	}
	return window
}
