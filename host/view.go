package host

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// stepShare is the share of the window by which a history must change for the
// change to matter.
const stepShare = 0.05

// A view is a history at one moment, with all that bears on compacting it.
// Its sizes are in our own tokens.
type view struct {
	history.History
	checkpoint uuid.UUID // that it starts with, if any
	head, size guard.Size

	model      string // that the conversation runs on, if that is known
	policy     Policy
	summarizer txn.Summarizer
	proof      *proof.Proof
	ownModel   bool // the summariser is on the model and the account that the conversation is
	// stated is the window as configured, and room what the provider has shown
	// that it takes. Their tokens are guard.Unlimited if nobody knows.
	stated, room guard.Size
}

// look reads and measures the history afresh.
func (o *operation) look(ctx context.Context) (view, error) {
	snapshot, err := o.source.Snapshot(ctx)
	if err != nil {
		return view{}, diag.Or(err, diag.SourceUnreadable)
	}
	if err := snapshot.History.Check(); err != nil {
		return view{}, err
	}
	v := view{History: snapshot.History}
	v.checkpoint, _ = v.Checkpoint()
	if err := o.route(ctx, &v); err != nil {
		return view{}, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	v.head, v.size = o.gauge.measure(v.History)
	if o.limits.model != v.model {
		o.limits = realLimits{model: v.model}
	}
	v.room = o.limits.room(v.stated)
	return v, nil
}

// route chooses the summariser: the policy's, else one on the model that the
// history has committed to, else the agent's. The window is always that of the
// conversation's own model.
func (o *operation) route(ctx context.Context, v *view) error {
	account, err := o.account(ctx)
	if err != nil {
		return err
	}
	own := account.Summarizer
	v.proof = account.Proof
	if v.model = v.Model; v.model == "" && own != nil {
		v.model = own.Route().Model
	}
	v.policy = o.host.policy(v.model)
	window := cmp.Or(v.policy.Window, v.Window)

	if own == nil || own.Route().Model != v.model {
		own = nil
		if resolve := o.host.config.Resolve; resolve != nil && (window == 0 || v.policy.Summarizer == nil) {
			if own, err = resolve(ctx, o.source, v.model); err != nil {
				return diag.Or(err, diag.RouteUnavailable)
			}
		}
	}
	if v.summarizer = v.policy.Summarizer; v.summarizer == nil {
		v.summarizer = own
	}
	v.ownModel = v.policy.Summarizer == nil
	if v.summarizer == nil {
		return diag.New(diag.RouteUnavailable, "model %q", v.model)
	}
	if window == 0 && own != nil {
		limits := own.Route().Limits
		window = min(limits.Window, cmp.Or(limits.MaxInputTokens, limits.Window))
	}
	v.stated = guard.Size{Tokens: cmp.Or(window, guard.Unlimited), Bytes: cmp.Or(v.policy.MaxBodyBytes, guard.DefaultBodyBytes)}
	return nil
}

func (v view) windowKnown() bool { return v.room.Tokens < guard.Unlimited }

func (v view) share(share float64) int { return int(float64(v.room.Tokens) * share) }

// trigger returns the largest size at which the history is left alone.
func (v view) trigger() guard.Size {
	return guard.Size{Tokens: v.share(cmp.Or(v.policy.Threshold, defaultThreshold)), Bytes: v.room.Bytes}
}

func (v view) pressed() bool { return !v.size.Within(v.trigger()) }

// reducedFrom reports whether a compaction has made v of an earlier view.
func (v view) reducedFrom(earlier view) bool {
	return v.checkpoint != earlier.checkpoint && (v.size.Tokens < earlier.size.Tokens || v.size.Bytes < earlier.size.Bytes)
}

// step returns the least change that matters.
func (v view) step() guard.Size {
	return guard.Size{Tokens: v.share(stepShare), Bytes: int(float64(v.room.Bytes) * stepShare)}
}

// target returns the window to compact for. A low threshold lowers it, or the
// result could still be above the trigger.
func (v view) target() int {
	return min(v.room.Tokens, int(float64(v.trigger().Tokens)/defaultThreshold))
}

// retained returns how many tokens the policy keeps verbatim.
func (v view) retained() int {
	return cmp.Or(v.policy.Options.KeepTokens, v.share(cmp.Or(v.policy.Retention, defaultRetention)))
}

// sized returns the policy's options, for the window of v.
func (v view) sized() txn.Options {
	opts := v.policy.Options
	if v.windowKnown() {
		opts.TargetWindow, opts.KeepTokens = v.target(), v.retained()
	}
	return opts
}

// options returns the engine's options for any compaction.
func (v view) options(why cause) txn.Options {
	opts, room := v.sized(), v.unreadRoom(why)
	if !v.windowKnown() {
		return opts
	}
	// The engine takes its own snapshot, which may be a later one than v.
	opts.KeepLast = func(h history.History) int { return len(held(h, room)) }
	if v.head.Tokens+tailTokens(held(v.History, room))+leastCheckpoint > opts.TargetWindow {
		opts.TargetWindow = v.room.Tokens // a low threshold gives way
	}
	return opts
}

// automatic returns the engine's options for a compaction that nobody asked for.
func (v view) automatic(why cause) txn.Options {
	opts := v.options(why)
	opts.Trigger = v.triggerOf(why)
	opts.WarmCache = opts.WarmCache || v.ownModel // the conversation is in full flow
	if v.policy.SingleCall {
		opts.Segmentation = txn.SegmentNever
	}
	if v.size.Bytes <= v.room.Bytes {
		opts.UsePrepared = v.policy.Prepare
		return opts
	}

	// Images are few tokens and many bytes.
	start, bytes := len(v.Messages), v.head.Bytes
	for ; start > 0 && bytes+bytesOf(v.Messages[start-1]) <= v.room.Bytes/2; start-- {
		bytes += bytesOf(v.Messages[start-1])
	}
	opts.KeepTokens = cmp.Or(min(opts.KeepTokens, tailTokens(v.Messages[start:])), txn.KeepNothing)
	return opts
}

// triggerOf names, for the journal, what set off an automatic compaction.
func (v view) triggerOf(why cause) marker.Trigger {
	switch {
	case why == overflow:
		return marker.TriggerOverflow
	case v.size.Tokens > v.trigger().Tokens:
		return marker.TriggerTokens
	}
	return marker.TriggerBytes
}
