package proxy

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strconv"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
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
	if x.read != nil {
		x.read = io.MultiReader(x.read, releaser{x.memory})
	}
	p.forward(c, x, nil)
}

// forward is pass, but a screen may hold the response back.
func (p *Proxy) forward(c *client, x *exchange, s *screen) {
	reverse := p.reverse
	reverse.Rewrite = func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = x.target, ""
		r.Out.Header.Add("Via", p.via)
		if r.Out.Body != nil {
			r.Out.Body = io.NopCloser(x.upload()) // what upstream does not take may still have to be heard out
		}
		if s != nil {
			r.Out.Header.Del("Accept-Encoding") // it has to read the response
		}
	}
	var status int
	reverse.ModifyResponse = func(resp *http.Response) error {
		if status = resp.StatusCode; status >= http.StatusBadRequest && x.in.Method != http.MethodHead {
			salvage(resp)
		}
		if s == nil {
			return nil
		}
		return s.examine(resp)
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
	defer c.duplex(x)()
	c.Header()["Content-Type"] = nil // or the server would guess one where upstream gives none
	reverse.ServeHTTP(c.ResponseWriter, x.in)
	if status >= http.StatusBadRequest && s == nil {
		c.hearOut(x)
	}
}

// upload returns the body as it came.
func (x *exchange) upload() io.Reader {
	switch {
	case x.read == nil:
		return x.in.Body
	case x.unread:
		return io.MultiReader(x.read, x.in.Body)
	}
	return x.read
}

// A releaser is an empty reader that releases a claim when it is reached.
type releaser struct{ *claim }

func (r releaser) Read([]byte) (int, error) {
	r.release()
	return 0, io.EOF
}

// salvage makes a whole response of a refusal. A server that will not take a body
// hangs up on it, which may cut its own answer short, and the status is what matters.
func salvage(resp *http.Response) {
	start, _ := io.ReadAll(io.LimitReader(resp.Body, wire.MaxRefusalBytes))
	if len(start) == wire.MaxRefusalBytes {
		resp.Body = readCloser{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
		return
	}
	resp.Body, resp.ContentLength = readCloser{bytes.NewReader(start), resp.Body}, int64(len(start))
	resp.Header.Set("Content-Length", strconv.Itoa(len(start)))
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[copyBytes]byte); ok {
		return buf[:]
	}
	return make([]byte, copyBytes)
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*[copyBytes]byte)(buf)) }
