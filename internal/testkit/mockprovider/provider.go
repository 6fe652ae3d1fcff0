// Package mockprovider is a strict stand-in for a model provider, for tests
// and benchmarks. It speaks Chat Completions, Responses and Messages, and
// refuses what their vendors are known to refuse, in their words.
//
// It shares no decoding with the product, so that a mistake there is not
// repeated here. It proves nothing about a live provider.
package mockprovider

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tiktoken-go/tokenizer/codec"
)

// The protocols, by the names of their formats.
const (
	OpenAI    = "openai"
	Responses = "responses"
	Anthropic = "anthropic"
)

// Protocols lists the protocols.
var Protocols = []string{OpenAI, Responses, Anthropic}

// A Provider is an [http.Handler]. Set its fields before it serves.
type Provider struct {
	Window          int    // input and output cap together, in tokens; 0 for no limit
	MaxBodyBytes    int    // 0 for no limit
	TokensPerMinute int    // 0 for no limit
	Key             string // the key that it requires, if any
	Unstreamed      bool   // it answers in one JSON body even when asked for a stream

	// Count counts a text's tokens. Nil means [O200k], at a few megabytes a second.
	Count func(text string) int
	// Latency is how long it waits before it answers.
	Latency func(Request) time.Duration
	// Script may change any reply before it is sent, a refusal too. It is
	// called concurrently.
	Script func(Request, *Reply)

	mu       sync.Mutex
	requests []Request
	bucket   bucket
}

// A Request is a call that the provider received.
type Request struct {
	Number   int // from 1, in the order of arrival
	Protocol string
	Header   http.Header
	Body     []byte

	Model  string
	Cap    int // on output tokens
	Stream bool
	Tools  bool // tools are offered, and not forbidden
	Images int
	Text   string // all that a model would read, in order
	Tokens int

	Refusal *Refusal // what the provider's own checks found, before any script
}

var o200k = sync.OnceValue(codec.NewO200kBase)

// O200k counts tokens exactly as OpenAI's recent models do.
func O200k(text string) int {
	n, err := o200k().Count(text)
	if err != nil {
		panic(err)
	}
	return n
}

// PerBytes returns a cheap counter: one token for every n bytes.
func PerBytes(n int) func(string) int {
	return func(text string) int { return (len(text) + n - 1) / n }
}

func (p *Provider) count(text string) int {
	if p.Count == nil {
		return O200k(text)
	}
	return p.Count(text)
}

// Start serves on loopback until the test ends, and returns the protocol's base URL.
func (p *Provider) Start(tb testing.TB, protocol string) string {
	server := httptest.NewServer(p)
	tb.Cleanup(server.Close)
	return BaseURL(server.URL, protocol)
}

// BaseURL returns a protocol's base URL on the server at the given address.
func BaseURL(server, protocol string) string {
	if protocol == Anthropic {
		return server
	}
	return server + "/v1"
}

// Requests returns the calls so far, in the order of their arrival.
func (p *Provider) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Accept returns nil if p would take a history as the next request of a
// conversation, and otherwise a [*Refusal]. The history is a request body, an
// array of messages or JSON Lines. It is not recorded.
func (p *Provider) Accept(protocol string, history []byte) error {
	if req := p.inspect(protocol, asBody(protocol, history)); req.Refusal != nil {
		return req.Refusal
	}
	return nil
}

// Accept is [Provider.Accept] for a provider with the given window.
func Accept(protocol string, history []byte, window int) error {
	return (&Provider{Window: window}).Accept(protocol, history)
}

var paths = map[string]string{"/v1/chat/completions": OpenAI, "/v1/responses": Responses, "/v1/messages": Anthropic}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && r.URL.Path == "/v1/models" {
		_ = json.MarshalWrite(w, object{"data": []object{{"id": "mock", "max_model_len": p.Window}}})
		return
	}
	protocol, ok := paths[r.URL.Path]
	if !ok || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	req := p.inspect(protocol, body)
	req.Header = r.Header
	req.Refusal = p.admit(req)
	p.mu.Lock()
	var header http.Header
	header, req.Refusal = p.meter(req)
	req.Number = len(p.requests) + 1
	p.requests = append(p.requests, req)
	p.mu.Unlock()

	reply := p.answer(req, header)
	if p.Latency != nil {
		select {
		case <-time.After(p.Latency(req)):
		case <-r.Context().Done():
			return
		}
	}
	reply.write(w, r, req, req.Stream && !p.Unstreamed)
}

// RoundTrip serves a request in this process, with no connection. So a test can
// run on the clock of package synctest.
func (p *Provider) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), r.Context().Err()
}

// admit returns why a call is refused, counting what it needs beyond an acceptable history.
func (p *Provider) admit(req Request) *Refusal {
	key := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	if req.Protocol == Anthropic && key == "" {
		key = req.Header.Get("X-Api-Key")
	}
	switch {
	case p.Key != "" && key != p.Key:
		return &Refusal{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: "Incorrect API key provided: " + key}
	case req.Protocol != Anthropic || req.Refusal != nil:
	case req.Header.Get("Anthropic-Version") == "":
		return invalid("anthropic-version: header is required")
	case req.Cap == 0:
		return invalid("max_tokens: Field required")
	}
	return cmp.Or(checkClient(req, key), req.Refusal)
}

// placesQuoted makes the usual reply short enough for the smallest cap that tests use.
const placesQuoted = 8

func (p *Provider) answer(req Request, header http.Header) Reply {
	reply := Reply{
		Text:        Notes(Record(req.Text), placesQuoted),
		Finish:      Stop,
		InputTokens: req.Tokens,
		Refusal:     req.Refusal,
		Header:      header,
	}
	if p.Script != nil {
		p.Script(req, &reply)
	}
	if reply.OutputTokens == 0 {
		reply.OutputTokens = p.count(reply.Text)
		if req.Cap > 0 && reply.OutputTokens > req.Cap {
			reply.Text = strings.ToValidUTF8(reply.Text[:len(reply.Text)*req.Cap/reply.OutputTokens], "")
			reply.OutputTokens, reply.Finish = req.Cap, Length
		}
	}
	return reply
}
