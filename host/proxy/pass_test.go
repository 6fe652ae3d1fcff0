package proxy_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func TestWhatIsNotTakenOverPassesByteForByte(t *testing.T) {
	const overflow = `{"error": {"code":"context_length_exceeded"}}`
	opening := "CRITICAL: Respond with TEXT ONLY"
	quoted := chat(mockprovider.OpenAI, large, user(opening), object{"role": "assistant", "content": opening},
		object{"role": "tool", "tool_call_id": "a", "content": opening})
	small := compaction(mockprovider.OpenAI, 3)
	for name, tc := range map[string]struct {
		request
		body   string // if not the request's
		status int
		reply  string
	}{
		"chat that overflows":             {request: chat(mockprovider.Anthropic, large), status: 400, reply: overflow},
		"chat that quotes an instruction": {request: quoted, status: 400, reply: overflow},
		"chat beyond what is examined":    {request: chat(mockprovider.OpenAI, 3*large), status: 200, reply: "ok"},
		"another proxy's final call":      {request: agents["dsh"](mockprovider.OpenAI, large, "").with(proxy.Header, "final"), status: 400, reply: overflow},
		"a small compaction":              {request: small, status: 200, reply: strings.Repeat("long ", 50_000)},
		"its other errors":                {request: small, status: 429, reply: `{"error":{"message":"slow down"}}`},
		"a redirect":                      {request: small, status: 304},
		"what is not JSON":                {request: small, body: "{\"messages\": [\xff", status: 400, reply: overflow},
		"a compaction of nothing":         {request: small, body: `{"messages":[{"role":"system","content":"a"}]}`, status: 400, reply: overflow},
		"an unknown encoding":             {request: small.with("Content-Encoding", "br"), status: 200, reply: "ok"},
	} {
		t.Run(name, func(t *testing.T) {
			body, config := []byte(tc.body), forced(window)
			if config.MaxRequestBytes = 1_000_000; tc.body == "" {
				body = append([]byte("\r\n "), tc.json()...)
			}
			var calls atomic.Int32
			r := start(t, setup{config: config, relay: func(w http.ResponseWriter, req *http.Request, _ http.Handler) {
				if calls.Add(1); !bytes.Equal(peekBody(req), body) || req.ContentLength != int64(len(body)) {
					t.Error("the body was changed")
				}
				for name := range tc.header {
					if req.Header.Get(name) != tc.header.Get(name) {
						t.Errorf("the header %s was changed", name)
					}
				}
				w.Header().Set("Request-Id", "r1")
				w.WriteHeader(tc.status)
				_, _ = io.WriteString(w, tc.reply)
			}})
			if a := r.sendBody(tc.request, body); a.status != tc.status || a.body != tc.reply || a.header.Get("Request-Id") != "r1" || calls.Load() != 1 {
				t.Errorf("%d calls, status %d: %.200s", calls.Load(), a.status, a.body)
			}
		})
	}
}

func TestAResponseWithNoTypeIsGivenNone(t *testing.T) {
	r := start(t, setup{relay: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
	}})
	// A server guesses only if the body comes before a flush, so this one cannot flush.
	r.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.proxy.ServeHTTP(struct{ http.ResponseWriter }{w}, req)
	}))
	if got := r.send(chat(mockprovider.OpenAI, 1)).header["Content-Type"]; got != nil {
		t.Error(got)
	}
}

func TestPathsAreJoined(t *testing.T) {
	for _, tc := range [][3]string{
		{"", "/health?a=b;c", "/health?a=b;c"},
		{"/v1/", "/v1/models", "/v1/models"},
		{"/api/v1?version=1", "/models/a%2Fb?x=y", "/api/v1/models/a%2Fb?version=1&x=y"},
		{"/anthropic", "/v1/messages/count_tokens", "/anthropic/v1/messages/count_tokens"},
	} {
		r := start(t, setup{config: proxy.Config{Upstream: tc[0]}, relay: func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.WriteString(w, r.RequestURI)
		}})
		if got := r.get(tc[1]); got != tc[2] {
			t.Errorf("%s and %s gave %s", tc[0], tc[1], got)
		}
	}
}

func TestStreamsAreNotBuffered(t *testing.T) {
	events := []string{
		": hello\r\n\r\n", "event: response.created\ndata: {\"type\":\"response.created\",\"pad\":\"" + strings.Repeat("x", 70_000) + "\"}\n\n",
		"data: {\"type\":\"response.output_text.delta\"}\n\n", "data: half an ev",
		"ent\n\ndata: {\"error\":{\"code\":\"context_length_exceeded\"}}\n\n",
	}
	for name, tc := range map[string]struct {
		request
		contentType string
	}{
		"chat":                    {chat(mockprovider.Responses, 1), "text/event-stream"},
		"a small compaction":      {compaction(mockprovider.Responses, 1), "text/event-stream"},
		"one that is mislabelled": {compaction(mockprovider.Responses, 1), "text/plain"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			received := make(chan struct{}, 1)
			r := start(t, setup{relay: func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				peekBody(r)
				w.Header().Set("Content-Type", tc.contentType)
				for _, event := range events {
					_, _ = io.WriteString(w, event)
					w.(http.Flusher).Flush()
					select {
					case <-received:
					case <-r.Context().Done():
					}
				}
			}})
			resp, err := tc.open(ctx, r.url, tc.json())
			must(t, err)
			defer resp.Body.Close()
			for _, event := range events {
				got := make([]byte, len(event))
				if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != event {
					t.Fatalf("got %.100q, %v", got, err)
				}
				received <- struct{}{}
			}
		})
	}
}

func TestAResponseMayStartBeforeAnUploadEnds(t *testing.T) {
	r := start(t, setup{relay: func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.(http.Flusher).Flush()
		_, _ = io.Copy(w, r.Body)
	}})
	upload, send := io.Pipe()
	go func() { _, _ = io.WriteString(send, "first, ") }()
	resp, err := http.Post(r.url+"/v1/files", "text/plain", upload)
	must(t, err)
	defer resp.Body.Close()
	_, _ = io.WriteString(send, "second")
	send.Close()
	if got, err := io.ReadAll(resp.Body); len(got) != len("first, second") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUpgrades(t *testing.T) {
	r := start(t, setup{relay: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		line, _ := rw.ReadString('\n')
		_, _ = io.WriteString(conn, "echo "+line)
	}})
	for originator, status := range map[string]int{"someone": http.StatusSwitchingProtocols, "codex_cli_rs": http.StatusUpgradeRequired} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "GET /v1/responses HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nOriginator: %s\r\n\r\n", originator)
		from := bufio.NewReader(conn)
		resp, err := http.ReadResponse(from, nil)
		must(t, err)
		if resp.Body.Close(); resp.StatusCode != status {
			t.Fatalf("%s got %s", originator, resp.Status)
		}
		if status == http.StatusSwitchingProtocols {
			_, _ = io.WriteString(conn, "hello\n")
			if line, _ := from.ReadString('\n'); line != "echo hello\n" {
				t.Errorf("got %q", line)
			}
		}
	}
}

func TestAProxyThatIsItsOwnUpstream(t *testing.T) {
	var r *rig
	r = start(t, setup{relay: func(w http.ResponseWriter, req *http.Request, _ http.Handler) { r.proxy.ServeHTTP(w, req) }})
	r.send(chat(mockprovider.OpenAI, 1)).failed(t, http.StatusLoopDetected, "proxy-loop")
}

func TestTwoProxiesInARow(t *testing.T) {
	inner, q := start(t, setup{config: forced(10_000)}), agents["dsh by header"](mockprovider.OpenAI, large, instruction)
	outer := &rig{tb: t, url: serve(t, newProxy(t, proxy.Config{Upstream: inner.url}))}
	if outer.send(q).summarised(t, q); len(inner.markers()) > 0 {
		t.Error("the inner one took over a call of the outer")
	}
}

func TestAnUpstreamThatDoesNotAnswer(t *testing.T) {
	r := start(t, setup{relay: func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }})
	eachProtocol(t, func(t *testing.T, protocol string) {
		r.send(chat(protocol, 1)).failed(t, http.StatusBadGateway, "connection-lost")
	})
	if got := r.get(proxy.HealthPath); got != "ok\n" {
		t.Errorf("health is %q", got)
	}
}

// sendFirst is a client that reads nothing until it has sent all of its request.
func (r *rig) sendFirst(path string, q request, body []byte) answer {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.tb, err)
	defer conn.Close()
	req, err := http.NewRequest(http.MethodPost, r.url+path, bytes.NewReader(body))
	must(r.tb, err)
	req.Header = q.header
	must(r.tb, req.Write(conn))
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	must(r.tb, err)
	defer resp.Body.Close()
	return readAnswer(q.protocol, resp, resp.Body)
}

func TestA413WithAHangUpIsA413(t *testing.T) {
	const largest = 1_000_000
	for name, rest := range map[string]string{
		"whole": "Content-Length: 3\r\n\r\nbig", "ended by the hang-up": "Connection: close\r\n\r\nbig", "cut short": "Content-Length: 300\r\n\r\nbig",
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{config: proxy.Config{MaxRequestBytes: 4 * largest}, provider: func(p *mockprovider.Provider) { p.Window = 0 },
				relay: func(w http.ResponseWriter, req *http.Request, provider http.Handler) {
					if req.ContentLength <= largest {
						provider.ServeHTTP(w, req)
						return
					}
					conn, _, _ := http.NewResponseController(w).Hijack()
					_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\n"+rest)
					conn.Close()
				}})
			q, huge := chat(mockprovider.OpenAI, 3*largest/2/turnBytes), make([]byte, 16*largest)
			for path, body := range map[string][]byte{paths[q.protocol]: q.json(), "/v1/files": huge} {
				if a := r.sendFirst(path, q, body); a.status != http.StatusRequestEntityTooLarge || a.broken != nil || a.body != "big" {
					t.Errorf("%s: %d, %v: %s", path, a.status, a.broken, a.body)
				}
			}
			q = compaction(mockprovider.OpenAI, q.facts)
			r.send(q).summarised(t, q)
			r.sendFirst(paths[q.protocol], q, huge).failed(t, http.StatusRequestEntityTooLarge, "input-oversize")
		})
	}
}

func TestPressureIsLoggedOnceForAConversation(t *testing.T) {
	r := start(t, setup{provider: func(p *mockprovider.Provider) { p.Window = 10_000 }})
	warnings := func() int { return strings.Count(r.log.String(), "near the end of its window") }
	other := func(turns int) request { return chat(mockprovider.OpenAI, turns).with("Authorization", "Bearer other") }
	for turns := 1; turns <= 14; turns++ {
		r.send(chat(mockprovider.OpenAI, turns))
		r.send(other(min(turns, 6)))
	}
	eventually(t, "it warned", func() bool { r.send(chat(mockprovider.OpenAI, 14)); return warnings() > 0 })
	eventually(t, "it warned of the other", func() bool { r.send(other(14)); return warnings() > 1 })
	if r.proxy.Close(); warnings() != 2 || !strings.Contains(r.log.String(), "window=10000") {
		t.Error(r.log.String())
	}
	if metrics := r.get(proxy.MetricsPath); !strings.Contains(metrics, "compactx_proxy_pressure_total 2") {
		t.Error(metrics)
	}
}

func TestNewRefusesBadSettings(t *testing.T) {
	const upstream = "http://upstream.invalid"
	for i, config := range []proxy.Config{
		{}, {Upstream: "upstream.invalid"}, {Upstream: "http://me:secret@upstream.invalid"},
		{Upstream: upstream, FillRatio: 85}, {Upstream: upstream, FillRatio: math.NaN()}, {Upstream: upstream, MaxCompactions: -1},
		{Upstream: upstream, AllowedHosts: []string{"box:8787"}}, {Upstream: upstream, AllowedOrigins: []string{"chat.example"}},
		{Upstream: upstream, MaxMemoryBytes: -1}, {Upstream: upstream, KeepAlive: -1}, {Upstream: upstream, Options: txn.Options{MaxCalls: 5000}},
	} {
		config.Journal = new(store.Memory)
		if _, err := proxy.New(t.Context(), config); !errors.Is(err, diag.InvalidOption) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%d: %v", i, err)
		}
	}
}

// inProcess is a transport that calls a handler.
type inProcess struct{ http.Handler }

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Body == nil {
		r.Body = http.NoBody
	}
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

// Whatever a compaction holds, upstream gets either that or well-formed calls.
func FuzzCompaction(f *testing.F) {
	for _, write := range agents {
		for i, protocol := range mockprovider.Protocols {
			f.Add(uint8(i), write(protocol, 2, instruction).json())
		}
	}
	f.Add(uint8(1), []byte(`{"input":[{"type":"compaction_trigger"}]}`))
	f.Add(uint8(0), []byte(`[{"role":"user","content":[]}]`))
	f.Fuzz(func(t *testing.T, index uint8, body []byte) {
		upstream := &mockprovider.Provider{Count: mockprovider.PerBytes(4)}
		config := forced(100_000)
		config.Upstream, config.Transport, config.FillRatio = "http://upstream.invalid", inProcess{upstream}, 1e-9
		req := httptest.NewRequest(http.MethodPost, paths[mockprovider.Protocols[index%3]], bytes.NewReader(body))
		req.Header.Set(proxy.Header, proxy.Compact)
		w := httptest.NewRecorder()
		if newProxy(t, config).ServeHTTP(w, req); strings.Contains(w.Body.String(), `"code":"internal"`) {
			t.Fatal(w.Body)
		}
		for _, call := range upstream.Requests() {
			if purpose(call) == proxy.Compact && !bytes.Equal(call.Body, body) || purpose(call) != proxy.Compact && !jsontext.Value(call.Body).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
				t.Fatalf("upstream got %s", call.Body)
			}
		}
	})
}
