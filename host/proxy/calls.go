package proxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

// announcements mark a request as the agent's compaction, which only the final call is.
var announcements = []string{dshHeader, claudeHeader, codexHeader}

// connect returns a summariser for a model at upstream, with the caller's own
// credentials. A window that nobody knows is unlimited, until a refusal tells.
func (p *Proxy) connect(ctx context.Context, x *exchange, model string) (txn.Summarizer, error) {
	base := *x.target
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, x.protocol.Path), strings.TrimSuffix(base.RawPath, x.protocol.Path)
	header := endToEnd(x.in.Header)
	for _, name := range append(announcements, Header, "Expect", "Content-Digest", "Content-Md5") {
		header.Del(name)
	}
	header.Add("Via", p.via)
	config := provider.Config{
		Protocol: provider.Protocol(x.protocol.Format.Name()), BaseURL: base.String(), Model: model, Header: header,
		Limits: p.config.Limits, IdleTimeout: p.config.IdleTimeout, Client: &http.Client{Transport: caller{p.reverse.Transport}},
	}
	s, err := provider.New(ctx, config)
	if errors.Is(err, diag.WindowUnknown) {
		config.Limits.Window = guard.Unlimited
		return provider.New(ctx, config)
	}
	return s, err
}

// endToEnd returns a copy of the headers that are not about one connection.
func endToEnd(header http.Header) http.Header {
	header = header.Clone()
	named := strings.Join(header["Connection"], ",")
	for name := range strings.SplitSeq(named+",Connection,Keep-Alive,Proxy-Authorization,Proxy-Connection,Te,Trailer,Upgrade,Content-Length", ",") {
		header.Del(strings.TrimSpace(name))
	}
	return header
}

// A call is what the proxy knows of one physical request. It rides in that
// request's context, past the provider's summariser, to the caller below.
type call struct {
	purpose marker.Purpose
	size    int // of the body that was sent

	// A final call sends these in place of what the summariser wrote, and keeps
	// the response.
	header   http.Header
	body     []byte
	response response
}

type callKey struct{}

// A response is upstream's, byte for byte.
type response struct {
	header http.Header
	body   bytes.Buffer
}

// A caller is the transport of the proxy's own calls.
type caller struct{ http.RoundTripper }

func (t caller) RoundTrip(req *http.Request) (*http.Response, error) {
	c, ok := req.Context().Value(callKey{}).(*call)
	if !ok {
		return t.RoundTripper.RoundTrip(req) // it asks for the window
	}
	req = req.Clone(req.Context())
	req.Header.Set(Header, string(c.purpose))
	if c.body != nil {
		_ = req.Body.Close() // it is in memory
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(c.body)), int64(len(c.body))
		for _, name := range append(announcements, "Accept") {
			req.Header[name] = c.header[name]
		}
	}
	c.size = int(req.ContentLength)
	resp, err := t.RoundTripper.RoundTrip(req)
	if err == nil && c.body != nil {
		c.response.header = resp.Header
		resp.Body = recording{io.TeeReader(resp.Body, &c.response.body), resp.Body}
	}
	return resp, err
}

// A recording is a body that is kept as it is read.
type recording readCloser

// Close first reads what follows the reply, such as a closing event.
func (r recording) Close() error {
	defer time.AfterFunc(time.Second, func() { _ = r.Closer.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, r, wire.MaxRefusalBytes) // the reply is whole without it
	return r.Closer.Close()
}
