// Package provider summarises with a model behind an HTTP API: OpenAI's Chat
// Completions or Responses, Anthropic's Messages, or any server that speaks one
// of them.
//
// A summariser sends each request once, to its base URL alone. It follows no
// redirect and never retries: the engine decides that, and pays from a budget.
package provider

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A Refusal is the cause of a failed call that the provider answered. Find it
// with errors.As. Its Body may quote the history or the key: do not log it.
type Refusal = wire.Refusal

// lowEffort is enough for notes, and reasoning is paid for as output.
const lowEffort = "low"

// recollections says when OpenAI's models are shown the reasoning that is replayed to them.
var recollections = map[wire.Era]txn.Recollection{wire.BeforeGPT56: txn.RecollectsNever, wire.FromGPT56: txn.RecollectsFromStart}

// New returns a summariser for one model.
//
// Each limit that c leaves at zero comes from the provider's list of models, or
// else from the catalogue, the conversation or the model's family, in that order.
// If none knows the window, and c has no limit on input and not LearnWindow, the
// error is [diag.WindowUnknown]. New makes no request if c is Offline, or gives both the
// model and the window.
func New(ctx context.Context, c Config) (txn.Summarizer, error) {
	e, err := c.endpoint()
	if err != nil {
		return nil, err
	}
	model, err := e.describe(ctx, c)
	if err != nil {
		return nil, err
	}
	limits := c.Limits
	if limits.Window == 0 {
		// A ceiling that goes with another window says nothing about the one given.
		limits.Window, limits.MaxInputTokens = model.Window, cmp.Or(limits.MaxInputTokens, model.MaxInputTokens)
	}
	limits.MaxOutputTokens = cmp.Or(limits.MaxOutputTokens, model.MaxOutputTokens)
	if model.LowEffort {
		e.target.Effort = cmp.Or(c.Effort, lowEffort)
	}
	return &summarizer{endpoint: e, target: e.target, route: txn.Route{
		Provider:     string(c.Protocol),
		Model:        e.target.Model,
		Account:      e.account(),
		Format:       e.protocol.Format.Name(),
		Images:       model.Images,
		Reasons:      model.Reasons || c.Effort != "" || e.target.Era() != wire.NotOpenAIReasoner,
		Recollection: recollections[e.target.Era()],
		Limits:       limits,
		Price:        model.Price,
	}}, nil
}

// describe returns what is known of the configured model.
func (e *endpoint) describe(ctx context.Context, c Config) (Model, error) {
	model, listed := lookup(e.target)
	if !listed {
		model, _ = successor(e.target)
		if own := c.Conversation; own.Window > 0 && own.Model == e.target.Model {
			model.Window, model.MaxInputTokens = own.Window, 0
		}
	}
	var asking error
	mayBeLocal := c.Model == "" && c.BaseURL != ""
	if !c.Offline && (c.Limits.Window == 0 || mayBeLocal) {
		model, asking = e.discover(ctx, model, c.Model != "")
	}
	switch {
	case ctx.Err() != nil:
		return model, diag.Stopped(ctx)
	case diag.CodeOf(asking) == diag.InvalidOption:
		return model, asking
	case model.Window > 0, c.Limits.Window > 0:
		return model, nil
	case c.Limits.MaxInputTokens > 0: // the window holds at least that and a reply
		model.Window = c.Limits.MaxInputTokens + guard.Limits{Window: guard.Unlimited, MaxOutputTokens: c.Limits.MaxOutputTokens}.Cap(0)
		return model, nil
	case c.LearnWindow:
		model.Window = guard.Unlimited
		return model, nil
	case asking != nil:
		return model, diag.Wrap(asking, diag.WindowUnknown, "%q is not in the catalogue, and asking the provider gave %s", e.target.Model, diag.CodeOf(asking))
	}
	return model, diag.New(diag.WindowUnknown, "model %q", e.target.Model)
}

type summarizer struct {
	endpoint *endpoint
	route    txn.Route

	mu     sync.Mutex
	target wire.Target // the endpoint's, as refusals have corrected it
}

var _ wire.Client = (*summarizer)(nil)

func (s *summarizer) Route() txn.Route { return s.route }

func (s *summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	body, err := s.Encode(req)
	if err != nil {
		return txn.Reply{}, err
	}
	return s.Send(ctx, wire.Call{Body: body})
}

func (s *summarizer) Encode(req txn.Request) ([]byte, error) {
	req.MaxOutputTokens = cmp.Or(req.MaxOutputTokens, s.route.Limits.Cap(0))
	s.mu.Lock()
	target := s.target
	s.mu.Unlock()
	return s.endpoint.protocol.Encode(target, req)
}

func (s *summarizer) Send(ctx context.Context, call wire.Call) (reply txn.Reply, err error) {
	e := s.endpoint
	header := e.header.Clone()
	maps.Copy(header, call.Header)
	err = e.exchange(ctx, http.MethodPost, e.base.JoinPath(e.protocol.Path), header, call.Body, func(resp *http.Response, advanced func()) error {
		if call.Recording != nil {
			defer record(resp, call.Recording)()
		}
		reply, err = e.protocol.Read(resp, advanced)
		return err
	})
	if call.Recording == nil { // or the body is not of our writing
		err = s.adapt(call.Body, err)
	}
	return reply, err
}

// adapt leaves a field out of later requests if err is a refusal of that field, and
// then returns an error which says that another try is worthwhile.
func (s *summarizer) adapt(request []byte, err error) error {
	var refusal *Refusal
	if diag.CodeOf(err) != diag.RequestRejected || !errors.As(err, &refusal) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var field string
	if s.target, field = s.endpoint.protocol.Adapt(s.target, request, refusal); field == "" {
		return err
	}
	return &txn.CallError{Err: diag.Wrap(refusal, diag.FieldRefused, "HTTP %d, about %s", refusal.Status, field)}
}

// record keeps what is read of a response. The function that it returns reads
// what follows the reply, such as a closing event, but waits only a second for
// it: the reply is whole without it.
func record(resp *http.Response, r *wire.Recording) (finish func()) {
	body := resp.Body
	r.Header, resp.Body = resp.Header, io.NopCloser(io.TeeReader(body, &r.Body))
	return func() {
		defer time.AfterFunc(time.Second, func() { _ = body.Close() }).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, wire.MaxRefusalBytes)
	}
}
