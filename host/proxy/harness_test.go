package proxy_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// window is above the size at which the engine sends its first call alone.
const window = 40_000

const (
	key          = "sk-the-callers-key"
	systemPrompt = "You are the agent under test."
)

// A rig is a proxy between a client and a mock provider.
type rig struct {
	tb       testing.TB
	url      string
	proxy    *proxy.Proxy
	provider *mockprovider.Provider
	journal  *store.Memory
	log      syncBuffer
}

// A setup differs from the usual rig in what it sets.
type setup struct {
	config   proxy.Config
	provider func(*mockprovider.Provider)
	// relay stands between the proxy and the provider.
	relay func(w http.ResponseWriter, r *http.Request, provider http.Handler)
}

func start(tb testing.TB, s setup) *rig {
	r := &rig{tb: tb, journal: new(store.Memory)}
	r.provider = &mockprovider.Provider{Window: window, Count: mockprovider.PerBytes(4), Script: echoFacts}
	if s.provider != nil {
		s.provider(r.provider)
	}
	var handler http.Handler = r.provider
	if s.relay != nil {
		handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { s.relay(w, req, r.provider) })
	}
	s.config.Upstream = serve(tb, handler) + s.config.Upstream
	s.config.Journal, s.config.Logger = r.journal, slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.proxy = newProxy(tb, s.config)
	r.url = serve(tb, r.proxy)
	tb.Cleanup(r.proxy.Close) // before its server waits for requests
	return r
}

func newProxy(tb testing.TB, config proxy.Config) *proxy.Proxy {
	if config.Journal == nil {
		config.Journal = new(store.Memory)
	}
	p, err := proxy.New(tb.Context(), config)
	must(tb, err)
	tb.Cleanup(p.Close)
	return p
}

func serve(tb testing.TB, h http.Handler) string {
	server := httptest.NewServer(h)
	tb.Cleanup(server.Close)
	return server.URL
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func forced(window int) proxy.Config { return proxy.Config{Limits: guard.Limits{Window: window}} }

// unlisted is a relay that does not say what its models' windows are.
func unlisted(w http.ResponseWriter, r *http.Request, provider http.Handler) {
	if r.Method == http.MethodGet {
		http.NotFound(w, r)
		return
	}
	provider.ServeHTTP(w, r)
}

// peekBody returns a request's body, and leaves it to be read again.
func peekBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

var fact = regexp.MustCompile(`FACT-\d+`)

var pinnedWords = regexp.MustCompile(`(?s)<user-messages>.*</user-messages>`)

func factsIn(text string) []string {
	return slices.Compact(slices.Sorted(slices.Values(fact.FindAllString(text, -1))))
}

// echoFacts summarises by listing the planted facts, so a reply shows what reached it. It
// forgets all else, and takes nothing from the pins.
func echoFacts(req mockprovider.Request, reply *mockprovider.Reply) {
	reply.Text = "The summary holds " + strings.Join(factsIn(pinnedWords.ReplaceAllString(req.Text, "")), " ")
}

func purpose(req mockprovider.Request) marker.Purpose {
	return marker.Purpose(req.Header.Get(proxy.Header))
}

// calls returns the requests that upstream got for a purpose. "" is for those that passed through.
func (r *rig) calls(p marker.Purpose) []mockprovider.Request {
	return slices.DeleteFunc(r.provider.Requests(), func(req mockprovider.Request) bool {
		got := purpose(req)
		return got != p && (p != "" || got != proxy.Compact)
	})
}

func (r *rig) markers() []marker.Marker {
	markers, err := marker.Collect(r.tb.Context(), r.journal, marker.Query{WithText: true})
	must(r.tb, err)
	return markers
}

type object = map[string]any

// A request is what an agent sends.
type request struct {
	protocol string
	header   http.Header
	body     object
	facts    int
}

var paths = map[string]string{
	mockprovider.OpenAI: "/v1/chat/completions", mockprovider.Responses: "/v1/responses", mockprovider.Anthropic: "/v1/messages",
}

// turnBytes is about the size of one turn.
const turnBytes = 4000

func turnText(i int) string {
	return strings.Repeat(fmt.Sprintf("step %d went well and then more work was done ", i), turnBytes/48) + fmt.Sprintf("FACT-%d.", i)
}

// chat returns a streamed request of so many turns, each with a fact, and then the given messages.
func chat(protocol string, turns int, last ...object) request {
	var messages []object
	for i := range turns {
		messages = append(messages, object{"role": "user", "content": turnText(i)}, object{"role": "assistant", "content": "Noted."})
	}
	return ask(protocol, systemPrompt, turns, append(messages, last...))
}

func ask(protocol, system string, facts int, messages []object) request {
	body := object{"model": "mock", "stream": true, "temperature": 0.25}
	tool := object{"name": "read", "description": "Reads a file."}
	switch protocol {
	case mockprovider.OpenAI:
		body["messages"], body["max_tokens"] = append([]object{{"role": "system", "content": system}}, messages...), 2000
		tool = object{"type": "function", "function": tool}
	case mockprovider.Responses:
		body["input"], body["instructions"], body["max_output_tokens"] = messages, system, 2000
	default:
		body["messages"], body["system"], body["max_tokens"] = messages, system, 2000
	}
	body["tools"] = []object{tool}
	return request{protocol, http.Header{"Authorization": {"Bearer " + key}, "Anthropic-Version": {"2023-06-01"}}, body, facts}
}

func user(text string) object { return object{"role": "user", "content": text} }

const instruction = "Sum it all up in the house style."

// compaction returns the request of a client that opts in.
func compaction(protocol string, turns int) request {
	return chat(protocol, turns, user(instruction)).with(proxy.Header, proxy.Compact)
}

// large is the number of turns in three windows.
const large = 3 * window * 4 / turnBytes

func (q request) with(name, value string) request {
	q.header = q.header.Clone()
	q.header.Set(name, value)
	return q
}

func (q request) set(name string, value any) request {
	q.body = maps.Clone(q.body)
	q.body[name] = value
	return q
}

func (q request) json() []byte {
	data, err := json.Marshal(q.body, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// open sends a body with q's headers, and returns once the response has started.
func (q request) open(ctx context.Context, base string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+paths[q.protocol], bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = q.header
	return http.DefaultClient.Do(req)
}

// An answer is all that a client got.
type answer struct {
	status int
	header http.Header
	body   string
	broken error // how the body ended, if not cleanly

	reply txn.Reply
	err   error
}

func (r *rig) send(q request) answer { return r.sendBody(q, q.json()) }

func (r *rig) sendBody(q request, body []byte) answer {
	resp, err := q.open(r.tb.Context(), r.url, body)
	if err != nil {
		return answer{broken: err, err: err}
	}
	defer resp.Body.Close()
	return readAnswer(q.protocol, resp, resp.Body)
}

func readAnswer(protocol string, resp *http.Response, body io.Reader) answer {
	data, broken := io.ReadAll(body)
	a := answer{status: resp.StatusCode, header: resp.Header, body: string(data), broken: broken}
	a.reply, a.err = wire.Named(protocol).Read(&http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(bytes.NewReader(data))}, func() {})
	return a
}

// sendLater sends a request in the background.
func (r *rig) sendLater(q request) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- r.send(q) }()
	return answered
}

// summary returns the part of the reply that the model wrote.
func (a answer) summary() string {
	summary, _, _ := strings.Cut(a.reply.Text, "\n\n<pinned-")
	summary, _, _ = strings.Cut(summary, "\n\n"+checkpoint.NotesPreface)
	return summary
}

// summarised fails unless the answer is a whole reply with every fact of the request.
func (a answer) summarised(tb testing.TB, q request) {
	tb.Helper()
	if got := len(factsIn(a.summary())); a.err != nil || a.broken != nil || a.reply.Finish != marker.FinishStop || got != q.facts {
		tb.Fatalf("%d of %d facts, finish %q, error %v, status %d: %.600s", got, q.facts, a.reply.Finish, a.err, a.status, a.body)
	}
}

// failed fails unless the answer is an error with the given status and code.
func (a answer) failed(tb testing.TB, status int, code string) {
	tb.Helper()
	if a.status != status || a.err == nil || !strings.Contains(a.body, `"code":"`+code+`"`) || strings.Contains(a.body, "FACT") {
		tb.Fatalf("want %d %s, got %d: %.600s", status, code, a.status, a.body)
	}
}

func (r *rig) get(path string) string {
	resp, err := http.Get(r.url + path)
	must(r.tb, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(r.tb, err)
	return string(body)
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("it never came true that %s", what)
		}
	}
}

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range mockprovider.Protocols {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

// A gate is a relay that holds the proxy's own calls until it is opened.
type gate struct {
	arrived chan struct{}
	opened  chan struct{}
}

func newGate() gate { return gate{make(chan struct{}, 1000), make(chan struct{})} }

func (g gate) relay(w http.ResponseWriter, r *http.Request, provider http.Handler) {
	if r.Header.Get(proxy.Header) != "" {
		peekBody(r) // until then, a server does not see its client leave
		g.arrived <- struct{}{}
		select {
		case <-g.opened:
		case <-r.Context().Done():
			return
		}
	}
	provider.ServeHTTP(w, r)
}

type syncBuffer struct {
	mu sync.Mutex
	b  strings.Builder
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}
