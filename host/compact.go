package host

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/unread"
	"github.com/compactx/compactx/txn"
)

// maxRestarts is how often one automatic compaction starts again after
// something else got in its way.
const maxRestarts = 4

// compact runs a compaction that nobody asked for. The turn depends on it, so it
// waits for another replica, and starts again if the account or the head changes
// under it. With no failure and no commit, there was nothing left to do.
func (o *operation) compact(ctx context.Context, v view, why cause, visibleOnly bool) (txn.Result, *diag.Error) {
	for restarts := 0; ; restarts++ {
		result, err := o.transact(ctx, o.source, v, v.automatic(why), visibleOnly)
		if result.Committed() && !result.Recovered {
			o.noteUnseen(ctx, result.ReplacedMessages-unread.Start(v.History))
		}
		if err == nil || restarts == maxRestarts {
			return result, o.conclude(ctx, result, err, visibleOnly)
		}
		now, passed := o.afterObstacle(ctx, v, result, diag.CodeOf(err))
		if !passed {
			if ctx.Err() != nil && result.ID == uuid.Nil { // it ended the wait
				err = diag.Stopped(ctx)
			}
			return result, o.conclude(ctx, result, err, visibleOnly)
		}
		if why == overflow && now.reducedFrom(v) || why == pressure && !now.pressed() {
			return txn.Result{}, o.conclude(ctx, txn.Result{}, nil, visibleOnly)
		}
		if why == overflow {
			now.room = v.room
		}
		if err := now.checkQuestion(why); err != nil {
			return txn.Result{}, o.conclude(ctx, txn.Result{}, err, visibleOnly)
		}
		v = now
	}
}

// afterObstacle reports whether what failed a compaction of v has passed, and
// returns the history as it then is.
func (o *operation) afterObstacle(ctx context.Context, v view, result txn.Result, code diag.Code) (now view, passed bool) {
	var err error
	switch {
	case code == diag.Busy && result.ID == uuid.Nil:
		if o.awaitOwner(ctx, o.source.ID()) != nil {
			return v, false
		}
		now, err = o.look(ctx)
		passed = true
	case code == diag.ProofRevoked || code == diag.ProofExpired:
		now, err = o.look(ctx)
		passed = now.proof != nil && now.proof != v.proof
	case code == diag.SourceChanged: // no summary depends on the head, so none is paid for again
		now, err = o.look(ctx)
		passed = now.Digest(0) != v.Digest(0) && markOf(v.Messages).starts(now.Messages)
	}
	return now, passed && err == nil
}

// noteUnseen remembers, for the next request, that so many messages were summarised unread.
func (o *operation) noteUnseen(ctx context.Context, messages int) {
	if messages <= 0 {
		return
	}
	o.warn(ctx, "messages summarised before the model saw them", "messages", messages)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unseen += messages
}
