package provider_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

const secret = "sk-hunter2"

var hello = txn.Request{System: "Be brief.", Prompt: "Summarise.", MaxOutputTokens: 100}

// inMemory is a transport that reaches no network.
type inMemory func(*http.Request) (*http.Response, error)

func (f inMemory) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestReplies(t *testing.T) {
	const text = "A summary that spans several events, with 漢字 and \"quotes\"."
	eachProtocol(t, func(t *testing.T, protocol string) {
		for finish, want := range map[mockprovider.Finish]marker.Finish{
			mockprovider.Stop: marker.FinishStop, mockprovider.Length: marker.FinishLength,
			mockprovider.ToolCall: marker.FinishToolCall, mockprovider.Filtered: marker.FinishRefusal,
		} {
			for _, unstreamed := range []bool{false, true} {
				mock := &mockprovider.Provider{Window: 1000, Key: secret, Unstreamed: unstreamed, Script: func(_ mockprovider.Request, r *mockprovider.Reply) {
					r.Text, r.Finish, r.InputTokens, r.CachedTokens, r.OutputTokens = text, finish, 30, 20, 10
				}}
				got, err := connect(t, serve(t, mock, protocol)).Summarize(t.Context(), hello)
				if err != nil || !reflect.DeepEqual(got, txn.Reply{Text: text, Finish: want, Usage: &marker.Usage{Input: 30, Output: 10, Cached: new(20)}}) {
					t.Errorf("%s, unstreamed %t: %+v, %v", want, unstreamed, got, err)
				}
				if req := mock.Requests()[0]; req.Text != "Be brief.\nSummarise.\n" || req.Cap != 100 || req.Model != "mock" || !req.Stream {
					t.Errorf("the provider got %s", req.Body)
				}
			}
		}
	})
}

func TestFailuresAreNamedAndNotRetried(t *testing.T) {
	refuse := func(status int) func(*mockprovider.Reply) {
		return func(r *mockprovider.Reply) { r.Refusal = &mockprovider.Refusal{Status: status, Message: secret} }
	}
	eachProtocol(t, func(t *testing.T, protocol string) {
		for code, spoil := range map[diag.Code]func(*mockprovider.Reply){
			diag.AuthFailed: refuse(401), diag.BodyTooLarge: refuse(413), diag.RateLimited: refuse(429), diag.ProviderUnavailable: refuse(529),
			diag.ConnectionLost: func(r *mockprovider.Reply) { r.Finish = mockprovider.Hangup },
		} {
			mock := &mockprovider.Provider{Window: 1000, Key: secret, Script: func(_ mockprovider.Request, r *mockprovider.Reply) { spoil(r) }}
			_, err := connect(t, serve(t, mock, protocol)).Summarize(t.Context(), hello)
			var call *txn.CallError
			if !errors.As(err, &call) || call.Err.Code != code || len(mock.Requests()) != 1 {
				t.Errorf("%v after %d requests, want %s after 1", err, len(mock.Requests()), code)
			}
			if text := fmt.Sprintf("%+v", errors.Wrap(err, "calling")); strings.Contains(text, secret) {
				t.Errorf("the error quotes the key: %s", text)
			}
		}
	})
}

// net/http repeats a request that seems idempotent when a reused connection closes on it.
func TestReusedConnectionThatClosesIsNotRetried(t *testing.T) {
	mock := &mockprovider.Provider{Window: 1000, Unstreamed: true, Script: func(req mockprovider.Request, _ *mockprovider.Reply) {
		if req.Number == 2 {
			panic(http.ErrAbortHandler)
		}
	}}
	c := serve(t, mock, "openai")
	c.Header = http.Header{"Idempotency-Key": {"1"}}
	s := connect(t, c)
	if _, err := s.Summarize(t.Context(), hello); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Summarize(t.Context(), hello); diag.CodeOf(err) != diag.ConnectionLost || len(mock.Requests()) != 2 {
		t.Errorf("%v after %d requests", err, len(mock.Requests()))
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	for _, status := range []int{301, 302, 303, 307, 308} {
		server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, status))
		c := provider.Config{Protocol: provider.Anthropic, BaseURL: server.URL, APIKey: secret, Model: "gpt-4o", Client: &http.Client{}}
		if _, err := connect(t, c).Summarize(t.Context(), hello); diag.CodeOf(err) != diag.RequestRejected || reached.Load() {
			t.Errorf("HTTP %d: %v, followed: %t", status, err, reached.Load())
		}
		server.Close()
	}
}

func TestOnlySilenceTimesOut(t *testing.T) {
	for pause, want := range map[time.Duration]diag.Code{59 * time.Second: "", 61 * time.Second: diag.ProviderTimeout} {
		synctest.Test(t, func(t *testing.T) {
			slow := inMemory(func(req *http.Request) (*http.Response, error) {
				r, w := io.Pipe()
				go func() {
					for range 100 {
						select {
						case <-time.After(pause):
							fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"}}]}`+"\n\n")
						case <-req.Context().Done():
							w.CloseWithError(req.Context().Err())
							return
						}
					}
					w.Close()
				}()
				return &http.Response{StatusCode: http.StatusOK, Body: r}, nil
			})
			s := connect(t, provider.Config{
				Protocol: provider.OpenAI, Model: "m", Limits: guard.Limits{Window: 1000},
				Client: &http.Client{Transport: slow}, IdleTimeout: time.Minute,
			})
			if _, err := s.Summarize(t.Context(), hello); diag.CodeOf(err) != want {
				t.Errorf("with pauses of %v: %v", pause, err)
			}
		})
	}
}

func TestCancelEndsACallAndPreventsTheNext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	mock := &mockprovider.Provider{Window: 1000, Script: func(_ mockprovider.Request, r *mockprovider.Reply) {
		r.Finish = mockprovider.Stall
		cancel()
	}}
	s := connect(t, serve(t, mock, "openai"))
	for range 2 {
		if _, err := s.Summarize(ctx, hello); diag.CodeOf(err) != diag.Cancelled || len(mock.Requests()) != 1 {
			t.Errorf("%v after %d requests", err, len(mock.Requests()))
		}
	}
}

func TestAccountIsEndpointAndCredentials(t *testing.T) {
	account := func(url, key string, header http.Header) string {
		c := provider.Config{Protocol: provider.OpenAI, BaseURL: url, APIKey: key, Header: header, Model: "gpt-4o", Offline: true}
		return connect(t, c).Route().Account
	}
	base := account("https://a.example/v1", secret, nil)
	if got := account("https://a.example/v1/", "", http.Header{"authorization": {"Bearer " + secret}, "X-Request-Id": {"7"}}); got != base {
		t.Error("the same credentials gave another account")
	}
	for _, other := range []string{
		account("https://b.example/v1", secret, nil),
		account("https://a.example/v1", "other", nil),
		account("https://a.example/v1", secret, http.Header{"OpenAI-Project": {"p"}}),
	} {
		if other == base {
			t.Error("other credentials gave the same account")
		}
	}
}

func TestWithEnvTakesOnlyTheVendorsVariables(t *testing.T) {
	env := map[string]string{"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "https://o.example", "ANTHROPIC_AUTH_TOKEN": "t"}
	for _, tc := range [][2]provider.Config{
		{{Protocol: provider.Responses}, {Protocol: provider.Responses, APIKey: "o", BaseURL: "https://o.example"}},
		{{Protocol: provider.OpenAI, APIKey: "k", BaseURL: "u"}, {Protocol: provider.OpenAI, APIKey: "k", BaseURL: "u"}},
		{{Protocol: provider.Anthropic}, {Protocol: provider.Anthropic, Header: http.Header{"Authorization": {"Bearer t"}}}},
	} {
		if got := tc[0].WithEnv(func(name string) string { return env[name] }); !reflect.DeepEqual(got, tc[1]) {
			t.Errorf("got %+v, want %+v", got, tc[1])
		}
	}
}

func TestInvalidSettings(t *testing.T) {
	for _, c := range []provider.Config{
		{Protocol: "gemini", Model: "m"},
		{Protocol: provider.OpenAI},
		{Protocol: provider.OpenAI, Model: "m", BaseURL: "localhost:8080/" + secret},
		{Protocol: provider.OpenAI, Model: "m", APIKey: secret + "\nX: y"},
		{Protocol: provider.OpenAI, Model: "m", Limits: guard.Limits{Window: -1}},
	} {
		c.Offline = true
		if _, err := provider.New(t.Context(), c); diag.CodeOf(err) != diag.InvalidOption || strings.Contains(err.Error(), secret) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
