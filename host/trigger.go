package host

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

// A Request is a history that is ready to send.
type Request struct {
	History history.History
	// Tokens is an estimate of History, and Window how many such tokens the
	// model is thought to take. Window is 0 if a Manual policy needs none.
	Tokens, Window int

	// Compaction describes the one that was run for this request, if any.
	Compaction txn.Result
	// Failure is why it failed. History is as it was, and may well still fit:
	// if it does not, [Agent.AfterError] tries again or says why it cannot.
	Failure *diag.Error
}

// A sent is what is remembered of the last request.
type sent struct {
	checkpoint uuid.UUID
	size       guard.Size
	messages   int
	pending    bool // no refusal of it has been handled
}

// noteRequest takes v for the request that goes next.
func (o *operation) noteRequest(v view, pending bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sent = sent{v.checkpoint, v.size, len(v.Messages), pending}
}

// BeforeRequest returns the history to send to the model. It compacts first if
// the history is above the policy's threshold, on the caller's goroutine.
//
// An error means that there is nothing to send. A compaction that fails is not
// an error, and is not tried again until that could end differently.
func (a Agent) BeforeRequest(ctx context.Context) (Request, error) {
	ctx, t, err := a.host.tasks.Begin(ctx, a.source.ID())
	if err != nil {
		return Request{}, err
	}
	defer t.End()
	o := a.operation()
	v, err := o.look(ctx)
	if err != nil {
		return Request{}, err
	}
	o.noteProgress(v)
	o.notePressure(ctx, v)

	var r Request
	switch {
	case v.policy.Manual:
	case !v.windowKnown():
		err = diag.New(diag.WindowUnknown, "model %q", v.model).WithHint("Set Policy.Window, or the history's Window.")
	case v.pressed():
		v, err = o.relieve(ctx, &r)
	case v.policy.Prepare:
		v, err = o.prepare(ctx, v)
	}
	if err != nil {
		return Request{}, err
	}
	r.History, r.Tokens = v.History, v.size.Tokens
	if v.windowKnown() {
		r.Window = v.room.Tokens
	}
	o.noteRequest(v, true)
	return r, nil
}

// notePressure warns once each time that the history passes the trigger.
func (o *operation) notePressure(ctx context.Context, v view) {
	o.mu.Lock()
	warned := o.warned
	o.warned, o.headReported = v.pressed(), o.headReported && v.pressed()
	o.mu.Unlock()
	if v.pressed() && !warned {
		o.warn(ctx, "context under pressure", "tokens", v.size.Tokens, "window", v.room.Tokens, "bytes", v.size.Bytes)
	}
}

// relieve brings a history below the trigger if it can, says in r how that
// went, and returns the history as it then is.
func (o *operation) relieve(ctx context.Context, r *Request) (view, error) {
	v, err := o.lockAndLook(ctx)
	if err != nil {
		return v, err
	}
	defer o.leaveGate()
	if tooLarge, failure := o.checkHead(ctx, v); tooLarge || !v.pressed() {
		r.Failure = failure
		return v, nil
	}
	visibleOnly := o.consents(ctx)
	if _, held := o.backingOff(v, pressure, visibleOnly); held {
		return v, nil
	}
	if !o.prepared(v, visibleOnly) { // pruning would spoil the summary
		if v, err = o.prune(ctx, v); err != nil || v.size.Plus(v.step()).Within(v.trigger()) {
			return v, err
		}
	}
	r.Compaction, r.Failure = o.compact(ctx, v, pressure, visibleOnly)
	if ctx.Err() != nil {
		return v, diag.Stopped(ctx)
	}
	if v, err = o.look(ctx); err == nil && v.pressed() {
		o.backOff(v, pressure, visibleOnly, r.Failure)
	}
	return v, err
}

// lockAndLook waits for the gate and for a summary that is being prepared, rather
// than pay for the same work twice. Unless it fails, the caller holds the gate.
func (o *operation) lockAndLook(ctx context.Context) (v view, err error) {
	if err := o.enterGate(ctx); err != nil {
		return v, err
	}
	err = diag.Survive(func() (err error) {
		if v, err = o.look(ctx); err != nil {
			return err
		}
		if t := o.preparing(v); t != nil {
			if err = t.Wait(ctx); err == nil {
				v, err = o.look(ctx)
			}
		}
		return err
	})
	if err != nil {
		o.leaveGate()
	}
	return v, err
}

// checkHead reports whether no compaction could bring the history below the
// trigger. It returns a failure only the first time.
func (o *operation) checkHead(ctx context.Context, v view) (tooLarge bool, failure *diag.Error) {
	tooLarge = !v.head.Within(v.trigger())
	o.mu.Lock()
	reported := o.headReported
	o.headReported = tooLarge
	o.mu.Unlock()
	if !tooLarge || reported {
		return tooLarge, nil
	}
	o.warn(ctx, "compaction not possible", "code", string(diag.HeadTooLarge))
	return true, o.conclude(txn.Result{}, diag.New(diag.HeadTooLarge, "they take %d tokens and %d bytes, and the trigger is at %d and %d",
		v.head.Tokens, v.head.Bytes, v.trigger().Tokens, v.trigger().Bytes).
		WithHint("Shorten the system prompt, declare fewer tools, or use a model with a larger window."), false)
}

// compact runs a compaction that nobody asked for.
func (o *operation) compact(ctx context.Context, v view, why cause, visibleOnly bool) (txn.Result, *diag.Error) {
	result, err := o.transact(ctx, o.source, v.summarizer, v.automatic(why), visibleOnly)
	return result, o.conclude(result, err, visibleOnly)
}
