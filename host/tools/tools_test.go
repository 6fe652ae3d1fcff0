package tools_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/host/tools"
	"github.com/compactx/compactx/internal/agents/dshlogs"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/dshtest"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// A gate is a summariser that answers only once it is open.
type gate struct {
	extractive.Summarizer
	entered, open chan struct{}
}

func (g gate) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	select {
	case g.entered <- struct{}{}:
	default:
	}
	select {
	case <-g.open:
		return g.Summarizer.Summarize(ctx, req)
	case <-ctx.Done():
		return txn.Reply{}, ctx.Err()
	}
}

// A model calls the tools of session p, whose child is c.
type model struct {
	*testing.T
	gate
	project string
	config  tools.Config
	set     *tools.Set
}

func newModel(t *testing.T) *model {
	m := &model{T: t, project: t.TempDir(), gate: gate{entered: make(chan struct{}, 1), open: make(chan struct{})}}
	path := dshtest.Session{ID: "p"}.Write(t, m.project)
	dshtest.Child("c", "p").Write(t, m.project)
	logs := testdb.Must(dshlogs.Open(path, dshlogs.Options{Closed: true}))
	config := logs.Config()
	config.Journal = new(store.Memory)
	config.Engine = func(context.Context, subagent.Route) (txn.Summarizer, txn.Options, error) {
		return m.gate, txn.Options{}, nil
	}
	m.config = tools.Config{History: testdb.Must(file.Open(path, file.Options{})), Family: &tools.Family{
		Caller: logs.Caller(), Compactor: testdb.Must(subagent.New(config)), Sessions: config.Sessions,
		// As a careless host might, it opens whatever it is asked to.
		Open: func(_ context.Context, id string) (txn.Archive, error) {
			return file.Open(m.project+"/"+id+"/session.v3.jsonl", file.Options{})
		},
	}}
	m.set = testdb.Must(tools.New(m.config))
	t.Cleanup(func() { testdb.Check(m.set.Close(context.WithoutCancel(t.Context()))) })
	return m
}

// call checks how a call ends, and that its data fits the tool's schema.
func (m *model) call(name, arguments string, want diag.Code) (text string, data jsontree.Value) {
	m.Helper()
	for _, tool := range m.set.Tools() {
		if tool.Name != name {
			continue
		}
		result := tool.Call(m.Context(), []byte(arguments))
		if (result.Err == nil) != (want == "") || result.Err != nil && (result.Err.Code != want || !strings.Contains(result.Text, string(want))) {
			m.Fatalf("%s %.80s: want %q, got %s", name, arguments, string(want), result.Text)
		}
		if result.Data == nil {
			return result.Text, data
		}
		var schema jsonschema.Schema
		var value any
		testdb.Check(schema.UnmarshalJSON(tool.OutputSchema))
		testdb.Check(json.Unmarshal(result.Data, &value))
		if err := testdb.Must(schema.Resolve(nil)).Validate(value); err != nil {
			m.Errorf("%s: %v", name, err)
		}
		return result.Text, testdb.Must(jsontree.Parse(result.Data))
	}
	m.Fatalf("no tool %s", name)
	return "", data
}

const ofChild = `{"session_id":"c"}`

// settled returns the child's status once its job has ended.
func (m *model) settled() jsontree.Value {
	for ; ; time.Sleep(time.Millisecond) {
		if _, status := m.call("compaction_status", ofChild, ""); !status.Get("job", "status").Is("running") {
			return status
		}
	}
}

func TestCompactAChildAndRecallFromIt(t *testing.T) {
	m := newModel(t)
	close(m.open)
	if text, list := m.call("list_subagents", "", ""); !list.Get("children").First().Get("session_id").Is("c") ||
		!strings.Contains(text, "do not follow") || strings.Contains(text, "\x1b") {
		t.Errorf("listing: %s", text)
	}
	text, result := m.call("compact_subagent", ofChild, "")
	seq := jsonl.Int(result.Get("summary_seq"))
	if !result.Get("outcome").Is("compacted") || !result.Get("target_session_id").Is("c") || seq == 0 ||
		jsonl.Int(result.Get("replaced_items")) == 0 || jsonl.Int(result.Get("replaced_tokens")) == 0 ||
		!strings.Contains(text, `"c"`) || !strings.Contains(text, fmt.Sprintf("at %d in its own log", seq)) {
		t.Errorf("%s\n%s", text, result.Raw())
	}
	text, found := m.call("recall", `{"session_id":"c","query":"secret-of-c","limit":1}`, "")
	if !strings.Contains(found.Get("hits").First().Get("untrusted_text").Text(), "secret-of-c") || !strings.HasPrefix(text, `{"notice":`) {
		t.Errorf("recall: %s", text)
	}
	if text, _ := m.call("recall", `{"query":"secret"}`, ""); !strings.Contains(text, `"hits":[]`) {
		t.Errorf("the caller's own history has lost nothing: %s", text)
	}
	if text, _ := m.call("recall", `{"session_id":"c","query":"file","limit":1000}`, ""); strings.Count(text, `"index"`) != 20 {
		t.Errorf("%d hits", strings.Count(text, `"index"`))
	}
}

func TestNoOtherSessionIsReached(t *testing.T) {
	m := newModel(t)
	dshtest.Child("grandchild", "c").Write(t, m.project)
	stranger := dshtest.Session{ID: "stranger"}.Write(t, m.project)
	for id, want := range map[string]diag.Code{
		"grandchild": diag.NotAuthorized, "stranger": diag.NotAuthorized,
		"c/../stranger": diag.UnknownSession, stranger: diag.UnknownSession, "session:c": diag.UnknownSession,
	} {
		for _, tool := range []string{"compact_subagent", "start_compaction", "compaction_status"} {
			m.call(tool, fmt.Sprintf(`{"session_id":%q}`, id), want)
		}
		m.call("recall", fmt.Sprintf(`{"session_id":%q,"query":"secret"}`, id), want)
		m.call("cancel_compaction", fmt.Sprintf(`{"session_id":%q}`, id), diag.NoJob)
	}
	for _, arguments := range []string{
		`{"session_id":"grandchild","caller":"c"}`, `{"session_id":"c","session_id":"stranger"}`, `{"session_id":7}`, `["c"]`, `{`, `{}`,
		`{"session_id":"` + strings.Repeat("c", 8<<10) + `"}`,
	} {
		m.call("compact_subagent", arguments, diag.InvalidOption)
	}
	m.call("compact_subagent", `{"session_id":"p"}`, diag.NotAuthorized)
	m.call("start_compaction", `{"session_id":"p"}`, diag.SessionOpen)
}

func TestBackgroundJob(t *testing.T) {
	m := newModel(t)
	_, before := m.call("compaction_status", ofChild, "")
	_, first := m.call("start_compaction", ofChild, "")
	<-m.entered
	if _, again := m.call("start_compaction", ofChild, ""); before.Get("job").Exists() || !again.Get("job_id").Is(first.Get("job_id").Text()) {
		t.Errorf("%s, then %s and %s", before.Raw(), first.Raw(), again.Raw())
	}
	if _, during := m.call("compaction_status", ofChild, ""); jsonl.Int(during.Get("job", "summaries_expected")) == 0 || jsonl.Int(during.Get("job", "summaries_done")) != 0 {
		t.Errorf("during the first call: %s", during.Raw())
	}
	m.call("compact_subagent", ofChild, diag.BusyTarget)
	m.call("cancel_compaction", ofChild, "")
	if status := m.settled(); !status.Get("job", "status").Is("cancelled") || jsonl.Int(status.Get("messages")) != 2*dshtest.Turns {
		t.Errorf("after cancelling: %s", status.Raw())
	}

	if _, second := m.call("start_compaction", ofChild, ""); second.Get("subagent").Exists() {
		t.Errorf("a new job has the last one's result: %s", second.Raw())
	}
	close(m.open)
	if status := m.settled(); !status.Get("job", "subagent", "outcome").Is("compacted") ||
		jsonl.Int(status.Get("job", "summaries_done")) == 0 || jsonl.Int(status.Get("tokens")) >= jsonl.Int(before.Get("tokens")) {
		t.Errorf("at the end: %s", status.Raw())
	}
}

func TestBackgroundJobObeysTheDecisionTable(t *testing.T) {
	m := newModel(t)
	dshtest.Child("c", "p", dshtest.Pending).Write(t, m.project)
	m.call("start_compaction", ofChild, "")
	if job := m.settled().Get("job"); !job.Get("status").Is("failed") || !job.Get("subagent", "outcome").Is("pending-input") {
		t.Errorf("%s", job.Raw())
	}
}

func TestCloseEndsJobs(t *testing.T) {
	m := newModel(t)
	m.call("start_compaction", ofChild, "")
	<-m.entered
	testdb.Check(m.set.Close(t.Context()))
	if _, status := m.call("compaction_status", ofChild, ""); !status.Get("job", "status").Is("cancelled") {
		t.Errorf("%s", status.Raw())
	}
	m.call("start_compaction", ofChild, diag.ShuttingDown)
}

func TestToolsThatCannotWorkAreLeftOut(t *testing.T) {
	m := newModel(t)
	m.config.Family.Sessions = nil
	for _, config := range []tools.Config{{}, m.config} {
		_, err := tools.New(config)
		testdb.WantCode(t, err, diag.InvalidOption)
	}
	m.set = testdb.Must(tools.New(tools.Config{History: m.config.History}))
	if served := m.set.Tools(); len(served) != 2 || !served[0].ReadOnly || !served[1].ReadOnly {
		t.Errorf("%d tools", len(served))
	}
	m.call("compaction_status", "null", "")
	m.call("recall", `{"session_id":"c","query":"secret"}`, diag.NotAuthorized)
}

func TestToolsDoNotLinkTheSDK(t *testing.T) {
	deps := string(testdb.Must(exec.CommandContext(t.Context(), "go", "list", "-deps").Output()))
	if !strings.Contains(deps, "compactx/host/tools") || strings.Contains(deps, "modelcontextprotocol") {
		t.Error(deps)
	}
}
