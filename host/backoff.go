package host

import (
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
)

// coolDown is how long pressure waits after a failure that may pass.
const coolDown = time.Minute

// A cause is what sets off a compaction that nobody asked for.
type cause int

const (
	pressure cause = iota
	overflow
	anyCause // as a key of session.backoffs
)

// conditions are all that decides how a compaction ends, apart from the history.
type conditions struct {
	model, account string
	limits         guard.Limits // the summariser's
	window         guard.Size
	visibleOnly    bool
}

func (v view) conditions(visibleOnly bool) conditions {
	route := v.summarizer.Route()
	return conditions{route.Model, route.Account, route.Limits, v.stated, visibleOnly}
}

// A backoff remembers a compaction that left a history too large. Without it,
// every request would try again, and pay to fail in the same way. The next try
// waits until the conditions or the history have changed enough to matter.
type backoff struct {
	failure    *diag.Error // nil if there was no more to gain
	conditions conditions
	size       guard.Size
	crowded    bool      // by unread messages, which can be summarised once they are read
	until      time.Time // zero unless the failure may pass
}

// backOff remembers that the history is still too large, after the given failure if any.
func (o *operation) backOff(v view, why cause, visibleOnly bool, failure *diag.Error) {
	s := backoff{failure: failure, conditions: v.conditions(visibleOnly), size: v.size, crowded: v.crowded()}
	switch code := codeOf(failure); {
	case needsConsent(code) || code == diag.ReasoningUnknown:
		why = anyCause
	case code == "" || inherent(code):
	case code == diag.Busy || code == diag.CommitUnknown || needsProof(code) || code.Class() == diag.ClassCancelled:
		return // while the cause lasts, another try makes no call
	case why == overflow:
		return // the caller has the error, and decides whether to go on
	default:
		s.until = time.Now().Add(coolDown)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backoffs[why] = s
}

// backingOff reports whether a compaction would only fail again, and with what failure.
func (o *operation) backingOff(v view, why cause, visibleOnly bool) (*diag.Error, bool) {
	now, crowded := v.conditions(visibleOnly), v.crowded()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, key := range []cause{anyCause, why} {
		s, ok := o.backoffs[key]
		shrunk := !s.size.Within(v.size.Plus(v.step()))
		// No growth takes away the content that a summariser cannot read.
		grown := key != anyCause && (!v.size.Within(s.size.Plus(v.step())) || s.crowded && !crowded)
		if ok && s.conditions == now && !shrunk && !grown && (s.until.IsZero() || time.Now().Before(s.until)) {
			return s.failure, true
		}
		delete(o.backoffs, key)
	}
	return nil, false
}

// inherent reports whether a failure follows from the history and the conditions alone.
func inherent(code diag.Code) bool {
	switch code {
	case diag.HeadTooLarge, diag.IndivisibleUnit, diag.InputTooLarge, diag.CallLimit, diag.NotSmaller,
		diag.TargetExceeded, diag.NothingToCompact:
		return true
	}
	return false
}

// needsConsent reports whether leaving encrypted content out could cure a failure.
func needsConsent(code diag.Code) bool {
	return code == diag.ReplayScopeMismatch || code == diag.ConsentRequired
}

func codeOf(failure *diag.Error) diag.Code {
	if failure == nil {
		return ""
	}
	return failure.Code
}
