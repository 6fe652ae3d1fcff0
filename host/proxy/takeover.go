package proxy

import (
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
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
	c.stream, c.codex, c.separate = t.json.Get("stream").IsTrue(), t.agent == codex, p.separates(t)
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
	case wire.OnSubscription(t.in.Header): // nothing serves it as well as its own model, which may yet take it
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
	t.read = nil // the request as it came is not sent again
	p.config.Logger.InfoContext(ctx, "taking a compaction over", "agent", t.agent, "reason", t.reason, "model", t.whole.Model, "bytes", t.size())
	p.metrics.tookOver(ctx, t.agent, t.reason)

	start := time.Now()
	o, err := p.await(c, t)
	p.metrics.finished(ctx, diag.CodeOf(err), time.Since(start))
	if err != nil {
		failure := p.config.diagnose(err, c.separate)
		p.config.Logger.WarnContext(ctx, "the compaction failed", "agent", t.agent, "error", failure, "hint", failure.Hint)
		c.fail(err)
		return
	}
	p.config.Logger.InfoContext(ctx, "answering with the summary", "agent", t.agent, "took", time.Since(start).Round(time.Millisecond))
	c.answer(o)
}

// await runs a takeover, and keeps its client alive meanwhile.
func (p *Proxy) await(c *client, t *takeover) (o outcome, err error) {
	if !p.admitted.tryTake() {
		return o, diag.New(diag.ProxyBusy, "%d compactions are under way", cap(p.admitted))
	}
	defer p.admitted.give()
	if err := t.memory.grow(p.config.callingCost(t.size())); err != nil {
		return o, err
	}
	done := make(chan struct{})
	started := p.spawn(func() {
		defer close(done)
		o, err = p.run(t)
	})
	if !started {
		return o, diag.New(diag.Cancelled, "the proxy is stopping")
	}
	beats := time.NewTicker(p.config.KeepAlive)
	defer beats.Stop()
	for {
		select {
		case <-beats.C:
			c.keepAlive()
		case <-done:
			return o, err
		}
	}
}
