package proxy

import (
	"bufio"
	"bytes"

	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/tmaxmax/go-sse"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

const (
	// idleConnections lets many agents' streams reuse theirs. The default is 2.
	idleConnections = 256
	// copyBytes is the buffer that each open stream holds.
	copyBytes = 16 << 10
)

func (p *Proxy) newReverse() httputil.ReverseProxy {
	transport := p.config.Transport
	if transport == nil {
		transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
			DialContext:         (&net.Dialer{Timeout: headerTimeout}).DialContext,
			TLSHandshakeTimeout: headerTimeout, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: time.Minute,
		}
	}
	// What net/http logs may quote a URL or a peer's bytes.
	return httputil.ReverseProxy{Transport: transport, FlushInterval: -1, BufferPool: new(buffers), ErrorLog: log.New(io.Discard, "", 0)}
}

// pass sends a request upstream as it came, and the response back as it comes.
func (p *Proxy) pass(c *client, x *exchange, kind string) {
	p.metrics.requests.WithLabelValues(kind).Inc()
	p.forward(c, x, nil)
}

// forward is pass, but a screen may hold the response back.
func (p *Proxy) forward(c *client, x *exchange, s *screen) {
	reverse := p.reverse
	reverse.Rewrite = func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = x.target, ""
		r.Out.Header.Add("Via", p.via)
		if x.body != nil && r.Out.Body != nil {
			r.Out.Body = x.body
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
			failure := diag.Wrap(err, diag.ConnectionLost, "%s", p.upstream.Host).WithHint("Check the proxy's --upstream, and the network.")
			p.config.Logger.WarnContext(r.Context(), "upstream did not answer", "error", failure)
			c.fail(failure)
		}
	}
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

// A screen holds back upstream's refusal of a compaction as too large, and
// lets any other response through.
type screen struct {
	size int // of the request

	refusal *txn.CallError
	begun   bool // the client has the start of the stream that the refusal came in
}

// holds reports whether a refusal is one that segments can cure, and keeps it if so.
// Some relays answer a large body as they would an unknown model.
func (s *screen) holds(refusal *txn.CallError) bool {
	if code := refusal.Err.Code; fsm.Overflowed(code) || code == diag.ModelNotFound && s.size > smallBytes {
		s.refusal = refusal
	}
	return s.refusal != nil
}

func (s *screen) examine(resp *http.Response) error {
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream) {
		resp.Header.Del("Content-Length") // more may follow it
		resp.Body = readCloser{&preamble{screen: s, response: resp, events: bufio.NewReader(resp.Body)}, resp.Body}
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, wire.MaxRefusalBytes))
	if err != nil {
		return err
	}
	if (resp.StatusCode/100 != 2 || isError(start)) && s.holds(wire.Classify(resp.StatusCode, resp.Header, start)) {
		return s.refusal
	}
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A preamble reads a stream an event at a time until its reply starts, and from
// then on as it comes. It ends the stream before a refusal that its screen holds.
type preamble struct {
	*screen
	response *http.Response
	events   *bufio.Reader

	event []byte // what is left of the last one read
	over  bool
}

func (p *preamble) Read(buf []byte) (int, error) {
	if len(p.event) == 0 && p.over {
		return p.events.Read(buf)
	}
	if len(p.event) == 0 {
		data, err := p.next()
		if isError(data) && p.holds(wire.Classify(p.response.StatusCode, p.response.Header, data)) {
			p.begun = true
			return 0, io.EOF
		}
		if err != nil && (len(p.event) == 0 || !errors.Is(err, io.EOF)) {
			return 0, err
		}
		p.over = !isPreliminary(data)
	}
	n := copy(buf, p.event)
	p.event = p.event[n:]
	return n, nil
}

// next reads an event as it was written, which an SSE library would not keep,
// and returns its data. One that goes on and on is returned unfinished.
func (p *preamble) next() (data []byte, err error) {
	for len(p.event) < wire.MaxReplyBytes {
		line, err := p.events.ReadSlice('\n')
		p.event = append(p.event, line...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil || bytes.HasSuffix(p.event, []byte("\n\n")) || bytes.HasSuffix(p.event, []byte("\n\r\n")) {
			return dataOf(p.event), err
		}
	}
	return p.event, nil
}

func dataOf(event []byte) []byte {
	for e := range sse.Read(bytes.NewReader(event), &sse.ReadConfig{MaxEventSize: wire.MaxReplyBytes}) {
		return []byte(e.Data)
	}
	return nil
}

// isPreliminary reports whether an event says only that the request has arrived.
func isPreliminary(data []byte) bool {
	v, _ := jsontree.Parse(data)
	return len(data) == 0 || slices.Contains([]string{"ping", "keepalive", "response.created", "response.queued", "response.in_progress"}, v.Get("type").Text())
}

// isError reports whether a body or an event of a successful response is an error.
func isError(data []byte) bool {
	v, _ := jsontree.Parse(data)
	return v.Get("error").Or(v.Get("response", "error")).Exists() || v.Get("type").Is("error")
}
