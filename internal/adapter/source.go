package adapter

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/txn"
)

// Agents write their logs a moment after the fact. These bound the wait for the
// records that are to be compacted, and then for the checkpoint.
const (
	flushWait, applyWait = 2 * time.Second, 10 * time.Second
	pollInterval         = 10 * time.Millisecond
)

// pollFor calls done until it reports true, and reports whether it did so in time.
func pollFor(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}

// A watched source is a session that applies nothing. It serves to close a
// transaction whose checkpoint was handed over earlier, by what the log shows.
type watched struct{ *session }

func (w watched) ID() string      { return w.path }
func (w watched) Applier() string { return w.agent.Name() }

func (w watched) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	if err := w.read(ctx); err != nil {
		return txn.Snapshot{}, err
	}
	return txn.Snapshot{History: w.log.History()}, nil
}

func (w watched) Replaced(ctx context.Context, visit func(history.Message)) error {
	return w.log.Replaced(ctx, w.file(), visit)
}

func (w watched) Apply(ctx context.Context, r history.Replacement) error {
	if err := w.read(ctx); err != nil || w.holds(r.ID) {
		return err
	}
	return diag.New(diag.SourceChanged, "the agent went on without the checkpoint")
}

// A live source is a session whose agent is waiting for a checkpoint.
type live struct {
	watched
	records []string
	out     *Output
}

// Snapshot waits for the log to catch up with the agent.
func (l live) Snapshot(ctx context.Context) (snapshot txn.Snapshot, err error) {
	agreed := pollFor(ctx, flushWait, func() (ok bool) {
		if err = l.read(ctx); err != nil {
			return true
		}
		if log, can := l.log.(agentlog.Handover); can {
			snapshot.History, ok = log.Offered(l.records)
		}
		return ok
	})
	if !agreed {
		return snapshot, diag.New(diag.SourceUnreadable, "the session's log is not where the agent is").
			WithHint("It catches up with the next message that you send.")
	}
	return snapshot, err
}

// Apply hands the checkpoint over, and waits until the log has it or the agent goes on
// without it. Even then the agent may yet write it, so the next run has to say.
func (l live) Apply(ctx context.Context, r history.Replacement) error {
	tail, err := l.log.(agentlog.Handover).Tail(ctx, l.file(), r.Count, l.records)
	if err != nil {
		return diag.Wrap(err, diag.WriteFailed, "the tail could not be read")
	}
	notice := fmt.Sprintf("%s -> %s tokens, in transaction %.8s", humanize.Comma(int64(r.TokensBefore)), humanize.Comma(int64(r.TokensAfter)), r.ID)
	if err := l.out.send(event{Checkpoint: &handover{r.ID, r.Checkpoint, tail, r.TokensBefore, r.TokensAfter, notice}}); err != nil {
		return diag.Wrap(err, diag.WriteFailed, "the agent has stopped listening")
	}
	before := l.replies()
	pollFor(ctx, applyWait, func() bool { return l.read(ctx) == nil && (l.holds(r.ID) || l.replies() > before) })
	if !l.holds(r.ID) {
		return diag.New(diag.CommitUnknown, "the agent's log does not show the checkpoint yet")
	}
	return nil
}
