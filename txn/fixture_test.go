package txn_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// A script answers the nth call, from 1. A zero reply with no error means the usual one.
type script func(ctx context.Context, n int, req txn.Request) (txn.Reply, error)

// A model is a summariser that counts exactly, and refuses what is over its limits.
type model struct {
	route  txn.Route
	script script

	mu        sync.Mutex
	requests  []txn.Request
	overflows int
}

func newModel(window int) *model {
	return &model{route: txn.Route{Provider: "test", Model: "m", Account: "a", Limits: guard.Limits{Window: window}}}
}

func (m *model) Route() txn.Route { return m.route }

func (m *model) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	tokens := mockprovider.O200k(sent(req))
	over := tokens > m.route.Limits.Ceiling(req.MaxOutputTokens).Tokens
	m.mu.Lock()
	m.requests = append(m.requests, req)
	n := len(m.requests)
	if over {
		m.overflows++
	}
	m.mu.Unlock()
	if over {
		return txn.Reply{}, refusal(diag.ContextOverflow)
	}
	if m.script != nil {
		if reply, err := m.script(ctx, n, req); err != nil || reply != (txn.Reply{}) {
			return reply, err
		}
	}
	text := summaryOf(req, n)
	return txn.Reply{Text: text, Finish: marker.FinishStop, Usage: &marker.Usage{Input: tokens, Output: 9}}, nil
}

// summaryOf returns the usual reply to the nth call.
func summaryOf(req txn.Request, n int) string {
	return fmt.Sprintf("Summary number %d of the work. %s", n, mockprovider.Gist(req.Summaries, req.Messages))
}

// sent returns all the text of a request.
func sent(req txn.Request) string {
	text := req.System + req.Lead
	if req.Replay != nil {
		text += string(req.Replay.Tools) + flatten(slices.Concat(req.Replay.Head, req.Replay.Messages))
	}
	return text + req.Prompt
}

// read returns all that the model was sent.
func (m *model) read() (text string) {
	for _, req := range m.requests {
		text += sent(req)
	}
	return text
}

func refusal(code diag.Code) *txn.CallError { return &txn.CallError{Err: diag.New(code, "")} }

// on returns a script that answers only the given calls its own way.
func on(reply txn.Reply, err error, calls ...int) script {
	return func(_ context.Context, n int, _ txn.Request) (txn.Reply, error) {
		if len(calls) == 0 || slices.Contains(calls, n) {
			return reply, err
		}
		return txn.Reply{}, nil
	}
}

// during returns a script that runs act while the given call is in flight.
func during(call int, act func()) script {
	return func(_ context.Context, n int, _ txn.Request) (txn.Reply, error) {
		if n == call {
			act()
		}
		return txn.Reply{}, nil
	}
}

// A world is a history, a model and a journal.
type world struct {
	*testing.T
	source  *txn.Slice
	model   *model
	journal *store.Memory
}

func newWorld(t *testing.T, window int, messages ...[]history.Message) *world {
	return worldOf(t, window, history.History{Messages: slices.Concat(messages...)})
}

func worldOf(t *testing.T, window int, h history.History) *world {
	w := &world{t, txn.NewSlice("s", h), newModel(window), new(store.Memory)}
	t.Cleanup(func() {
		if v, err := marker.Verify(context.WithoutCancel(t.Context()), w.journal); err != nil || len(v.Findings) > 0 || v.Unclosed > 0 {
			t.Errorf("the journal does not verify: %+v, %v", v, err)
		}
	})
	return w
}

func (w *world) engine() *txn.Engine {
	engine, err := txn.New(w.journal, w.model)
	if err != nil {
		w.Fatal(err)
	}
	return engine
}

// commit compacts, and checks what holds of every commit.
func (w *world) commit(opts txn.Options) txn.Result {
	w.Helper()
	result, err := w.engine().Compact(w.Context(), w.source, opts)
	if err != nil || !result.Committed() {
		w.Fatalf("state %q, error %v", result.State, err)
	}
	h := w.source.History()
	if id, _ := h.Checkpoint(); id != result.ID || result.TokensAfter >= result.TokensBefore {
		w.Fatalf("the history starts with checkpoint %v after %+v", id, result)
	}
	if slices.ContainsFunc(h.Units(), func(u history.Unit) bool { return u.Flawed }) {
		w.Fatal("the result holds a call or a result without its partner")
	}
	if w.model.overflows > 0 {
		w.Fatalf("%d calls overflowed", w.model.overflows)
	}
	return result
}

// fail compacts, and checks that it fails with code and changes nothing.
func (w *world) fail(code diag.Code, opts txn.Options) diag.Error {
	w.Helper()
	before := w.source.History()
	result, err := w.engine().Compact(w.Context(), w.source, opts)
	if diag.CodeOf(err) != code || result.State != fsm.ClosedFailed {
		w.Fatalf("got %v in %s, want %s", err, result.State, string(code))
	}
	if after := w.source.History(); code != diag.SourceChanged && after.Digest(len(after.Messages)) != before.Digest(len(before.Messages)) {
		w.Fatal("a failure changed the history")
	}
	return *diag.Of(err)
}

func (w *world) visible() string { return flatten(w.source.History().Messages) }

func (w *world) wantCalls(n int) {
	w.Helper()
	if len(w.model.requests) != n {
		w.Fatalf("%d calls were made, want %d", len(w.model.requests), n)
	}
}

func (w *world) markers() []marker.Marker {
	markers, err := marker.Collect(w.Context(), w.journal, marker.Query{WithText: true})
	if err != nil {
		w.Fatal(err)
	}
	return markers
}

func flatten(messages []history.Message) string {
	var b strings.Builder
	for _, m := range messages {
		for _, part := range m.Parts {
			b.WriteString(part.Text + "\n")
		}
	}
	return b.String()
}

var vocabulary = strings.Fields("the build test cache file error retry queue lock order value index server client branch patch when after before from")

// prose returns text of about so many tokens, different for each seed.
func prose(seed, tokens int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var b strings.Builder
	for i := range tokens * 12 / 13 {
		b.WriteString(" " + vocabulary[random.IntN(len(vocabulary))])
		if i%12 == 11 {
			b.WriteByte('\n')
		}
	}
	return b.String()
}

func say(role history.Role, text string) []history.Message {
	return []history.Message{history.Say(role, text)}
}

func call(ids ...string) []history.Message {
	m := history.Message{Role: history.Assistant}
	for _, id := range ids {
		m.Parts = append(m.Parts, history.Part{Kind: history.Call, CallID: id, Name: "run", Text: "{}"})
	}
	return []history.Message{m}
}

func result(id, text string) []history.Message {
	return []history.Message{{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, CallID: id, Text: text}}}}
}

// turns returns turns from..to, each with a tool result of so many tokens that holds its fact.
func turns(from, to, tokens int) (messages []history.Message) {
	for i := from; i < to; i++ {
		id := fmt.Sprint("call_", i)
		messages = slices.Concat(messages, say(history.User, fmt.Sprint("Do step ", i)), call(id),
			result(id, fact(i)+prose(i, tokens)), say(history.Assistant, "Done."))
	}
	return messages
}

func fact(i int) string { return fmt.Sprintf("FACT-%d.", i) }

// wantFacts checks that each of the first n facts was read or is still visible.
func (w *world) wantFacts(n int) {
	w.Helper()
	seen := w.model.read() + w.visible()
	for i := range n {
		if !strings.Contains(seen, fact(i)) {
			w.Errorf("%s was neither summarised nor kept", fact(i))
		}
	}
}

func eachStrategy(t *testing.T, test func(t *testing.T, opts txn.Options)) {
	for _, strategy := range []txn.Strategy{txn.Tree, txn.Fold} {
		t.Run(string(strategy), func(t *testing.T) { test(t, txn.Options{Strategy: strategy}) })
	}
}
