package proxy

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

const (
	// grace is how long the calls in flight may go on after their client has left. They
	// are paid for, and its next try reuses them. A long summary takes minutes to write.
	grace = 5 * time.Minute
	// busyWait is the pause between tries for a history that is being compacted.
	busyWait = 100 * time.Millisecond
)

// An outcome is what the client of a takeover is answered.
type outcome struct {
	wire.Answer
	header http.Header // upstream's; nil unless it was sent the final call
}

// run carries a takeover out.
func (p *Proxy) run(t *takeover) (_ outcome, err error) {
	wanted, leave := context.WithCancelCause(p.life) // for waiting, which deserves no grace
	defer leave(nil)
	defer context.AfterFunc(t.in.Context(), func() { leave(diag.ClientGone) })()

	if err := t.carryPins(wanted, p.config.Journal); err != nil {
		return outcome{}, err
	}
	opts := p.config.Options
	opts.SummaryOnly, opts.Directive, opts.FinalKey, opts.KeepNotes = true, t.instruction, t.finalKey(), t.takesNotes()
	opts.Logger, opts.Consent = p.config.Logger, nil
	if p.separates(t) {
		return p.runSeparately(wanted, t, opts)
	}
	if t.model == nil {
		if t.model, err = p.connect(wanted, t.exchange, t.whole.Model); err != nil {
			return outcome{}, err
		}
	}
	s := newSummarizer(t)
	opts.FinalTokens = t.outputCap()
	answer, err := p.transact(wanted, t, s, opts)
	return outcome{answer, s.header}, s.blame(err)
}

// separates reports whether a takeover is for the separate summariser.
func (p *Proxy) separates(t *takeover) bool {
	return p.config.Separate != nil && wire.OnSubscription(t.in.Header)
}

// runSeparately has the separate summariser make every call. The last too is a request
// of ours, with the agent's instruction but nothing else of the agent's.
func (p *Proxy) runSeparately(wanted context.Context, t *takeover, opts txn.Options) (outcome, error) {
	if t.trigger != nil {
		return outcome{}, diag.New(diag.SubscriptionToken, "only its vendor can write the encrypted summary that is asked for").
			WithHint("Close the agent, and use " + term.CompactLog + ".")
	}
	known, _ := provider.Lookup(t.whole.Model)
	opts.TargetWindow = cmp.Or(t.limit, p.config.Limits.Window, known.Window)
	s, err := p.config.Separate(wanted, history.Route{Model: t.whole.Model, Window: opts.TargetWindow})
	if err != nil {
		return outcome{}, err
	}
	t.history.Head = nil
	if s.Route().Promptless {
		t.history.Messages = slices.Insert(t.history.Messages, 0, previousSummary(t.instruction)...)
	}
	answer, err := p.transact(wanted, t, s, opts)
	return outcome{Answer: answer}, err
}

// transact makes the summary as one transaction. A request that comes again waits
// for the lease of the first, and then reuses what that has finished.
func (p *Proxy) transact(wanted context.Context, t *takeover, s txn.Summarizer, opts txn.Options) (wire.Answer, error) {
	work, stop := context.WithCancelCause(p.life)
	defer stop(nil)
	defer context.AfterFunc(t.in.Context(), func() { time.AfterFunc(grace, func() { stop(diag.ClientGone) }) })()

	served := &attendant{Summarizer: s, client: t.in.Context()}
	engine := runner.Runner{Journal: p.config.Journal, Summarizer: served, Middleware: p.config.Middleware, VisibleHistory: p.config.VisibleHistory}
	id := history.Sum(s.Route().Account, s.Route().Model, t.history.Digest(len(t.history.Messages)).String())
	source := txn.NewSlice("proxy:"+id.String()[:32], t.history)
	for {
		if err := p.running.take(wanted); err != nil {
			return wire.Answer{}, err
		}
		result, err := engine.Compact(work, source, opts)
		p.running.give()
		if !errors.Is(err, diag.Busy) {
			p.report(work, result)
			return t.answer(result, served.usage), err
		}
		select {
		case <-time.After(busyWait):
		case <-wanted.Done():
			return wire.Answer{}, context.Cause(wanted)
		}
	}
}

// An attendant makes calls only while a client waits for them.
type attendant struct {
	txn.Summarizer
	client context.Context
	usage  marker.Usage // of the final call, which runs alone
}

func (a *attendant) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	// The engine sends nothing after this error, but lets the calls in flight finish.
	if a.client.Err() != nil {
		return txn.Reply{}, diag.ClientGone
	}
	reply, err := a.Summarizer.Summarize(ctx, req)
	if err != nil && a.client.Err() != nil {
		return reply, diag.Wrap(err, diag.ClientGone, "")
	}
	if req.Purpose == marker.PurposeFinal && reply.Usage != nil {
		a.usage = *reply.Usage
	}
	return reply, err
}

func (t *takeover) answer(result txn.Result, usage marker.Usage) wire.Answer {
	a := wire.Answer{Model: t.whole.Model, Text: withPins(result), Usage: usage}
	if item, _ := jsontree.Parse([]byte(result.Summary)); t.trigger != nil && isSealedSummary(item) {
		a.Sealed = item
	}
	return a
}

func (p *Proxy) report(ctx context.Context, result txn.Result) {
	p.metrics.calls.Add(ctx, int64(result.Calls))
	p.metrics.reused.Add(ctx, int64(result.Reused))
	if u := result.Unread; u != (marker.Unread{}) && result.Committed() {
		p.config.Logger.WarnContext(ctx, "the summariser could not read all of the history", "txn", result.ID,
			"images", u.Images, "attachments", u.Attachments, "sealed_reasoning", u.SealedReasoning, "sealed_summaries", u.SealedSummaries)
	}
}
