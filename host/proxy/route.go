package proxy

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
)

// The paths that the proxy answers itself. /health, /healthz and /metrics stay upstream's.
const (
	HealthPath  = "/compactx/health"
	MetricsPath = "/compactx/metrics"
)

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{in: r, target: p.target(r.URL), memory: p.memory.claim(), unread: r.ContentLength != 0}
	defer x.memory.release()
	x.protocol = protocolAt(x.target.Path)
	c := &client{ResponseWriter: w, protocol: x.protocol, config: &p.config}
	if err := p.serve(c, x); err != nil {
		p.refuse(c, x, err)
	}
}

// serve answers a request, or returns why it is refused.
func (p *Proxy) serve(c *client, x *exchange) error {
	r := x.in
	switch err := p.config.checkCaller(r); {
	case err != nil:
		return err
	case r.URL.Path == HealthPath:
		_, _ = io.WriteString(c, "ok\n")
		return nil
	case r.URL.Path == MetricsPath:
		p.metrics.ServeHTTP(c.ResponseWriter, r)
		return nil
	case slices.ContainsFunc(r.Header["Via"], func(via string) bool { return strings.Contains(via, p.via) }):
		return diag.New(diag.ProxyLoop, "")
	case x.protocol == wire.Responses && r.Header.Get("Upgrade") != "" && fromCodex(r.Header):
		return diag.New(diag.HTTPRequired, "")
	}
	stream := p.memory.claim()
	defer stream.release()
	if err := stream.grow(streamBytes); err != nil {
		return err
	}
	if x.protocol == nil || r.Method != http.MethodPost || isOwnCall(r.Header) {
		p.pass(c, x, kindOther)
		return nil
	}
	return p.serveModel(c, x)
}

// serveModel serves a request for a model's reply, which may be a compaction.
func (p *Proxy) serveModel(c *client, x *exchange) error {
	body, err := p.readBody(c, x)
	switch {
	case err == nil:
	case !errors.Is(err, errUnexamined), errors.Is(err, diag.InputOversize) && announced(x.in.Header) != "":
		return err
	default:
		p.pass(c, x, kindOther) // upstream may read what we cannot
		return nil
	}
	agent := recognise(x.in.Header, body)
	if agent == "" {
		p.notePressure(x, body)
		p.pass(c, x, kindChat)
		return nil
	}
	if err := x.memory.grow(decodingCost(body)); err != nil {
		return err
	}
	switch compaction, err := newCompaction(x, agent, body.Value); {
	case errors.Is(err, diag.InputOversize):
		return err
	case err != nil:
		p.config.Logger.WarnContext(x.in.Context(), "a compaction that cannot be read passes through", "agent", agent, "error", err)
		p.pass(c, x, kindOther)
	default:
		p.serveCompaction(c, compaction)
	}
	return nil
}

func (p *Proxy) refuse(c *client, x *exchange, err error) {
	p.metrics.requested(p.life, kindRefused)
	p.config.Logger.DebugContext(x.in.Context(), "refused a request", "error", diag.Of(err))
	x.read = nil
	x.memory.release()
	defer c.duplex(x)() // or the answer would wait for the upload
	c.fail(err)
	c.hearOut(x)
}

// An exchange is a client's request, and where it is bound.
type exchange struct {
	in       *http.Request
	target   *url.URL
	protocol *wire.Protocol // nil unless the target is a model's endpoint

	read   io.Reader // what has been read of the body of in; nil if nothing has
	unread bool      // there is more of it
	memory *claim    // for the body, and all that is made of it
}

// target returns the URL at upstream for one at the proxy.
func (p *Proxy) target(in *url.URL) *url.URL {
	u := *p.upstream
	base, escaped := u.Path, u.EscapedPath()
	if strings.HasPrefix(in.Path, "/v1/") {
		base, escaped = strings.TrimSuffix(base, "/v1"), strings.TrimSuffix(escaped, "/v1")
	}
	u.Path, u.RawPath = base+in.Path, escaped+in.EscapedPath()
	if u.RawQuery != "" && in.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += in.RawQuery
	return &u
}

func protocolAt(path string) *wire.Protocol {
	for _, protocol := range wire.Protocols {
		if strings.HasSuffix(path, "/"+protocol.Path) {
			return protocol
		}
	}
	return nil
}
