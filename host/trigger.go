package host

import (
	"cmp"
	"context"
	"slices"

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

	// Compaction describes the one that was run or recovered for this request, if any.
	Compaction txn.Result
	// Failure is why it failed. History is as it was, and may well still fit:
	// if it does not, [Agent.AfterError] tries again or says why it cannot.
	// It also says why the visible-history policy could not be applied to History.
	Failure *diag.Error
	// Unseen counts messages that were summarised, since the last request, before
	// the model had read them. It is 0 unless no request could fit with them.
	Unseen int
	// ReasoningOmitted counts the messages whose encrypted reasoning the
	// visible-history policy left out of History. The source still has it.
	ReasoningOmitted int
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
// It waits for a compaction that is under way, on any replica.
//
// An error means that there is nothing to send, as with [diag.QuestionTooLarge].
// A compaction that fails is not an error, and is not tried again until that
// could end differently.
func (a Agent) BeforeRequest(ctx context.Context) (Request, error) {
	ctx, t, err := a.host.tasks.Begin(ctx, a.source.ID())
	if err != nil {
		return Request{}, err
	}
	defer t.End()
	o := a.operation()
	r := Request{Compaction: o.recover(ctx)}
	v, err := o.look(ctx)
	if err != nil {
		return Request{}, o.refuse(ctx, err)
	}
	o.noteProgress(v)
	o.notePressure(ctx, v)

	switch {
	case v.policy.Manual:
	case !v.windowKnown():
		err = o.refuse(ctx, diag.New(diag.WindowUnknown, "model %q", v.model).WithHint("Set Policy.Window, or the history's Window."))
	case v.pressed():
		v, err = o.relieve(ctx, &r)
	case v.policy.Prepare:
		v, err = o.prepare(ctx, v)
	}
	if err != nil {
		return Request{}, err
	}
	r.History, r.Tokens, r.Window = v.History, v.size.Tokens, o.fill(v).Window
	o.omitReasoning(ctx, &r)
	o.noteRequest(v, true)
	o.mu.Lock()
	defer o.mu.Unlock()
	r.Unseen, o.unseen = o.unseen, 0
	return r, nil
}

// omitReasoning applies the visible-history policy to a request. Reasoning that
// cannot be left out is sent, and the request says why.
func (o *operation) omitReasoning(ctx context.Context, r *Request) {
	sealed := slices.ContainsFunc(r.History.Messages, func(m history.Message) bool { return m.Has(history.SealedReasoning) })
	if !sealed || !o.consents(ctx) {
		return
	}
	visible, omitted, err := r.History.Visible()
	r.History, r.ReasoningOmitted, r.Failure = visible, omitted, cmp.Or(r.Failure, diag.Of(err))
}

// relieve brings a history below the trigger if it can, says in r how that
// went, and returns the history as it then is.
func (o *operation) relieve(ctx context.Context, r *Request) (view, error) {
	v, err := o.lockAndLook(ctx)
	if err != nil {
		return v, err
	}
	defer o.leaveGate()
	if tooLarge, failure := o.checkHead(ctx, v); tooLarge || !v.pressed() || v.bestAsItIs() {
		r.Failure = failure
		return v, nil
	}
	visibleOnly := o.consents(ctx)
	if err := v.checkQuestion(pressure); err != nil {
		return v, o.conclude(ctx, txn.Result{}, err, visibleOnly)
	}
	if _, waiting := o.backingOff(v, pressure, visibleOnly); waiting {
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
	if codeOf(r.Failure) == diag.QuestionTooLarge { // one that came during a wait
		return v, r.Failure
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
			err = t.Wait(ctx)
		} else if id := txn.PreviewID(o.source.ID()); v.policy.Prepare && o.leftOpen(ctx, id) {
			err = o.awaitOwner(ctx, id)
		} else {
			return nil
		}
		if err == nil {
			v, err = o.look(ctx)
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
	return true, o.conclude(ctx, txn.Result{}, diag.New(diag.HeadTooLarge, "they take %d tokens and %d bytes, and the trigger is at %d and %d",
		v.head.Tokens, v.head.Bytes, v.trigger().Tokens, v.trigger().Bytes).
		WithHint("Shorten the system prompt, declare fewer tools, or use a model with a larger window."), false)
}
