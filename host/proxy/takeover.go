package proxy

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

const (
	// grace is how long the calls in flight may go on after their client has left.
	// They are paid for, and its next try reuses them.
	grace = 15 * time.Second
	// busyWait is the pause between tries for a history that is being compacted.
	busyWait = 100 * time.Millisecond
)

// The reasons to take a compaction over.
const (
	overBytes  = "bytes"
	overTokens = "tokens"
	overflowed = "refused"
)

// A takeover is a compaction that the proxy carries out.
type takeover struct {
	*compaction
	reason string
	model  wire.Client // nil until it is needed
	limit  int         // the window, if upstream's refusal named it
}

// serveCompaction takes a compaction over if it is too large, or proves to be.
func (p *Proxy) serveCompaction(c *client, compaction *compaction) {
	t := &takeover{compaction: compaction}
	c.stream, c.codex = t.json.Get("stream").IsTrue(), t.agent == codex
	p.metrics.requested(p.life, kindCompaction)
	p.weigh(t)
	if t.reason == "" {
		s := &screen{client: c, request: compaction}
		p.forward(c, t.exchange, s)
		if s.refusal == nil {
			return
		}
		t.reason, t.limit = overflowed, s.refusal.Limit
	}
	p.takeOver(c, t)
}

// weigh gives t a reason if its size alone is one.
func (p *Proxy) weigh(t *takeover) {
	switch {
	case t.size() > p.config.Limits.MaxBodyBytes:
		t.reason = overBytes
	case p.config.worthMeasuring(t.size()):
		// What keeps it from being measured does not keep it from passing through.
		t.model, _ = p.connect(t.in.Context(), t.exchange, t.whole.Model)
		if t.model != nil && t.whole.Tokens() > p.config.threshold(t.model.Route().Limits) {
			t.reason = overTokens
		}
	}
}

// takeOver answers the client with the outcome of a takeover.
func (p *Proxy) takeOver(c *client, t *takeover) {
	ctx := t.in.Context()
	t.body = nil // the request as it came is not sent again
	p.config.Logger.InfoContext(ctx, "taking a compaction over", "agent", t.agent, "reason", t.reason, "model", t.whole.Model, "bytes", t.size())
	p.metrics.tookOver(ctx, t.agent, t.reason)

	start := time.Now()
	reply, err := p.await(c, t)
	p.metrics.finished(ctx, diag.CodeOf(err), time.Since(start))
	if err != nil {
		failure := c.diagnose(err)
		p.config.Logger.WarnContext(ctx, "the compaction failed", "agent", t.agent, "error", failure, "hint", failure.Hint)
		c.fail(err)
		return
	}
	p.config.Logger.InfoContext(ctx, "relaying the summary", "agent", t.agent, "took", time.Since(start).Round(time.Millisecond))
	c.relay(reply)
}

// await runs a takeover, and keeps its client alive meanwhile.
func (p *Proxy) await(c *client, t *takeover) (reply *wire.Recording, err error) {
	if !p.admitted.tryTake() {
		return nil, diag.New(diag.ProxyBusy, "%d are under way", cap(p.admitted))
	}
	defer p.admitted.give()
	done := make(chan struct{})
	started := p.spawn(func() {
		defer close(done)
		reply, err = p.run(t)
	})
	if !started {
		return nil, diag.New(diag.Cancelled, "the proxy is stopping")
	}
	beats := time.NewTicker(p.config.KeepAlive)
	defer beats.Stop()
	for {
		select {
		case <-beats.C:
			c.keepAlive()
		case <-done:
			return reply, err
		}
	}
}

// run carries a takeover out as one transaction, and returns upstream's reply
// to the agent's instruction.
func (p *Proxy) run(t *takeover) (_ *wire.Recording, err error) {
	work, stop := context.WithCancelCause(p.life)
	defer stop(nil)
	wanted, leave := context.WithCancelCause(work) // for waiting, which deserves no grace
	defer leave(nil)
	defer context.AfterFunc(t.in.Context(), func() {
		leave(diag.ClientGone)
		time.AfterFunc(grace, func() { stop(diag.ClientGone) })
	})()

	if t.model == nil {
		if t.model, err = p.connect(wanted, t.exchange, t.whole.Model); err != nil {
			return nil, err
		}
	}
	s := newSummarizer(t)
	engine := runner.Runner{Journal: p.config.Journal, Summarizer: s, Middleware: p.config.Middleware, VisibleHistory: p.config.VisibleHistory}
	id := history.Sum(s.route.Account, s.route.Model, t.history.Digest(len(t.history.Messages)).String())
	source := txn.NewSlice("proxy:"+id.String()[:32], t.history)

	// A request that comes again waits for the lease of the first, and then reuses its summaries.
	for {
		if err := p.running.take(wanted); err != nil {
			return nil, err
		}
		result, err := engine.Compact(work, source, p.options(t))
		p.running.give()
		if !errors.Is(err, diag.Busy) {
			p.report(work, result)
			return s.reply, s.blame(err)
		}
		select {
		case <-time.After(busyWait):
		case <-wanted.Done():
			return nil, context.Cause(wanted)
		}
	}
}

func (p *Proxy) options(t *takeover) txn.Options {
	opts := p.config.Options
	opts.SummaryOnly, opts.Directive, opts.FinalTokens = true, t.instruction, t.outputCap()
	opts.Logger, opts.Consent = p.config.Logger, nil
	return opts
}

func (p *Proxy) report(ctx context.Context, result txn.Result) {
	p.metrics.calls.Add(ctx, int64(result.Calls))
	p.metrics.reused.Add(ctx, int64(result.Reused))
	if u := result.Unread; u != (marker.Unread{}) && result.Committed() {
		p.config.Logger.WarnContext(ctx, "the summariser could not read all of the history", "txn", result.ID,
			"images", u.Images, "attachments", u.Attachments, "sealed_reasoning", u.SealedReasoning, "sealed_summaries", u.SealedSummaries)
	}
}
