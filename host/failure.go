package host

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// A failure is how the last compaction failed. The journal lacks its hint, and
// has no word of one that found the source busy or could not be written.
type failure struct {
	operation   uuid.UUID
	code        diag.Code
	hint        string
	visibleOnly bool
	at          time.Time
}

// refuse journals a failure that came before any transaction, and returns it. A
// source that cannot be read is left out, as every request would fail with it anyway.
func (o *operation) refuse(ctx context.Context, err error) error {
	if diag.CodeOf(err) != diag.SourceUnreadable {
		_ = txn.Refuse(ctx, o.host.config.Journal, o.source.ID(), err) // the caller has the failure itself
	}
	return err
}

// conclude remembers how a compaction ended, and returns its failure if any.
func (o *operation) conclude(ctx context.Context, result txn.Result, err error, visibleOnly bool) *diag.Error {
	failed := diag.Of(err)
	var last *failure
	if failed != nil {
		if result.ID == uuid.Nil {
			_ = o.refuse(ctx, failed)
		}
		if needsConsent(failed.Code) && !visibleOnly {
			offer := *failed
			failed = offer.WithHint(consentHint)
		}
		last = &failure{result.ID, failed.Code, failed.Hint, visibleOnly, time.Now()}
		if last.operation == uuid.Nil {
			last.operation = uuid.New()
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failure = last
	if result.Committed() {
		clear(o.backoffs)
		o.preparation.drop()
	}
	return failed
}

// consentHint is for a failure that consent would cure.
const consentHint = "To summarise without the encrypted reasoning, turn the visible-history policy on, or consent for one compaction."
