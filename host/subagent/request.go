package subagent

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/txn"
)

// A request is one call of Compact.
type request struct {
	*Compactor
	Result
	caller   Caller
	observer func(txn.Event)
}

func (r *request) run(ctx context.Context) *diag.Error {
	if r.Target == "" {
		return diag.New(diag.InvalidOption, "the ID of one subagent is needed").WithHint("List this session's children, and name one of them.")
	}
	ctx, t, err := r.requests.Begin(ctx, r.Target)
	if err != nil {
		return diag.Of(err)
	}
	defer t.End()
	if _, taken := r.locks.LoadOrStore(r.Target, nil); taken {
		return diag.New(diag.BusyTarget, "")
	}
	defer r.locks.Delete(r.Target)

	err = r.dispatch(ctx)
	// A host may report an abort as anything, so the context is believed first.
	// But a transaction that opened has recorded its own cause.
	if err != nil && ctx.Err() != nil && r.Transaction.ID == uuid.Nil {
		return diag.Wrap(err, diag.Cancelled, "")
	}
	return diag.Of(err)
}

func (r *request) dispatch(ctx context.Context) error {
	agent := r.live(r.Target)
	if agent == nil {
		return r.cold(ctx)
	}
	if err := r.checkOwner(agent); err != nil {
		return err
	}
	if !r.config.NoWait {
		if err := agent.WaitIdle(ctx); err != nil {
			return err
		}
	}
	switch now := r.live(r.Target); now {
	case nil: // it finished, and was put away
		return r.cold(ctx)
	case agent:
	default:
		return diag.New(diag.TargetReplaced, "")
	}
	if err := r.checkOwner(agent); err != nil {
		return err
	}
	_, err := r.within(func(job Job) error { return agent.Maintain(ctx, job) })
	return err
}

func (r *request) checkOwner(agent Agent) error {
	if err := r.checkCaller(r.caller); err != nil {
		return err
	}
	if !agent.OwnedBy(r.caller) {
		return diag.New(diag.NotAuthorized, "")
	}
	return nil
}

// cold compacts a child that is not loaded.
func (r *request) cold(ctx context.Context) error {
	switch {
	case r.config.Sessions == nil:
		return diag.New(diag.QueryUnavailable, "")
	case r.config.Maintainer == nil:
		return diag.New(diag.HostCapabilityMissing, "")
	}
	record, err := r.config.Sessions.Observe(ctx, r.Target)
	if err != nil {
		return diag.Or(err, diag.QueryUnavailable)
	}
	child, err := r.admit(record)
	if err != nil {
		return err
	}
	restored, err := r.within(func(job Job) error { return r.config.Maintainer.Maintain(ctx, child, job) })
	switch failure := diag.Or(err, diag.RestoreFailed); {
	case restored:
		return err
	case slices.Contains(namedOutcomes, failure.Code):
		return failure
	case failure.Code.Class() == diag.ClassBusy:
		return diag.Wrap(err, diag.BusyTarget, "%s", failure.Detail)
	default:
		return diag.Wrap(err, diag.RestoreFailed, "%s", failure.Error()).WithHint("%s", failure.Hint)
	}
}

// admit is the decision table for a stored child. The first row that fails is
// the answer, so a stranger learns nothing of what a session holds.
func (r *request) admit(record Record) (Restoration, error) {
	if err := r.checkCaller(r.caller); err != nil {
		return Restoration{}, err
	}
	descriptor, chosen := record.Own()
	preset, presetExists := r.preset(chosen)

	var refusal error
	switch inbox := record.Inbox; {
	case record.Parent != r.caller.ID():
		refusal = diag.New(diag.NotAuthorized, "")
	case descriptor.Version == 0:
		refusal = diag.New(diag.UnsupportedTarget, "it has no readable descriptor of its own")
	case !slices.Contains(r.config.Versions, descriptor.Version):
		refusal = diag.New(diag.UnsupportedTarget, "its descriptor has version %d, and the host supports %v", descriptor.Version, r.config.Versions)
	case descriptor.Mode != Continuable:
		refusal = diag.New(diag.UnsupportedTarget, "")
	case chosen != "" && !presetExists:
		refusal = diag.New(diag.RestoreFailed, "its preset %q no longer exists", chosen)
	case inbox == nil:
		refusal = diag.New(diag.PendingInput, "its inbox cannot be verified")
	case *inbox != Inbox{}:
		refusal = diag.New(diag.PendingInput, "%d in its inbox", inbox.NextTurn+inbox.NextStep)
	}
	child := Restoration{ID: r.Target, Parent: r.caller, Descriptor: descriptor}
	if chosen != "" {
		child.Preset = preset.ID
	}
	return child, refusal
}

// preset returns the zero Preset, which has no engine, for one that does not exist.
func (r *request) preset(id string) (Preset, bool) {
	if r.config.Presets != nil {
		if preset, ok := r.config.Presets(id); ok {
			return preset, true
		}
	}
	return Preset{}, false
}

// within compacts inside the host's maintenance window, and reports whether
// that opened.
func (r *request) within(window func(Job) error) (opened bool, err error) {
	hostErr := window(func(ctx context.Context, child Target) {
		opened, err = true, r.compact(ctx, child)
	})
	switch {
	case !opened && hostErr == nil:
		return false, diag.New(diag.RestoreFailed, "the host did not run the job")
	case !opened:
		return false, hostErr
	case hostErr != nil && r.Transaction.Committed():
		return true, diag.Wrap(hostErr, diag.ReleaseFailed, "")
	case hostErr != nil && err == nil:
		return true, diag.Wrap(hostErr, diag.JournalFailed, "the subagent had nothing to compact, and could not be put away")
	}
	return true, err
}

func (r *request) compact(ctx context.Context, child Target) error {
	resolve := r.config.Engine
	if r.config.Presets != nil {
		preset, _ := r.preset(child.Preset)
		resolve = preset.Engine
	}
	if resolve == nil {
		return diag.New(diag.EngineMissing, "its preset is %q", child.Preset)
	}
	summarizer, options, err := resolve(ctx, child.Route)
	if err != nil {
		return diag.Or(err, diag.EngineMissing)
	}
	options.Observer = task.Both(options.Observer, r.observer)
	options.RecallCommand, options.Pacer = cmp.Or(child.RecallCommand, options.RecallCommand), cmp.Or(options.Pacer, &r.pacer)
	engine := runner.Runner{Journal: r.config.Journal, Summarizer: summarizer, Middleware: r.config.Middleware, VisibleHistory: child.VisibleHistory}
	if r.Transaction, err = engine.Compact(ctx, child.Source, options); err != nil || !r.Transaction.Committed() {
		return err
	}
	if child.SummarySeq == nil {
		r.SummarySeq = int64(r.Transaction.Seq)
		return nil
	}
	// The commit is durable, so it is reported even if its place cannot be read.
	r.SummarySeq, _ = child.SummarySeq(context.WithoutCancel(ctx), r.Transaction.ID)
	return nil
}
