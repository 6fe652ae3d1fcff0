package provider

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// An endpoint is a server, and the credentials for it.
type endpoint struct {
	protocol *wire.Protocol
	target   wire.Target
	base     *url.URL
	header   http.Header
	client   *http.Client
	idle     time.Duration
}

// credential matches the headers that say who pays. Others, such as a
// request's ID, would keep a summary from ever being reused.
var credential = regexp.MustCompile(`(?i)auth|key|token|secret|password|credential|jwt|cookie|account|organization|project|workspace|tenant`)

func (e *endpoint) account() string {
	fields := []string{strings.TrimRight(e.base.String(), "/")}
	for _, name := range slices.Sorted(maps.Keys(e.header)) {
		if credential.MatchString(name) {
			fields = append(fields, name, strings.Join(e.header[name], "\n"))
		}
	}
	return history.Sum(fields...).String()
}

// exchange makes one request and passes the response to read. It gives up when,
// for the idle timeout, no byte of the request has left and read has not called advanced.
func (e *endpoint) exchange(ctx context.Context, method string, u *url.URL, header http.Header, body []byte, read func(resp *http.Response, advanced func()) error) error {
	if err := ctx.Err(); err != nil {
		return diag.Of(err)
	}
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(e.idle, cancel)
	defer timer.Stop()
	moved := func() {
		if call.Err() == nil {
			timer.Reset(e.idle)
		}
	}

	// With a body and no GetBody, net/http cannot send a request again.
	req := (&http.Request{Method: method, URL: u, Header: header.Clone(), ContentLength: int64(len(body))}).WithContext(call)
	if body != nil {
		req.Body = watched{io.NopCloser(bytes.NewReader(body)), moved}
	}
	resp, err := e.client.Do(req)
	if err != nil {
		err = e.unreachable(err)
	} else {
		defer resp.Body.Close()
		moved()
		err = read(resp, moved)
	}

	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return diag.Stopped(ctx)
	case call.Err() != nil && errors.Is(err, diag.ConnectionLost):
		return &txn.CallError{Err: diag.New(diag.ProviderTimeout, "the reply got no further for %s", e.idle)}
	}
	return err
}

func (e *endpoint) unreachable(err error) error {
	// The outer error quotes the URL, which may hold a secret.
	if outer := (*url.Error)(nil); errors.As(err, &outer) {
		err = outer.Err
	}
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.As(err, &certificate):
		return &txn.CallError{Err: diag.Wrap(err, diag.ConnectionLost, "%s: its certificate is not trusted", e.base.Host), Permanent: true}
	case errors.Is(err, http.ErrSchemeMismatch):
		return &txn.CallError{Err: diag.Wrap(err, diag.ConnectionLost, "%s: it speaks http, not https", e.base.Host), Permanent: true}
	}
	return &txn.CallError{Err: diag.Wrap(err, diag.ConnectionLost, "%s", e.base.Host)}
}

// watched is a body that tells when bytes have moved.
type watched struct {
	io.ReadCloser
	moved func()
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if n > 0 {
		w.moved()
	}
	return n, err
}
