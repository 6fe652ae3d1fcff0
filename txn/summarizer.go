package txn

import (
	"context"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/spec"
)

// A Summarizer makes physical calls on one route. It is safe for concurrent use.
type Summarizer interface {
	// Route describes where calls go. It does not change.
	Route() Route

	// Summarize makes exactly one request, and never retries. It sends nothing
	// once ctx is done, and returns soon after.
	//
	// It reports how the model finished and leaves the judging to the engine,
	// which takes only a reply that has names or phrases from across the request.
	// A failure that the engine can act on is a [*CallError].
	Summarize(ctx context.Context, req Request) (Reply, error)
}

type (
	// A Route is a model, the account that pays for it, and its limits.
	Route = spec.Route
	// A Price is what a route charges.
	Price = spec.Price
	// A Request is what one call sends.
	Request = spec.Request
	// An Allowance is what a provider said of its limits on rate.
	Allowance = spec.Allowance
	// A Bucket is one of those limits, and how much of it is left.
	Bucket = spec.Bucket
	// A Recollection says when a model is shown the encrypted reasoning of earlier turns.
	Recollection = spec.Recollection
)

// The values of a route's Recollection.
const (
	RecollectsAlways    = spec.RecollectsAlways
	RecollectsFromStart = spec.RecollectsFromStart
	RecollectsNever     = spec.RecollectsNever
)

// A Reply is what a model answered.
type Reply struct {
	Text   string
	Finish marker.Finish
	Usage  *marker.Usage // nil if the provider reported none

	Allowance Allowance
	// Sealed means that the summary is encrypted, and Text holds it in that form. It
	// cannot be judged, so only the last call of a SummaryOnly run may give one.
	Sealed bool
}

// A CallError is a provider's refusal of a call, with what can be learned from it.
type CallError struct {
	Err *diag.Error

	Limit      int // for an overflow: the limit in tokens, if the provider names it
	Counted    int // for an overflow: its exact count of the input, if it names one
	MaxOutput  int // for a cap that is too high: the limit on output, if it names one
	Allowance  Allowance
	RetryAfter time.Duration // the wait that it advises, if any
	Permanent  bool          // it says, or it is plain, that the same request would fail again
}

func (e *CallError) Error() string { return e.Err.Error() }

func (e *CallError) Unwrap() error { return e.Err }
