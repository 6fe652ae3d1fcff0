package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"

	"github.com/compactx/compactx/diag"
)

// copyBytes is the buffer that each open stream holds.
const copyBytes = 16 << 10

func (p *Proxy) newReverse() httputil.ReverseProxy {
	transport := p.config.Transport
	if transport == nil {
		transport = newTransport()
	}
	// What net/http logs may quote a URL or a peer's bytes.
	return httputil.ReverseProxy{Transport: transport, FlushInterval: -1, BufferPool: new(buffers), ErrorLog: log.New(io.Discard, "", 0)}
}

// pass sends a request upstream as it came, and the response back as it comes.
func (p *Proxy) pass(c *client, x *exchange, k kind) {
	p.metrics.requested(p.life, k)
	p.forward(c, x, nil)
}

// forward is pass, but a screen may hold the response back.
func (p *Proxy) forward(c *client, x *exchange, s *screen) {
	reverse := p.reverse
	reverse.Rewrite = func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = x.target, ""
		r.Out.Header.Add("Via", p.via)
		if x.body != nil && r.Out.Body != nil {
			r.Out.Body = io.NopCloser(x.body)
		}
		if s != nil {
			r.Out.Header.Del("Accept-Encoding") // it has to read the response
		}
	}
	if s != nil {
		reverse.ModifyResponse = s.examine
	}
	reverse.ErrorHandler = func(_ http.ResponseWriter, r *http.Request, err error) {
		if r.Context().Err() == nil && (s == nil || s.refusal == nil) {
			failure := diag.Wrap(err, diag.ConnectionLost, "%s", p.upstream.Host)
			p.config.Logger.WarnContext(r.Context(), "upstream did not answer", "error", failure)
			c.fail(failure)
		}
	}
	// The server would otherwise close the body when the response starts, and a
	// transport that is still reading it would then break that response off.
	if http.NewResponseController(c.ResponseWriter).EnableFullDuplex() == nil && x.in.Body != nil {
		defer x.in.Body.Close()
	}
	c.Header()["Content-Type"] = nil // or the server would guess one where upstream gives none
	reverse.ServeHTTP(c.ResponseWriter, x.in)
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[copyBytes]byte); ok {
		return buf[:]
	}
	return make([]byte, copyBytes)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[copyBytes]byte)(buf)) }
