package host_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

const (
	window  = 10_000
	trigger = 8_500
	slow    = 20 * time.Second
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantCode(t *testing.T, err error, want diag.Code) {
	t.Helper()
	if failure, ok := err.(*diag.Error); ok && failure == nil { //nolint:errorlint // a nil Request.Failure
		err = nil
	}
	if got := diag.CodeOf(err); got != want {
		t.Fatalf("the error is %v, want %q", err, want)
	}
}

// A model is a summariser that records what it is asked. It never overflows.
type model struct {
	name    string
	window  int
	format  string
	account string
	delay   time.Duration
	deaf    bool // it ignores cancellation
	// script may change the reply, or return an error instead.
	script func(txn.Request, *txn.Reply) error

	mu       sync.Mutex
	requests []txn.Request
}

func (m *model) Route() txn.Route {
	return txn.Route{Provider: "fake", Model: cmp.Or(m.name, "own"), Account: m.account, Format: m.format, Limits: guard.Limits{Window: cmp.Or(m.window, window)}}
}

func (m *model) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	m.mu.Lock()
	m.requests = append(m.requests, req)
	script := m.script
	m.mu.Unlock()
	if m.deaf {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-time.After(m.delay):
	case <-ctx.Done():
		return txn.Reply{}, ctx.Err()
	}
	reply := txn.Reply{Text: "The work so far, in brief. " + mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop}
	if script != nil {
		if err := script(req, &reply); err != nil {
			return txn.Reply{}, err
		}
	}
	return reply, nil
}

func (m *model) calls() []txn.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// failWith makes later calls fail, or succeed again if code is empty.
func (m *model) failWith(code diag.Code) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.script = nil; code != "" {
		m.script = func(txn.Request, *txn.Reply) error { return &txn.CallError{Err: diag.New(code, ""), Permanent: true} }
	}
}

// words returns a text of so many tokens.
func words(tokens int) string { return strings.Repeat(" word", tokens) }

// chat returns exchanges of about 100 tokens each, so many tokens in all.
func chat(tokens int) (messages []history.Message) {
	for i := range tokens / 100 {
		messages = append(messages, history.Say(history.User, fmt.Sprint("step ", i)), history.Say(history.Assistant, words(89)))
	}
	return messages
}

func toolExchange(result string) []history.Message {
	return []history.Message{
		{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, CallID: "c", Name: "read", Text: "{}"}}},
		{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, CallID: "c", Text: result}}},
	}
}

// A rig is one agent on a host of its own, all in memory.
type rig struct {
	host.Agent
	t       *testing.T
	host    *host.Host
	journal txn.Journal
	model   *model
	source  *txn.Slice
}

func newRig(t *testing.T, config host.Config, tokens int) *rig {
	r := &rig{t: t, model: new(model), source: txn.NewSlice("chat", history.History{Messages: chat(tokens)})}
	if config.Journal == nil {
		config.Journal = new(store.Memory)
	}
	config.Summarizer = r.model
	r.journal, r.host = config.Journal, must(host.New(config))
	r.Agent = r.host.Agent(r.source)
	t.Cleanup(func() { check(r.host.Shutdown(context.Background())) })
	return r
}

func (r *rig) before() host.Request {
	r.t.Helper()
	request, err := r.BeforeRequest(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return request
}

func (r *rig) grow(tokens int) { r.source.Append(chat(tokens)...) }

func (r *rig) change(change func(*history.History)) {
	h := r.source.History()
	h.Messages = slices.Clone(h.Messages)
	change(&h)
	r.source.Set(h)
}

func (r *rig) compacted() bool {
	_, ok := r.source.History().Checkpoint()
	return ok
}

func (r *rig) wantCalls(want int) {
	r.t.Helper()
	if got := len(r.model.calls()); got != want {
		r.t.Fatalf("%d calls, want %d", got, want)
	}
}

func (r *rig) markers() []marker.Marker {
	return must(marker.Collect(r.t.Context(), r.journal, marker.Query{}))
}
