package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A screen holds back upstream's refusal of a compaction as too large, and
// lets any other response through.
type screen struct {
	client  *client
	request *compaction

	refusal *txn.CallError
}

// holds reports whether a refusal is one that segments can cure, and keeps it if so.
// Some relays answer a large body as they would an unknown model, which only calls of
// our own can tell apart. And no wait lets through a request that is over a whole minute's allowance.
func (s *screen) holds(refusal *txn.CallError) bool {
	code := refusal.Err.Code
	if fsm.Overflowed(code) || code == diag.ModelNotFound && s.request.size() > smallBytes && !wire.OnSubscription(s.request.in.Header) ||
		code == diag.RateLimited && refusal.Allowance.Exceeded(s.request.whole.Tokens(), s.request.outputCap()) {
		s.refusal = refusal
	}
	return s.refusal != nil
}

func (s *screen) examine(resp *http.Response) error {
	body := bufio.NewReader(resp.Body)
	if isStream(resp, body) {
		resp.Header.Del("Content-Length") // more may follow it
		resp.Body = readCloser{&preamble{screen: s, response: resp, events: body}, resp.Body}
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(body, wire.MaxRefusalBytes))
	if err != nil {
		return err
	}
	if (resp.StatusCode/100 != 2 || isError(start)) && s.holds(wire.Classify(resp.StatusCode, resp.Header, start)) {
		return s.refusal
	}
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(start), body), resp.Body}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
