package host

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// minRoom is the least room for messages, in tokens, that a refusal is taken to
// leave. A history smaller than that is not what the provider minded.
const minRoom = 1000

// AfterError takes the error of a request to the model. If the provider refused
// it as too large, AfterError compacts. It returns nil only once the history is
// durably smaller: then call [Agent.BeforeRequest] and send again.
//
// Any other error is returned as it is, and so is an [Overflow] that the
// policy leaves alone.
func (a Agent) AfterError(ctx context.Context, refused error) error {
	refusal, ok := Overflow(refused)
	if !ok {
		return refused
	}
	ctx, t, err := a.host.tasks.Begin(ctx, a.source.ID())
	if err != nil {
		return err
	}
	defer t.End()
	o := a.operation()
	v, err := o.lockAndLook(ctx)
	if err != nil {
		return err
	}
	defer o.leaveGate()
	if v.policy.Manual || v.policy.OverflowRetries == NoRetry {
		return refused
	}

	last, retries, learned := o.refusedRequest(v, refusal)
	if retries >= cmp.Or(v.policy.OverflowRetries, defaultRetries) {
		return o.refuse(ctx, diag.Wrap(refused, diag.RetryLimit, "after %d", retries))
	}
	// A job or another replica may have compacted the history since it was sent.
	reduced := v.checkpoint != last.checkpoint && v.size.Tokens < last.size.Tokens
	if !reduced {
		v.room = learned.room(v.stated)
		if refusal.Err.Code == diag.ContextOverflow {
			v.room.Tokens = min(v.room.Tokens, max(last.size.Tokens, v.head.Tokens+minRoom))
		}
		if v, err = o.reduce(ctx, v, refused); err != nil {
			return err
		}
	}
	o.noteRequest(v, false)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limits, o.retries = learned, retries+1
	return nil
}

// refusedRequest returns the request that was refused, how often it has been
// retried, and what the refusal teaches.
func (o *operation) refusedRequest(v view, refusal *txn.CallError) (sent, int, realLimits) {
	o.mu.Lock()
	pending := o.sent.pending
	o.mu.Unlock()
	if !pending { // it did not come from BeforeRequest, so take it to be the history as it is
		o.noteProgress(v)
		o.noteRequest(v, false)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sent.pending = false
	return o.sent, o.retries, o.limits.afterRefusal(refusal, o.sent.size, v.stated)
}

// reduce makes a refused history smaller, or says why it cannot.
func (o *operation) reduce(ctx context.Context, before view, refused error) (view, error) {
	visibleOnly := o.consents(ctx)
	if err := before.checkQuestion(overflow); err != nil {
		return before, o.conclude(ctx, txn.Result{}, err, visibleOnly)
	}
	if failure, waiting := o.backingOff(before, overflow, visibleOnly); waiting {
		return before, failure
	}
	v, err := o.prune(ctx, before)
	v.room = before.room
	if err != nil {
		return v, err
	}
	pruned := v.size.Tokens < before.size.Tokens
	if pruned && !v.pressed() {
		return v, nil
	}
	result, failure := o.compact(ctx, v, overflow, visibleOnly)
	if failure == nil {
		if now, err := o.look(ctx); err != nil || result.Committed() || pruned || now.reducedFrom(v) {
			return now, err
		}
		failure = diag.Wrap(refused, diag.NothingToCompact, "about %d tokens, %d of them in the head", v.size.Tokens, v.head.Tokens)
		_ = o.refuse(ctx, failure)
	}
	o.backOff(v, overflow, visibleOnly, failure)
	return v, failure
}

// noteProgress starts the count of retries afresh once the history has moved on.
func (o *operation) noteProgress(v view) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if v.checkpoint != o.sent.checkpoint || len(v.Messages) != o.sent.messages {
		o.retries = 0
	}
}

// Overflow finds in err a provider's refusal of a request as too large: by
// [diag.ContextOverflow] or [diag.BodyTooLarge] in its chain, or by the
// provider's answer, if an SDK's error has it. A [txn.Summarizer] that is built
// on an SDK returns the refusal, so that the engine can adapt.
func Overflow(err error) (*txn.CallError, bool) {
	if err == nil {
		return nil, false
	}
	refusal := &txn.CallError{Err: diag.Of(err)}
	if errors.As(err, &refusal) || refusal.Err.Code != diag.Internal {
		return refusal, tooLarge(refusal)
	}
	for _, answer := range answersIn(err) {
		if refusal := wire.Classify(http.StatusBadRequest, nil, []byte(answer)); tooLarge(refusal) {
			return refusal, true
		}
	}
	return nil, false
}

// answersIn returns what in err may be a provider's answer. JSON is kept apart
// from other text, as only its error counts: the rest may echo the history.
func answersIn(err error) (answers []string) {
	var sdk interface{ RawJSON() string } // OpenAI's keeps the answer out of its text
	if errors.As(err, &sdk) {
		answers = append(answers, sdk.RawJSON())
	}
	text := err.Error()
	if start, end := strings.Index(text, "{"), strings.LastIndex(text, "}"); 0 <= start && start < end {
		return append(answers, text[start:end+1], text[:start]+text[end+1:])
	}
	return append(answers, text)
}

func tooLarge(refusal *txn.CallError) bool {
	return refusal.Err.Code == diag.ContextOverflow || refusal.Err.Code == diag.BodyTooLarge
}
