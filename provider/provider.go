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
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A Refusal is the cause of a failed call that the provider answered. Find it
// with errors.As. Its Body may quote the history or the key: do not log it.
type Refusal = wire.Refusal

// New returns a summariser for one model.
//
// Each limit that c leaves at zero comes from the provider's list of models,
// or else from the catalogue. If neither knows the window and c has no limit on
// input, the error is [diag.WindowUnknown]. New makes no request if c gives the
// window or is Offline.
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
	return &summarizer{e, txn.Route{
		Provider: string(c.Protocol),
		Model:    c.Model,
		Account:  e.account(),
		Format:   e.protocol.Format.Name(),
		Images:   model.Images,
		Limits:   limits,
		Price:    model.Price,
	}}, nil
}

// describe returns what is known of the configured model.
func (e *endpoint) describe(ctx context.Context, c Config) (Model, error) {
	listed, _ := lookup(e.target)
	if c.Limits.Window > 0 {
		return listed, nil
	}
	var asking error
	if !c.Offline {
		listed, asking = e.discover(ctx, listed)
	}
	switch {
	case ctx.Err() != nil:
		return listed, diag.Stopped(ctx)
	case listed.Window > 0:
		return listed, nil
	case c.Limits.MaxInputTokens > 0: // the window holds at least that and a reply
		listed.Window = c.Limits.MaxInputTokens + guard.Limits{Window: guard.Unlimited, MaxOutputTokens: c.Limits.MaxOutputTokens}.Cap(0)
		return listed, nil
	case asking != nil:
		return listed, diag.Wrap(asking, diag.WindowUnknown, "%q is not in the catalogue, and asking the provider gave %s", c.Model, diag.CodeOf(asking))
	}
	return listed, diag.New(diag.WindowUnknown, "model %q", c.Model)
}

type summarizer struct {
	endpoint *endpoint
	route    txn.Route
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
	return s.endpoint.protocol.Encode(s.endpoint.target, req)
}

func (s *summarizer) Send(ctx context.Context, call wire.Call) (reply txn.Reply, err error) {
	e := s.endpoint
	header := e.header.Clone()
	maps.Copy(header, call.Header)
	err = e.exchange(ctx, http.MethodPost, e.base.JoinPath(e.protocol.Path), header, call.Body, func(resp *http.Response) error {
		if call.Recording != nil {
			defer record(resp, call.Recording)()
		}
		reply, err = e.protocol.Read(resp)
		return err
	})
	return reply, err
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
