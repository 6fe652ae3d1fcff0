package proxy

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
)

// The paths that the proxy answers itself. /health, /healthz and /metrics stay upstream's.
const (
	HealthPath  = "/compactx/health"
	MetricsPath = "/compactx/metrics"
)

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{in: r, target: p.target(r.URL)}
	x.protocol = protocolAt(x.target.Path)
	c := &client{ResponseWriter: w, protocol: x.protocol, rewordHint: p.config.RewordHint}
	switch {
	case r.URL.Path == HealthPath:
		_, _ = io.WriteString(w, "ok\n")
	case r.URL.Path == MetricsPath:
		p.metrics.ServeHTTP(w, r)
	case slices.ContainsFunc(r.Header["Via"], func(via string) bool { return strings.Contains(via, p.via) }):
		p.refuse(c, diag.New(diag.ProxyLoop, ""))
	case x.protocol == wire.Responses && r.Header.Get("Upgrade") != "" && fromCodex(r.Header):
		p.refuse(c, diag.New(diag.HTTPRequired, ""))
	case x.protocol == nil, r.Method != http.MethodPost, isOwnCall(r.Header):
		p.pass(c, x, kindOther)
	default:
		p.serveModel(c, x)
	}
}

// serveModel serves a request for a model's reply, which may be a compaction.
func (p *Proxy) serveModel(c *client, x *exchange) {
	body, err := p.readBody(x)
	switch code := diag.CodeOf(err); {
	case code == diag.ClientGone, code == diag.InputOversize && announced(x.in.Header) != "":
		p.refuse(c, err)
		return
	case err != nil:
		p.pass(c, x, kindOther) // upstream may read what we cannot
		return
	}
	agent := recognise(x.in.Header, body)
	if agent == "" {
		p.notePressure(x, body)
		p.pass(c, x, kindChat)
		return
	}
	compaction, err := newCompaction(x, agent, body)
	if err != nil {
		p.config.Logger.WarnContext(x.in.Context(), "a compaction that cannot be read passes through", "agent", agent, "error", err)
		p.pass(c, x, kindOther)
		return
	}
	p.serveCompaction(c, compaction)
}

func (p *Proxy) refuse(c *client, err error) {
	p.metrics.requested(p.life, kindRefused)
	c.fail(err)
}

// An exchange is a client's request, and where it is bound.
type exchange struct {
	in       *http.Request
	target   *url.URL
	protocol *wire.Protocol // nil unless the target is a model's endpoint
	body     io.Reader      // stands in for that of in, once it has been read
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
