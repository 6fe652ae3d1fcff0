package host

import (
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// A failure is how the last compaction failed. The journal has no word of one
// that never opened a transaction, or could not close it.
type failure struct {
	operation   uuid.UUID
	code        diag.Code
	hint        string
	visibleOnly bool
	at          time.Time
}

// conclude remembers how a compaction ended, and returns its failure if any.
func (o *operation) conclude(result txn.Result, err error, visibleOnly bool) *diag.Error {
	failed := diag.Of(err)
	var last *failure
	if failed != nil {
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
