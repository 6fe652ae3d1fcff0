package host

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

const (
	defaultThreshold = 0.85
	defaultRetention = 0.16
	defaultRetries   = 2
	minPruneBytes    = 256
)

// NoRetry is the [Policy.OverflowRetries] that leaves every overflow to the caller.
const NoRetry = -1

// A Policy says when and how a model's histories are compacted. The zero value
// is ready to use.
type Policy struct {
	// Manual compacts only on demand: never under pressure, nor after an overflow.
	Manual bool
	// SingleCall makes an automatic compaction fail if it needs more than one
	// call. One on demand still divides its span.
	SingleCall bool

	// Window, in tokens, wins over what the history or its model's route says.
	Window int
	// Threshold is the share of the window above which a history is compacted.
	// 0 means 0.85. What is left must hold the reply, and errors of estimate.
	Threshold float64
	// Retention is the share of the window that is kept verbatim. 0 means 0.16.
	// Options.KeepTokens wins over it. What the model has yet to read is kept
	// beyond either, whenever the request can fit with it.
	Retention float64
	// MaxBodyBytes is the size above which a history is compacted whatever its
	// tokens. 0 means 4,000,000, as relays refuse what models would take.
	MaxBodyBytes int
	// OverflowRetries is how often one request may be compacted and sent again.
	// 0 means 2.
	OverflowRetries int

	// PruneBytes, if set, cuts the middle out of older tool results that are
	// longer than this, before any summary is paid for. The summariser then
	// never reads what was cut. It is at least 256, and takes a [Pruner].
	PruneBytes int
	// Prepare summarises in the background as a history nears the threshold, so
	// that the compaction there waits for no model. A session that ends in
	// between has paid for a summary that it never used.
	Prepare bool

	// Summarizer, if set, writes the summaries instead of the conversation's own model.
	Summarizer txn.Summarizer
	// Options are passed to the engine. The host sets TargetWindow, UsePrepared,
	// KeepLast, Trigger, Proof and Consent for each compaction, so they must be zero here.
	Options txn.Options
}

func (p Policy) validate() error {
	share := func(x float64) bool { return 0 <= x && x <= 1 }
	switch o := p.Options; {
	case !share(p.Threshold) || !share(p.Retention):
		return diag.New(diag.InvalidOption, "Threshold and Retention are shares of the window, from 0 to 1")
	case p.Window < 0 || p.MaxBodyBytes < 0 || p.OverflowRetries < NoRetry:
		return diag.New(diag.InvalidOption, "a size or count is negative")
	case p.PruneBytes != 0 && p.PruneBytes < minPruneBytes:
		return diag.New(diag.InvalidOption, "PruneBytes is at least %d", minPruneBytes)
	case o.TargetWindow != 0 || o.UsePrepared || o.KeepLast != nil || o.Trigger != "" || o.Proof != nil || o.Consent != nil:
		return diag.New(diag.InvalidOption, "a policy's Options set what belongs to one compaction").
			WithHint("Use Policy.Window, Policy.Prepare, Agent.Proof or Agent.VisibleHistory.")
	case o.SummaryOnly:
		return diag.New(diag.InvalidOption, "a host cannot keep a history small with SummaryOnly, which changes nothing")
	}
	return p.Options.Validate()
}
