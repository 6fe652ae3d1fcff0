package host

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/internal/unread"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

const (
	// leadShare is the share of the window before the trigger at which a summary
	// is prepared. What is appended meanwhile becomes the tail, so a longer lead
	// gives the model more time, and compacts more often.
	leadShare = 0.2
	// tailShare is as much of the room for a tail as the lead may take. The
	// rest is for the message that passes the trigger.
	tailShare = 0.6
	// maxPreparations bounds how many are paid for between two compactions.
	maxPreparations = 2
)

// A preparation is a summary of the settled messages, made ahead of need. It
// is a preview's transaction, so the journal keeps it and this only tracks it.
type preparation struct {
	task       *task.Task // nil if there is none
	settled    mark
	conditions conditions
	ready      bool

	after uuid.UUID // the checkpoint since which so many were paid for
	paid  int
}

func (p *preparation) drop() {
	if p.task != nil {
		p.task.Cancel()
	}
	p.task, p.ready = nil, false
}

// refresh drops a preparation of messages that v no longer starts with.
func (p *preparation) refresh(v view) {
	if p.task != nil && !p.settled.starts(v.Messages) {
		p.drop()
	}
	if p.after != v.checkpoint || v.size.Tokens < v.trigger().Tokens/2 {
		p.after, p.paid = v.checkpoint, 0
	}
}

// preparing returns the task that is preparing a summary of v, or nil.
func (o *operation) preparing(v view) *task.Task {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.preparation
	p.refresh(v)
	if p.task != nil && p.task.Running() {
		return p.task
	}
	return nil
}

// prepared reports whether a summary is ready, under the present conditions.
func (o *operation) prepared(v view, visibleOnly bool) bool {
	now := v.conditions(visibleOnly)
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.preparation.ready && o.preparation.conditions == now
}

// prepare starts a summary in the background if it is time for one, and returns
// the history, which it may have pruned.
func (o *operation) prepare(ctx context.Context, v view) (view, error) {
	engine, err := txn.New(o.host.config.Journal, v.summarizer)
	if err != nil {
		return v, err
	}
	lead := min(max(int(leadShare*float64(v.target())), v.retained()), int(tailShare*float64(engine.TailRoom(v.head.Tokens, v.sized()))))
	from := v.trigger().Tokens - lead
	if o.preparing(v) != nil || v.size.Tokens <= from || !o.tryGate() {
		return v, nil
	}
	defer o.leaveGate()
	visibleOnly := o.consents(ctx)
	if _, waiting := o.backingOff(v, anyCause, visibleOnly); waiting || o.prepared(v, visibleOnly) || !o.mayPrepare() {
		return v, nil
	}
	if v, err = o.prune(ctx, v); err != nil || v.size.Tokens+v.step().Tokens <= from {
		return v, err
	}
	return v, o.launch(ctx, v, visibleOnly)
}

func (o *operation) mayPrepare() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.preparation.paid < maxPreparations
}

// launch starts to summarise all of v that the model has read, less what must
// be kept now for the tail to be long enough at the trigger.
func (o *operation) launch(ctx context.Context, v view, visibleOnly bool) error {
	settled := unread.Start(v.History)
	opts := v.automatic(pressure)
	opts.Trigger = marker.TriggerPreparation
	opts.KeepTokens = cmp.Or(max(tailTokens(v.Messages[settled:]), v.retained()-(v.trigger().Tokens-v.size.Tokens)), txn.KeepNothing)

	ctx, t, err := o.host.tasks.Detach(ctx, o.source.ID())
	if err != nil {
		return err
	}
	now := v.conditions(visibleOnly)
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.preparation
	p.drop()
	p.task, p.settled, p.conditions = t, markOf(v.Messages[:settled]), now
	go func() {
		defer t.End()
		o.summariseAhead(ctx, t, v, opts, visibleOnly)
	}()
	return nil
}

func (o *operation) summariseAhead(ctx context.Context, t *task.Task, v view, opts txn.Options, visibleOnly bool) {
	var result txn.Result
	err := diag.Survive(func() (err error) {
		result, err = o.transact(ctx, txn.Preview(txn.NewSlice(t.Name, v.History)), v, opts, visibleOnly)
		return err
	})
	code := diag.CodeOf(err)
	if needsConsent(code) || code == diag.ReasoningUnknown { // the same request must not go again at the trigger
		o.backOff(v, anyCause, visibleOnly, o.conclude(ctx, result, err, visibleOnly))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	p := &o.preparation
	if p.task == t {
		p.ready = result.Committed()
	}
	// One that was found in the journal, is in another replica's hands or had no proof cost nothing.
	if free := result.Calls == 0 && result.Committed() || code == diag.Busy || code == diag.ProofRequired; !free && p.after == v.checkpoint {
		p.paid++
	}
}
