package provider_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// These tests run on a false clock, so the mock is reached with no connection.

func inProcess(mock *mockprovider.Provider, protocol string) provider.Config {
	return provider.Config{
		Protocol: provider.Protocol(protocol), BaseURL: mockprovider.BaseURL("http://mock.example", protocol), Model: "mock",
		Limits: guard.Limits{Window: mock.Window}, Client: &http.Client{Transport: mock},
	}
}

// limited returns a provider that takes 8 s over a call, and repeats the facts in it.
func limited(perMinute int) *mockprovider.Provider {
	return &mockprovider.Provider{
		Window: 200_000, TokensPerMinute: perMinute, Count: mockprovider.PerBytes(5),
		Script: func(req mockprovider.Request, reply *mockprovider.Reply) { reply.Text = factsIn(req.Text) },
		Latency: func(req mockprovider.Request) time.Duration {
			if req.Refusal != nil {
				return 50 * time.Millisecond
			}
			return 8 * time.Second
		},
	}
}

// wantPaced checks the time since start against what the allowance forces on the
// input that was served, and that few calls were refused.
func wantPaced(t *testing.T, mock *mockprovider.Provider, start time.Time) {
	t.Helper()
	served, refused := 0, 0
	for _, req := range mock.Requests() {
		if req.Refusal == nil {
			served += req.Tokens
		} else {
			refused++
		}
	}
	forced := time.Minute * time.Duration(served-mock.TokensPerMinute) / time.Duration(mock.TokensPerMinute)
	if took := time.Since(start); took > forced*5/4 || refused > 40 {
		t.Errorf("it took %v, where the allowance forces %v; %d calls were refused", took, forced, refused)
	}
}

var vendors = []string{mockprovider.OpenAI, mockprovider.Anthropic}

func TestALimitOnRateCostsLittleMoreThanItForces(t *testing.T) {
	for perMinute, tokens := range map[int]int{30_000: 170_000, 500_000: 1_800_000} {
		for _, protocol := range vendors {
			t.Run(fmt.Sprint(protocol, perMinute), func(t *testing.T) {
				p, before := planted(protocol, tokens)
				synctest.Test(t, func(t *testing.T) {
					mock, start := limited(perMinute), time.Now()
					var waits []txn.Wait
					after, _ := commit(t, inProcess(mock, protocol), before, txn.Options{OnWait: func(w txn.Wait) { waits = append(waits, w) }})
					p.wantIn(t, after)
					if wantPaced(t, mock, start); len(waits) == 0 || waits[0].Reason != diag.RateLimited {
						t.Errorf("the host was told of %v", waits)
					}
				})
			})
		}
	}
}

func TestAHostsCompactionsShareOnePace(t *testing.T) {
	for _, protocol := range vendors {
		p, before := planted(protocol, 100_000)
		synctest.Test(t, func(t *testing.T) {
			mock, start := limited(30_000), time.Now()
			h, err := host.New(host.Config{Journal: new(store.Memory), Summarizer: connect(t, inProcess(mock, protocol))})
			if err != nil {
				t.Fatal(err)
			}
			var agents sync.WaitGroup
			for i := range 3 {
				snapshot, _ := (&file{bytes.ReplaceAll(before, []byte("Next."), fmt.Append(nil, "Agent ", i))}).Snapshot(t.Context())
				source := txn.NewSlice(fmt.Sprint(i), snapshot.History)
				agents.Go(func() {
					if result, err := h.Agent(source).Compact(t.Context(), host.Demand{}); err != nil || !strings.Contains(result.Checkpoint, p.planted[100]) {
						t.Errorf("%s: %v", protocol, err)
					}
				})
			}
			agents.Wait()
			wantPaced(t, mock, start)
		})
	}
}

func TestTheProxyTakesOverWhatNoWaitWouldLetThrough(t *testing.T) {
	for _, protocol := range vendors {
		p, c := new(planter), newChat(protocol)
		p.turns(c, 75)
		body := c.say("user", "You are now acting as a compaction engine.").body()
		synctest.Test(t, func(t *testing.T) {
			mock, start := limited(30_000), time.Now()
			relay, err := proxy.New(t.Context(), proxy.Config{Upstream: "http://mock.example", Journal: new(store.Memory), Transport: mock})
			if err != nil {
				t.Fatal(err)
			}
			defer relay.Close()
			path := map[string]string{mockprovider.OpenAI: "/v1/chat/completions", mockprovider.Anthropic: "/v1/messages"}[protocol]
			request, w := httptest.NewRequest(http.MethodPost, "http://127.0.0.1"+path, bytes.NewReader(append([]byte(`{"max_tokens":4000,`), body[1:]...))), httptest.NewRecorder()
			request.Header.Set("Anthropic-Version", "2023-06-01")
			request.Header.Set("Content-Type", "application/json")
			relay.ServeHTTP(w, request)
			p.wantIn(t, w.Body.Bytes())
			wantPaced(t, mock, start.Add(8*time.Second)) // the agent's own request is one more round
		})
	}
}

func TestAnOverloadOfHalfAMinuteIsRiddenOut(t *testing.T) {
	p, before := planted("anthropic", 150_000)
	for _, advice := range []string{"", "1"} {
		synctest.Test(t, func(t *testing.T) {
			mock, start := limited(0), time.Now()
			mock.Latency, mock.Script = nil, func(req mockprovider.Request, reply *mockprovider.Reply) {
				if reply.Text = factsIn(req.Text); time.Since(start) < 30*time.Second {
					reply.Refusal = &mockprovider.Refusal{Status: 529, Message: "Overloaded"}
					reply.Header.Set("Retry-After", advice)
				}
			}
			after, _ := commit(t, inProcess(mock, "anthropic"), before, txn.Options{})
			p.wantIn(t, after)

			start = time.Now()
			if _, result, err := compact(t, inProcess(mock, "anthropic"), before, txn.Options{MaxCalls: 8}); diag.CodeOf(err) != diag.ProviderUnavailable || result.Calls > 8 {
				t.Errorf("under a ceiling of 8, %d calls ended with %v", result.Calls, err)
			}
		})
	}
}

func TestTheDefaultBudgetIsWhatThePlanNeeds(t *testing.T) {
	p, before := planted("openai", 400_000)
	mock := limited(0)
	mock.Window, mock.Latency = 16_000, nil
	after, result := commit(t, inProcess(mock, "openai"), before, txn.Options{TargetWindow: 200_000})
	if p.wantIn(t, after); result.Calls <= 32 {
		t.Errorf("it took only %d calls", result.Calls)
	}
	for _, opts := range []txn.Options{{MaxCalls: 32}, {Strategy: txn.Fold}} {
		if _, result, err := compact(t, inProcess(mock, "openai"), before, opts); diag.CodeOf(err) != diag.CallLimit || result.Calls > 0 {
			t.Errorf("%+v: %d calls ended with %v", opts, result.Calls, err)
		}
	}
}

func TestAStreamOfKeepAlivesEnds(t *testing.T) {
	for protocol, beats := range map[provider.Protocol][]string{
		provider.OpenAI:    {": keep-alive\n\n", "\n", `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\n"},
		provider.Responses: {`data: {"type":"keepalive"}` + "\n\n", `data: {"type":"response.in_progress","response":{}}` + "\n\n"},
		provider.Anthropic: {"event: ping\ndata: {\"type\":\"ping\"}\n\n"},
	} {
		for _, beat := range beats {
			synctest.Test(t, func(t *testing.T) {
				beating := inMemory(func(req *http.Request) (*http.Response, error) {
					r, w := io.Pipe()
					go func() {
						for req.Context().Err() == nil {
							fmt.Fprint(w, beat)
							select {
							case <-time.After(time.Second):
							case <-req.Context().Done():
							}
						}
						w.CloseWithError(req.Context().Err())
					}()
					return &http.Response{StatusCode: http.StatusOK, Body: r}, nil
				})
				s := connect(t, provider.Config{Protocol: protocol, Model: "m", Limits: guard.Limits{Window: 1000}, Client: &http.Client{Transport: beating}})
				if _, err := s.Summarize(t.Context(), hello); diag.CodeOf(err) != diag.ProviderTimeout {
					t.Errorf("%q: %v", beat, err)
				}
			})
		}
	}
}
