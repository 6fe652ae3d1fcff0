package txn

import (
	"context"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

// repeatAfter is how long the journal's last word on a source stands for the same
// refusal again. A stuck session is refused at every request.
const repeatAfter = time.Hour

// Refuse journals why a source was not compacted, where that was settled before
// any transaction opened, so that the audit shows it. The record is a transaction
// that fails at once. [Engine.Compact] calls it for its own refusals.
//
// It writes nothing if another transaction is open, or the last one failed in the
// same way within the hour. Nor does it record a cancellation, a busy source or a
// failure of the journal, none of which says anything of the history.
func Refuse(ctx context.Context, journal Journal, source string, refusal error) error {
	failure := diag.Of(refusal)
	if failure == nil || failure.Code == diag.Busy || failure.Code == diag.Cancelled || failure.Code.Class() == diag.ClassPersistence {
		return nil
	}
	o := &owner{journal: journal, identity: identity{id: source, payer: source}, reporter: Options{}.reporter()}
	return diag.Survive(func() (err error) {
		// Looking first spares a stuck session the lease, which others would find busy.
		if news, err := o.isNews(ctx, failure); !news {
			return err
		}
		if o.lease, err = journal.Acquire(ctx, source); err != nil {
			return diag.Or(err, diag.JournalFailed)
		}
		defer o.release(ctx)
		if news, err := o.isNews(ctx, failure); !news {
			return err
		}
		t := o.begin(nil, "")
		if err := t.open(ctx, marker.Plan{Refused: true}); err != nil {
			return err
		}
		return t.closeAfter(ctx, failure)
	})
}

// isNews reads the end of the source's chain, and reports whether a refusal should follow it.
func (o *owner) isNews(ctx context.Context, failure *diag.Error) (bool, error) {
	last, err := marker.Collect(ctx, o.journal, marker.Query{Source: o.identity.id, Last: 1})
	if len(last) == 0 {
		return err == nil, err
	}
	o.last = last[0]
	ended := o.last.Outcome
	return ended != nil && (ended.Code != failure.Code || time.Since(o.last.Time) >= repeatAfter), nil
}
