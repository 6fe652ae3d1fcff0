package sim

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// A provider is what a route claims, and how its model really behaves.
type provider struct {
	window, body   int
	native, images bool

	realWindow, realBody int  // 0: as claimed
	tokenizer            int  // its tokens for 400 bytes
	verbose              bool // it writes as much as it is asked to
}

// honest reports whether the provider takes whatever fits its claims.
func (v provider) honest() bool { return v.realWindow == 0 && v.realBody == 0 && v.tokenizer <= 100 }

func (w *world) route() txn.Route {
	v := w.provider
	route := txn.Route{Provider: "simulated", Model: "model", Images: v.images}
	if format := w.model.History.Format; v.native && format != nil {
		route.Format = format.Name()
	}
	if w.Summarizer != nil {
		route = w.Summarizer.Route()
	}
	route.Account, route.Limits = w.account, guard.Limits{Window: v.window, MaxBodyBytes: v.body}
	return route
}

// A call is a request in flight, and the reply that it will get.
type call struct {
	request txn.Request
	reply   txn.Reply
}

type gatedSummarizer struct{ *process }

func (p gatedSummarizer) Route() txn.Route { return p.run.Route }

func (p gatedSummarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	c, live := &call{request: req}, ctx.Err() == nil
	err := p.gate(&effect{point: "call", ctx: ctx, call: c, arrive: func() { p.model.Calling(p.run, req, live) }})
	return c.reply, err
}

// Answers are the ways in which a call can end, beside those of [Refusals].
var Answers = []string{"ok", "regardless", "empty", "cut", "silent", "capped", "tool-call", "filtered", "dropped", "long", "endless", "error", "panic"}

// Refusals are answers too.
var Refusals = []diag.Code{
	diag.ContextOverflow, diag.BodyTooLarge, diag.RateLimited, diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout,
	diag.AuthFailed, diag.QuotaExceeded, diag.ModelNotFound, diag.RequestRejected, diag.ReplayScopeMismatch,
}

var finishes = map[string]marker.Finish{
	"cut": marker.FinishLength, "silent": model.Secret, "tool-call": marker.FinishToolCall, "filtered": marker.FinishRefusal,
}

func (p *process) answer(e *effect, kind string) {
	var err error
	switch {
	case p.crashing, kind == "error":
		err = errInjected
	case e.ctx.Err() != nil && kind != "regardless":
		err = e.ctx.Err()
	case kind == "panic":
		err = errPanic
	case diag.Code(kind).Known():
		err = refusal(diag.Code(kind))
	default:
		e.call.reply, err = p.reply(e.call.request, kind)
	}
	if p.provider.verbose && fsm.Overflowed(diag.CodeOf(err)) {
		p.model.Forget() // a long summary may not fit the calls that are left
	}
	p.resolve(e, err)
}

func refusal(code diag.Code) *txn.CallError {
	failure := &txn.CallError{Err: diag.Wrap(errInjected, code, "")}
	if code == diag.RateLimited {
		failure.RetryAfter = 3 * time.Second
	}
	return failure
}

func (p *process) reply(req txn.Request, kind string) (txn.Reply, error) {
	v, bytes := p.provider, len(model.Sent(req))
	usage := &marker.Usage{Input: bytes * v.tokenizer / 400, Output: 10}
	if window := cmp.Or(v.realWindow, v.window); usage.Input+req.MaxOutputTokens > window && !v.honest() {
		overflow := refusal(diag.ContextOverflow)
		overflow.Limit, overflow.Counted = window, usage.Input
		return txn.Reply{}, overflow
	}
	if v.realBody > 0 && bytes > v.realBody {
		return txn.Reply{}, refusal(diag.BodyTooLarge)
	}

	finish, spoiled := finishes[kind]
	words := 0
	if v.verbose {
		words = req.AimTokens * 2 / 3
	}
	switch kind {
	case "empty":
		return txn.Reply{Text: " \n", Finish: marker.FinishStop, Usage: usage}, nil
	case "capped": // and yet it claims to have finished
		usage.Output, spoiled = req.MaxOutputTokens, true
	case "dropped":
		if spoiled = req.Replay == nil && bytes > 1000 && req.Prompt != ""; spoiled { // less would not show
			usage.Input /= 5
		}
	case "long":
		words = req.MaxOutputTokens * 9 / 10
		p.model.Forget()
	case "endless":
		words, usage = v.window, nil
		p.model.Forget()
	}
	text := strings.Repeat(" and", words)
	if p.Summarizer != nil && words == 0 {
		var own txn.Reply
		if err := p.outside(func(ctx context.Context) (err error) { own, err = p.Summarizer.Summarize(ctx, req); return err }); err != nil {
			return own, err
		}
		text, finish = " "+own.Text, cmp.Or(finish, own.Finish)
	}
	return txn.Reply{Text: p.model.Summarise(p.run, req, spoiled) + text, Finish: cmp.Or(finish, marker.FinishStop), Usage: usage}, nil
}
