package properties

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// CheckSummarizer returns all that s gets wrong of [txn.Summarizer] while its
// provider is well, or nil. It makes three small calls. [CheckClient] covers a
// provider that is not.
func CheckSummarizer(ctx context.Context, s txn.Summarizer) error {
	var r report
	route := s.Route()
	r.expect(route.Provider != "" && route.Limits.Window > 0, "the route needs a provider's name and a window")

	var replies [2]txn.Reply
	var failures [2]error
	var calls sync.WaitGroup
	req := request(1000)
	for i := range replies {
		calls.Go(func() { replies[i], failures[i] = s.Summarize(ctx, req) })
	}
	calls.Wait()
	for i, reply := range replies {
		if r.succeeded(failures[i], "Summarize") {
			r.expect(reply.Finish == marker.FinishStop, "a plain call finished as %q, not as stop", reply.Finish)
			r.expect(strings.TrimSpace(reply.Text) != "" && utf8.ValidString(reply.Text), "a plain call gave no text")
			r.expect(reply.Usage == nil || reply.Usage.Input > 0, "a usage of nothing was made up: it should be nil")
		}
	}
	r.expect(reflect.DeepEqual(req, request(1000)), "Summarize changed its request")

	const tinyCap = 16 // the least that some providers take
	if reply, err := s.Summarize(ctx, request(tinyCap)); r.succeeded(err, "Summarize with a small cap") && !route.Promptless {
		words := len(strings.Fields(reply.Text))
		r.expect(words <= tinyCap, "%d words came back under a cap of %d tokens", words, tinyCap)
	}

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, err := s.Summarize(cancelled, req)
	r.expect(err != nil, "Summarize went ahead though its context was done")
	r.expect(reflect.DeepEqual(s.Route(), route), "the route changed")
	return r.err()
}

func request(outputCap int) txn.Request {
	req := txn.Request{
		Purpose: marker.PurposeFinal, MaxOutputTokens: outputCap, AimTokens: outputCap / 2, System: "You summarise records.",
		Messages: new(author.Author).Write(turn("ask"), turn("tool"), turn("say")),
	}
	req.Prompt = strings.TrimPrefix(model.Sent(req), req.System) + "Summarise that record in forty words."
	return req
}

// patience is how long a summariser may take to give up on a call.
const patience = 3 * time.Second

// CheckClient returns all that a summariser gets wrong when its HTTP provider
// fails, or nil: a retry of its own, a failure with the wrong name, a quote of
// the provider's words, or a call that outlasts its context. connect returns
// one whose calls go to the given server, which is on loopback and answers in
// no particular protocol.
func CheckClient(ctx context.Context, connect func(serverURL string) (txn.Summarizer, error)) error {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(code)
			fmt.Fprintf(w, `{"error":{"message":%q}}`, model.Secret)
		}
	}
	var r report
	for _, fault := range []struct {
		name  string
		serve http.HandlerFunc
		code  diag.Code // "" for any
	}{
		{"a 401", status(http.StatusUnauthorized), diag.AuthFailed},
		{"a 413", status(http.StatusRequestEntityTooLarge), diag.BodyTooLarge},
		{"a 429", status(http.StatusTooManyRequests), diag.RateLimited},
		{"a 503", status(http.StatusServiceUnavailable), diag.ProviderUnavailable},
		{"an error in a 200", status(http.StatusOK), ""},
		{"a broken connection", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, diag.ConnectionLost},
		{"a cancelled call", nil, ""},
	} {
		reply, requests, err := callOnce(ctx, connect, fault.serve)
		r.expect(requests == 1, "%s took %d requests, not one: %v", fault.name, requests, err)
		r.expect(!errors.Is(err, errOutlasted), "%s went on after its context was done", fault.name)
		if r.expect(err != nil || reply.Finish != marker.FinishStop, "%s passed for a summary", fault.name) && err != nil {
			r.expect(fault.code == "" || diag.CodeOf(err) == fault.code, "%s gave %s, not %s", fault.name, string(diag.CodeOf(err)), string(fault.code))
			r.expect(!strings.Contains(diag.Of(err).Error(), model.Secret), "the diagnostic for %s quotes the provider", fault.name)
		}
	}
	return r.err()
}

var errOutlasted = errors.New("the call outlasted its context")

// callOnce makes a call to a new server. With no handler, the server stays
// silent and the call is cancelled.
func callOnce(ctx context.Context, connect func(string) (txn.Summarizer, error), serve http.HandlerFunc) (reply txn.Reply, requests int, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	defer cancel()
	var posts atomic.Int32
	var outlasted atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost { // a question about models
			http.NotFound(w, r)
			return
		}
		posts.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server see the client leave
		if serve != nil {
			serve(w, r)
			return
		}
		cancel()
		select {
		case <-r.Context().Done():
		case <-time.After(patience):
			outlasted.Store(true)
		}
	}))
	s, err := connect(server.URL)
	if err == nil {
		reply, err = s.Summarize(ctx, request(1000))
	}
	server.Close()
	if outlasted.Load() {
		err = errOutlasted
	}
	return reply, int(posts.Load()), err
}
