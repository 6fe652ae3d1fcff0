package txn

import (
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
)

// Undo puts back what the last compaction of src replaced, and keeps the
// messages that came after it. It is a transaction with no calls, journaled and
// recovered as any other, and its errors mean what those of [Engine.Compact] do.
func Undo(ctx context.Context, journal Journal, src Archive) (Result, error) {
	return own(ctx, journal, src, Options{}.reporter(), request{work: func(o *owner) (Result, error) {
		if o.recovered.Committed() && o.recovered.Checkpoint == "" {
			return o.recovered, nil // it finished the undo that is being asked for again
		}
		snap, err := snapshot(ctx, src)
		if err != nil {
			return refused(err)
		}
		undone, ok := snap.History.Checkpoint()
		if !ok {
			return refused(diag.New(diag.NothingToUndo, ""))
		}
		t := o.begin(nil, "")
		return t.enclose(ctx, func() error {
			if err := t.open(ctx, marker.Plan{Undoes: undone}); err != nil {
				return err
			}
			for _, m := range []marker.Marker{
				{Event: fsm.Finalize},
				{Event: fsm.Decide, Decision: &marker.Decision{Undoes: undone}},
			} {
				if err := t.step(ctx, m); err != nil {
					return err
				}
			}
			return t.apply(ctx)
		})
	}})
}
