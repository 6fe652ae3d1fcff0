package sim

import (
	"cmp"
	"context"
	"slices"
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
	clips                bool // it reads only the end of a long request, and never gives a count
	perMinute            int  // its limit on tokens, if it has one
}

// honest reports whether the provider takes whatever fits its claims.
func (v provider) honest() bool {
	return v.realWindow == 0 && v.realBody == 0 && v.tokenizer <= 100 && v.perMinute == 0 && !v.clips
}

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
var Answers = []string{"ok", "regardless", "empty", "cut", "silent", "capped", "tool-call", "filtered", "dropped", "thinks", "long", "endless", "error", "panic"}

// NonSummaries are answers too: replies that finish normally, and are something else.
var NonSummaries = map[string]string{
	"apology":   "I'm sorry, but I can't help with that.",
	"thought":   "<think>I should sum up what happened here.",
	"headings":  "## Goal\n## Constraints\n## Decisions\n## Work done\n## Errors and fixes\n## Current state\n## Next step",
	"stutter":   "the the the the the the the the",
	"puzzled":   "There is no conversation to summarise.",
	"relay":     "upstream connect error or disconnect/reset before headers",
	"markup":    `<tool_call>{"name":"read","arguments":{"path":"FACTS"}}</tool_call>`,
	"continued": "Next I will look into FACTS.",
	"echo":      "DIRECTIVE",
}

// Refusals are answers too.
var Refusals = []diag.Code{
	diag.ContextOverflow, diag.BodyTooLarge, diag.RateLimited, diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout,
	diag.AuthFailed, diag.QuotaExceeded, diag.ModelNotFound, diag.RequestRejected, diag.ReplayScopeMismatch, diag.FieldRefused,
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
	if (p.provider.verbose || len(e.call.request.Messages) == 0) && fsm.Overflowed(diag.CodeOf(err)) {
		p.model.Forget() // a summary may not fit the calls that are left, if it is long or was all that this one held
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

	allowance, refused := p.meter(usage.Input)
	if refused != nil {
		return txn.Reply{}, refused
	}

	facts := model.FactsIn(req, 1)
	if text, found := NonSummaries[kind]; found && len(facts) >= manyFacts && req.Prompt != "" {
		_, directive, _ := strings.Cut(req.Prompt, "The record ends here.")
		last := model.ClosingFacts(req)
		text = strings.NewReplacer("FACTS", strings.Join(last[max(0, len(last)-2):], " and "), "DIRECTIVE", directive).Replace(text)
		return txn.Reply{Text: text, Finish: marker.FinishStop, Usage: usage}, nil
	}
	finish, spoiled := finishes[kind]
	thinking := ""
	words := 0
	if v.verbose {
		words = max(1, req.AimTokens*2/3-len(cite(facts, req))/3)
	}
	switch kind {
	case "empty":
		return txn.Reply{Text: " \n", Finish: marker.FinishStop, Usage: usage}, nil
	case "capped": // and yet it claims to have finished
		usage.Output, spoiled = req.MaxOutputTokens, true
	case "dropped":
		if spoiled = req.Replay == nil && bytes > 1000 && req.Prompt != ""; spoiled { // less would not show
			usage.Input /= 5
			if v.verbose {
				p.model.Forget() // as after an overflow
			}
		}
	case "thinks":
		thinking = "<think>Where do I start?</think>\n"
	case "long":
		words = req.MaxOutputTokens * 9 / 10
		p.model.Forget()
	case "endless":
		words, usage = v.window, nil
		p.model.Forget()
	}
	cited := cite(facts, req)
	// A server that clips does so always, or one reply would prove that it does not.
	if showsByCount := spoiled && (kind == "dropped" || kind == "capped"); v.clips && !showsByCount && !p.run.Route.Promptless {
		if share := clipTokens / float64(max(1, bytes/4)); share < 1 {
			facts = model.FactsIn(req, share)
			noticeable := share < 0.42 && len(facts) > 2*manyFacts && p.Summarizer == nil && !skipsStart(req)
			cited, spoiled = " "+strings.Join(facts, " "), spoiled || noticeable
			p.model.Forget()
		}
		usage = nil
	}
	text := cited + strings.Repeat(" and", words)
	if p.Summarizer != nil && words == 0 {
		var own txn.Reply
		if err := p.outside(func(ctx context.Context) (err error) { own, err = p.Summarizer.Summarize(ctx, req); return err }); err != nil {
			return own, err
		}
		text, finish = text+" "+own.Text, cmp.Or(finish, own.Finish)
	}
	return txn.Reply{Text: thinking + p.model.Summarise(p.run, req, spoiled) + text, Finish: cmp.Or(finish, marker.FinishStop), Usage: usage, Allowance: allowance}, nil
}

const (
	// With fewer than manyFacts in a request, any reply might be its summary.
	manyFacts = 40
	// clipTokens is how much of the end of a request a server that clips reads.
	clipTokens = 1300
)

// skipsStart reports whether a server would read a request only from its own summary on.
func skipsStart(req txn.Request) bool {
	if req.Replay == nil {
		return false
	}
	ignored, _ := req.Replay.Superseded()
	return ignored > 0
}

// cite returns what shows that a reply was written from its request: some of the
// facts, from the first to the last, and how its texts begin.
func cite(facts []string, req txn.Request) (text string) {
	seen := map[string]bool{}
	facts = slices.DeleteFunc(slices.Clone(facts), func(fact string) bool {
		defer func() { seen[fact] = true }()
		return seen[fact]
	})
	cited := min(len(facts), max(6, len(facts)/6))
	for i := range cited {
		text += " " + facts[i*(len(facts)-1)/max(1, cited-1)]
	}
	if len(facts) < manyFacts {
		text += " " + model.Opening(req)
	}
	return text
}

// meter charges a call to the limit on rate, and returns what is left or a refusal.
func (p *process) meter(tokens int) (txn.Allowance, *txn.CallError) {
	limit := p.provider.perMinute
	if limit == 0 {
		return txn.Allowance{}, nil
	}
	p.used = max(0, p.used-int(time.Since(p.metered).Minutes()*float64(limit)))
	p.metered = time.Now()
	lacking := p.used + tokens - limit
	if lacking <= 0 {
		p.used += tokens
	}
	allowance := txn.Allowance{Tokens: txn.Bucket{Limit: limit, Remaining: limit - p.used}}
	if lacking <= 0 {
		return allowance, nil
	}
	failure := refusal(diag.RateLimited)
	failure.Allowance, failure.RetryAfter = allowance, min(time.Minute, time.Minute*time.Duration(lacking)/time.Duration(limit))+time.Second
	return allowance, failure
}
