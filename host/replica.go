package host

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// This file deals with the other processes on a journal, alive or dead.

// A lease cannot be waited for, so it is tried again after pauses that double.
const firstPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond

// awaitOwner returns once the source with the given ID has no owner.
func (o *operation) awaitOwner(ctx context.Context, id string) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		lease, err := o.host.config.Journal.Acquire(ctx, id)
		if err == nil {
			return lease.Release(context.WithoutCancel(ctx))
		}
		if !errors.Is(err, diag.Busy) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return diag.Stopped(ctx)
		}
	}
}

// leftOpen reports whether the journal shows a transaction open on a source.
// A journal that cannot be read shows none: a request needs it only to compact.
func (o *operation) leftOpen(ctx context.Context, id string) bool {
	open, _ := marker.Collect(ctx, o.host.config.Journal, marker.Query{Source: id, Unclosed: true})
	return len(open) > 0
}

// recover finishes a transaction that a dead owner left open, and returns it if
// it committed. It cannot wait for the next compaction: if the owner died just
// after the source took its checkpoint, that is a whole window away, and by then
// the history may no longer show that it did.
func (o *operation) recover(ctx context.Context) txn.Result {
	if !o.leftOpen(ctx, o.source.ID()) || !o.tryGate() {
		return txn.Result{}
	}
	defer o.leaveGate()
	result, err := txn.Recover(ctx, o.host.config.Journal, o.source)
	if err != nil && !errors.Is(err, diag.Busy) {
		o.warn(ctx, "compaction not recovered", "code", string(diag.CodeOf(err)))
	}
	if !result.Committed() {
		return txn.Result{}
	}
	_ = o.conclude(ctx, result, nil, false) // there is no failure to return
	return result
}
