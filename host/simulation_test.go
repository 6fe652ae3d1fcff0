package host_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store/sqlstore"
)

var turns = flag.Int("turns", 60, "how long the simulated agent works")

// serial names each message that the simulated agent writes.
var serial = regexp.MustCompile(`serial-\d+-`)

// A writer makes messages of prose, code, logs and Chinese.
type writer struct {
	*rand.Rand
	written []history.Message
}

func (w *writer) text(lines int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "serial-%d- ", len(w.written))
	kind := w.IntN(4)
	for range lines {
		fmt.Fprintf(&b, []string{
			`The request for order %d timed out, so the worker tried again after %d seconds.\n`,
			`\tif err := load(ctx, rows[%d:%d]); err != nil { return err }\n`,
			`2031-04-05T06:07:08Z WARN trace=%016x span=%08x slow query\n`,
			`第%d个任务已经完成，还剩下%d个文件需要检查。\n`,
		}[kind], w.Uint32(), w.IntN(1000))
	}
	return b.String()
}

func (w *writer) write(raw string, args ...any) history.Message {
	w.written = append(w.written, must(openai.Format.Decode(fmt.Appendf(nil, raw, args...))))
	return w.written[len(w.written)-1]
}

// resultLines is mostly small, now and then a third of the window, and rarely more than all of it.
func (w *writer) resultLines() int {
	switch n := w.IntN(500); {
	case n == 0:
		return 2000
	case n < 10:
		return 400
	default:
		return 1 + n%40
	}
}

func post(url string, h history.History) error {
	var raws [][]byte
	for _, m := range append(h.Head, h.Messages...) {
		raws = append(raws, m.Raw)
	}
	body := fmt.Appendf(nil, `{"model":"agent","max_tokens":2000,"tools":%s,"messages":[%s]}`, h.Tools, bytes.Join(raws, []byte(",")))
	resp, err := http.Post(url+"/chat/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s", resp.Status, body)
	}
	return err
}

// The provider is a mock that counts with o200k and refuses as vendors do.
func TestAnAgentWorksOnWithNoOverflowAndNoLostMessage(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("prepare=", prepare), func(t *testing.T) { simulate(t, host.Policy{Prepare: prepare}) })
	}
}

func simulate(t *testing.T, policy host.Policy) {
	var summarised sync.Map
	var current atomic.Pointer[mockprovider.Provider]
	renew := func() { // a mock keeps every request that it has had
		current.Store(&mockprovider.Provider{Window: 32_000, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if req.Refusal != nil {
				t.Errorf("the provider refused a request for %s: %v", req.Model, req.Refusal)
			} else if req.Model == "mock" {
				names := serial.FindAllString(req.Text, -1)
				for i, name := range names {
					summarised.Store(name, true)
					if i%(len(names)/8+1) == 0 { // or a merge might quote nothing but the padding below
						reply.Text += " " + name
					}
				}
				reply.Text += words(800)
			}
		}})
	}
	renew()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))
	defer server.Close()

	ctx, db, url := t.Context(), testdb.Open(t, testdb.SQLite(t)), mockprovider.BaseURL(server.URL, mockprovider.OpenAI)
	h := must(host.New(host.Config{Journal: db, Policy: policy,
		Summarizer: must(provider.New(ctx, provider.Config{Protocol: provider.OpenAI, BaseURL: url, Model: "mock"}))}))
	session := must(db.Session(ctx, "agent", sqlstore.SessionOptions{Format: openai.Format}))
	check(session.SetHead(ctx, []byte(`[{"type":"function","function":{"name":"run"}}]`), history.Say(history.System, words(1000))))

	w, requests, compactions, fullest := &writer{Rand: rand.New(rand.NewPCG(1, 2))}, 0, 0, 0
	for range *turns {
		turn := must(session.BeginTurn(ctx))
		send := func() {
			request := must(h.Agent(turn).BeforeRequest(ctx))
			wantCode(t, request.Failure, "")
			check(post(url, request.History))
			if requests, fullest = requests+1, max(fullest, request.Tokens); request.Compaction.Committed() {
				compactions++
			}
		}
		check(turn.Append(ctx, w.write(`{"role":"user","content":"%s"}`, w.text(1))))
		for send(); w.IntN(2) == 0; send() {
			check(turn.Append(ctx,
				w.write(`{"role":"assistant","content":"%s","tool_calls":[{"id":"call_0","type":"function","function":{"name":"run","arguments":"{}"}}]}`, w.text(1)),
				w.write(`{"role":"tool","tool_call_id":"call_0","content":"%s"}`, w.text(w.resultLines()))))
		}
		check(turn.Append(ctx, w.write(`{"role":"assistant","content":"%s"}`, w.text(1+w.IntN(12)))))
		check(turn.End(ctx))
		renew()
	}
	check(h.Shutdown(ctx))

	var kept []history.Message
	keep := func(m history.Message) {
		if !m.Has(history.Checkpoint) {
			kept = append(kept, m)
		}
	}
	check(session.Replaced(ctx, keep))
	for _, m := range kept {
		if _, ok := summarised.Load(serial.FindString(m.Parts[0].Text)); !ok {
			t.Fatalf("no summariser read %.40s", m.Parts[0].Text)
		}
	}
	for _, m := range must(session.History(ctx)).Messages {
		keep(m)
	}
	if !slices.Equal(history.Digests(kept), history.Digests(w.written)) || compactions == 0 {
		t.Errorf("%d messages were written, and %d are in the log after %d compactions", len(w.written), len(kept), compactions)
	}
	if verified := must(marker.Verify(ctx, db)); len(verified.Findings) > 0 || verified.Unclosed > 0 {
		t.Errorf("the audit found %+v", verified)
	}
	t.Logf("%d turns, %d messages, %d requests of at most %d tokens, %d compactions", *turns, len(w.written), requests, fullest, compactions)
}
