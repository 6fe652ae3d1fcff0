package proxy_test

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func TestAClientHearsFromTheProxyWhileItWaits(t *testing.T) {
	for name, tc := range map[string]struct {
		request
		first string
	}{
		"chat":       {compaction(mockprovider.OpenAI, large), ": compacting"},
		"responses":  {compaction(mockprovider.Responses, large), ": compacting"},
		"codex":      {agents["codex"](mockprovider.Responses, large, instruction), "event: keepalive"},
		"anthropic":  {compaction(mockprovider.Anthropic, large), "event: ping"},
		"unstreamed": {compaction(mockprovider.Anthropic, large).set("stream", false), "  "},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate()
			r := start(t, setup{config: proxy.Config{KeepAlive: time.Millisecond}, relay: g.relay})
			resp, err := tc.open(t.Context(), r.url, tc.json())
			must(t, err)
			defer resp.Body.Close()
			body := bufio.NewReader(resp.Body)
			if first, _ := body.Peek(len(tc.first)); string(first) != tc.first {
				t.Errorf("it first got %q", first)
			}
			close(g.opened)
			readAnswer(tc.protocol, resp, body).summarised(t, tc.request)
		})
	}
}

func TestOnlyAWholeReplyIsRelayed(t *testing.T) {
	for finish, code := range map[mockprovider.Finish]string{
		mockprovider.Length: "summary-truncated", mockprovider.Silence: "summary-truncated",
		mockprovider.ToolCall: "summary-tool-call", mockprovider.Filtered: "summary-refused",
	} {
		script := func(p *mockprovider.Provider) {
			p.Script = func(req mockprovider.Request, reply *mockprovider.Reply) {
				if echoFacts(req, reply); purpose(req) == marker.PurposeFinal {
					reply.Finish = finish
				}
			}
		}
		eachProtocol(t, func(t *testing.T, protocol string) {
			start(t, setup{provider: script}).send(compaction(protocol, large/2)).failed(t, http.StatusBadRequest, code)
		})
	}
}

func TestAFailureAfterTheKeepAliveHasBegun(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		for _, stream := range []bool{true, false} {
			g, q := newGate(), compaction(protocol, large).set("stream", stream)
			r := start(t, setup{config: proxy.Config{KeepAlive: time.Millisecond}, relay: g.relay,
				provider: func(p *mockprovider.Provider) { p.Key = "another" }})
			resp, err := q.open(t.Context(), r.url, q.json())
			must(t, err)
			close(g.opened)
			a := readAnswer(protocol, resp, resp.Body)
			resp.Body.Close()
			if a.failed(t, http.StatusOK, "auth-failed"); (a.broken == nil) != stream || strings.Contains(a.body+r.log.String(), key) {
				t.Errorf("stream %v ended with %v: %s", stream, a.broken, a.body)
			}
		}
	})
}

func TestHintsNameOnlyWhatAProxyHas(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusBadRequest, http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusNotFound} {
		r := start(t, setup{config: forced(window), relay: refusing(0, status, "")})
		a := r.send(compaction(mockprovider.OpenAI, large))
		if said := a.body + r.log.String(); a.err == nil || regexp.MustCompile(term.BaseURL+"|"+term.Protocol+"|"+term.Model+"|"+term.APIKey).MatchString(said) {
			t.Errorf("after a %d: %s", status, a.body)
		}
	}
}

func TestNoHintAdvisesWhatIsSet(t *testing.T) {
	fold := proxy.Config{Limits: guard.Limits{Window: window}, Options: txn.Options{Strategy: txn.Fold}}
	callsTools := func(p *mockprovider.Provider) {
		p.Script = func(_ mockprovider.Request, reply *mockprovider.Reply) { reply.Finish = mockprovider.ToolCall }
	}
	digresses := func(p *mockprovider.Provider) {
		p.Script = func(_ mockprovider.Request, reply *mockprovider.Reply) { reply.Text = "Sorry, I cannot help." }
	}
	rejects := refusing(0, http.StatusBadRequest, "")
	foreign := refusing(0, http.StatusBadRequest, `{"error":{"code":"invalid_encrypted_content"}}`)
	consenting := forced(window)
	consenting.VisibleHistory = true
	for _, tc := range []struct {
		advice string
		set    setup
		unset  setup
	}{
		{term.TreeStrategy, setup{relay: refusing(0, http.StatusRequestEntityTooLarge, "")}, setup{config: fold, relay: refusing(0, http.StatusRequestEntityTooLarge, "")}},
		{term.TreeStrategy, setup{provider: callsTools}, setup{config: fold, provider: callsTools}},
		{term.Consent, setup{config: consenting, relay: foreign}, setup{config: forced(window), relay: foreign}},
		{"set " + term.ContextWindow, setup{config: forced(window), relay: rejects}, setup{config: proxy.Config{Limits: guard.Limits{MaxBodyBytes: 200_000}}, relay: rejects}},
	} {
		q := compaction(mockprovider.OpenAI, large)
		if set, unset := start(t, tc.set).send(q), start(t, tc.unset).send(q); set.err == nil || strings.Contains(set.body, tc.advice) || !strings.Contains(unset.body, tc.advice) {
			t.Errorf("%q, when it is set: %s\nand when it is not: %s", tc.advice, set.body, unset.body)
		}
	}
	a := start(t, setup{provider: digresses}).send(compaction(mockprovider.OpenAI, large))
	if a.failed(t, http.StatusBadRequest, "not-a-summary"); strings.Contains(a.body, term.Extractive) {
		t.Errorf("it advises what would change nothing: %s", a.body)
	}
}

func TestCodexIsToldNotToRetryWhatCannotSucceed(t *testing.T) {
	r := start(t, setup{config: proxy.Config{Options: txn.Options{MaxCalls: 1}}, relay: unlisted})
	a := r.send(agents["codex"](mockprovider.Responses, large, instruction))
	if a.failed(t, http.StatusOK, "call-limit"); !strings.Contains(a.body, `"status":"failed","error":{"type":"invalid_request_error","code":"invalid_prompt"`) {
		t.Error(a.body)
	}
}

func TestABudgetThatIsTooSmallSpendsNothing(t *testing.T) {
	r := start(t, setup{config: proxy.Config{Options: txn.Options{MaxCalls: 2}}})
	a := r.send(compaction(mockprovider.OpenAI, large))
	if a.failed(t, http.StatusBadRequest, "call-limit"); len(r.provider.Requests()) > 0 || !strings.Contains(a.body, "would be enough") {
		t.Errorf("%d calls: %s", len(r.provider.Requests()), a.body)
	}
}

// segmentsOf returns how many segments q takes when nothing goes wrong.
func segmentsOf(t *testing.T, config proxy.Config, q request) int {
	r := start(t, setup{config: config})
	r.send(q).summarised(t, q)
	return len(r.calls(marker.PurposeSegment))
}

func TestAClientThatLeavesPaysForNoSegmentTwice(t *testing.T) {
	config := proxy.Config{Options: txn.Options{Concurrency: 2}, KeepAlive: time.Millisecond}
	g, q := newGate(), compaction(mockprovider.OpenAI, large)
	r := start(t, setup{config: config, relay: g.relay})
	gone := make(chan struct{})
	watched := serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		context.AfterFunc(req.Context(), func() { close(gone) })
		r.proxy.ServeHTTP(w, req)
	}))
	resp, err := q.open(t.Context(), watched, q.json())
	must(t, err)
	<-g.arrived
	<-g.arrived
	resp.Body.Close()
	<-gone
	close(g.opened)

	eventually(t, "the transaction closed", func() bool { return strings.Contains(r.log.String(), "the compaction failed") })
	if calls := len(r.provider.Requests()); calls != 2 || !strings.Contains(r.log.String(), "code=client-gone") {
		t.Fatalf("%d calls were made for a client that left during 2: %s", calls, r.log.String())
	}
	r.send(q).summarised(t, q)
	seen := map[string]bool{}
	for _, segment := range r.calls(marker.PurposeSegment) {
		for _, fact := range factsIn(mockprovider.OwnPart(segment.Text)) {
			if seen[fact] {
				t.Fatalf("%s was paid for twice", fact)
			}
			seen[fact] = true
		}
	}
}

func TestAClientThatLeavesDuringTheLastCallPaysForItOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		g, q := newGate(), compaction(protocol, large)
		r := start(t, setup{relay: func(w http.ResponseWriter, req *http.Request, provider http.Handler) {
			if req.Header.Get(proxy.Header) == string(marker.PurposeFinal) {
				g.relay(w, req, provider)
			} else {
				provider.ServeHTTP(w, req)
			}
		}})
		ctx, leave := context.WithCancel(t.Context())
		go func() {
			<-g.arrived
			leave()
			close(g.opened)
		}()
		req := httptest.NewRequestWithContext(ctx, http.MethodPost, paths[protocol], bytes.NewReader(q.json()))
		req.Header = q.header
		r.proxy.ServeHTTP(httptest.NewRecorder(), req)

		paid := len(r.provider.Requests())
		r.send(q).summarised(t, q)
		r.send(q.set("stream", false).set("metadata", object{"try": "3"})).summarised(t, q)
		if again := len(r.provider.Requests()) - paid; again > 0 {
			t.Errorf("the retries took %d calls", again)
		}
		r.send(q.set("temperature", 1)).summarised(t, q)
		if again := len(r.provider.Requests()) - paid; again != 1 {
			t.Errorf("another request for the same history took %d calls", again)
		}
	})
}

func TestTheSameRequestWaitsForTheFirstAndReusesIt(t *testing.T) {
	g, q := newGate(), compaction(mockprovider.OpenAI, large)
	r := start(t, setup{relay: g.relay})
	first, second := r.sendLater(q), r.sendLater(q)
	eventually(t, "both arrived", func() bool { return strings.Contains(r.get(proxy.MetricsPath), "takeovers_active 2") })
	close(g.opened)
	(<-first).summarised(t, q)
	(<-second).summarised(t, q)
	if got, want := len(r.calls(marker.PurposeSegment)), segmentsOf(t, proxy.Config{}, q); got != want {
		t.Errorf("%d segments, where one request takes %d", got, want)
	}
}

func TestOneAccountsSummariesNeverServeAnother(t *testing.T) {
	r, q := start(t, setup{}), compaction(mockprovider.Anthropic, large)
	each := segmentsOf(t, proxy.Config{}, q)
	for i, q := range []request{q, q.with("Authorization", "Bearer other"), q.with("X-Api-Key", "third"), q.with("Openai-Project", "fourth"), q.with("Cf-Access-Jwt-Assertion", "fifth")} {
		r.send(q).summarised(t, q)
		r.send(q.with("X-Request-Id", "again")).summarised(t, q)
		if got := len(r.calls(marker.PurposeSegment)); got != (i+1)*each {
			t.Fatalf("%d segments after %d accounts, at %d each", got, i+1, each)
		}
	}
}

func TestTakeoversWaitTheirTurnUpToALimit(t *testing.T) {
	g := newGate()
	r := start(t, setup{config: proxy.Config{MaxCompactions: 1, Options: txn.Options{Concurrency: 1}}, relay: g.relay})
	q := compaction(mockprovider.OpenAI, large/2)
	var waiting []<-chan answer
	for _, account := range []string{"a", "b", "c", "d", "e"} {
		waiting = append(waiting, r.sendLater(q.with("X-Api-Key", account)))
	}
	eventually(t, "five arrived", func() bool { return strings.Contains(r.get(proxy.MetricsPath), "takeovers_active 5") })
	r.send(q).failed(t, http.StatusTooManyRequests, "proxy-busy")
	small := chat(mockprovider.OpenAI, 1)
	if r.send(small).summarised(t, small); len(g.arrived) > 1 {
		t.Errorf("%d ran at once", len(g.arrived))
	}
	close(g.opened)
	for _, answered := range waiting {
		(<-answered).summarised(t, q)
	}
}

func TestServeDrains(t *testing.T) {
	for name, drain := range map[string]time.Duration{"in time": time.Minute, "too late": time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			g, q := newGate(), compaction(mockprovider.OpenAI, large)
			r := start(t, setup{relay: g.relay})
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			r.url = "http://" + listener.Addr().String()
			ctx, stop := context.WithCancel(t.Context())
			served := make(chan error)
			go func() { served <- r.proxy.Serve(ctx, listener, drain) }()

			answered := r.sendLater(q)
			<-g.arrived
			stop()
			eventually(t, "it began to drain", func() bool { return strings.Contains(r.log.String(), "draining") })
			if drain == time.Minute {
				close(g.opened)
				(<-answered).summarised(t, q)
			} else {
				(<-answered).failed(t, http.StatusServiceUnavailable, "cancelled")
			}
			must(t, <-served)
			if markers := r.markers(); !markers[len(markers)-1].State.Closed() {
				t.Error("the transaction is still open")
			}
		})
	}
}

func TestNewClosesWhatACrashLeftOpen(t *testing.T) {
	r, q := start(t, setup{}), compaction(mockprovider.OpenAI, large)
	r.send(q).summarised(t, q)
	crashed, before := new(store.Memory), r.markers()[:3]
	lease, err := crashed.Acquire(t.Context(), before[0].Source)
	must(t, err)
	for _, m := range before {
		must(t, lease.Append(t.Context(), m))
	}
	must(t, lease.Release(t.Context()))

	newProxy(t, proxy.Config{Upstream: r.url, Journal: crashed})
	r.journal = crashed
	if last := r.markers()[3]; last.State != fsm.ClosedFailed || last.Outcome.Code != "interrupted" {
		t.Errorf("it ended %s", last.State)
	}
}
