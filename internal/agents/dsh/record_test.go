package dsh

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// compact returns the events that replacing count messages adds to s.
func compact(t *testing.T, s *script, count int) []jsontree.Value {
	t.Helper()
	result := logtest.Compact(t, Agent, s.framed(5), count)
	if !bytes.HasPrefix(result, s.framed(5)) {
		t.Fatal("existing bytes changed")
	}
	return events(t, result)[len(s.lines):]
}

func expectJSON(t *testing.T, v jsontree.Value, want string) {
	t.Helper()
	if got := string(v.Raw()); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func expectTypes(t *testing.T, added []jsontree.Value, closers ...string) {
	t.Helper()
	var got []string
	for _, e := range added {
		got = append(got, e.Get("type").Text())
	}
	if want := append(closers, "compaction/start", "compaction/summary", "user/message", "compaction/end"); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestTheBracketOfEachFormat(t *testing.T) {
	for format, want := range map[int]struct{ op, sources, source string }{
		0: {`{"op":"replace","start":4,"end":6}`, `[15,16,4,5,6]`, `{"kind":"plugin","plugin":"compact","compactionId":ID}`},
		2: {`{"op":"replace","start":4,"end":6}`, `[15,16,4,5,6]`, `{"kind":"plugin","plugin":"compact","compactionId":ID}`},
		3: {`{"op":"replace","startSeq":5,"endSeq":7}`, `[16,17,5,6,7]`, `{"kind":"plugin","plugin":"compact","compactionId":ID}`},
		4: {`{"op":"replace","startSeq":5,"endSeq":7}`, `[16,17,5,6,7]`, `{"kind":"compact-checkpoint","compactionId":ID}`},
	} {
		s := newScript(format, "")
		s.begin()
		s.say("é😀😀")       // 5 UTF-16 units: 4 + 4 + 2 tokens
		s.reply("")        // not sent, but inside the run
		s.reply(text("a")) // 4 + 4 + 1
		s.end()
		s.chat("q2", "a2")
		added := compact(t, s, 2)
		expectTypes(t, added)
		id := string(added[0].Get("data", "compactionId").Raw())
		expectJSON(t, added[0].Get("data"), `{"compactionId":`+id+`,"turn":null}`)
		expectJSON(t, added[3].Get("data"), `{"compactionId":`+id+`,"turn":null}`)
		expectJSON(t, added[1].Get("data", "shadowedSeqs"), "["+want.sources[7:])
		expectJSON(t, added[1].Get("data", "shadowedRange"), strings.NewReplacer(`"op":"replace",`, "", "Seq", "").Replace(want.op))
		expectJSON(t, added[1].Get("data", "shadowedTokenCount"), "19")
		expectJSON(t, added[2].Get("surfaceOp"), want.op)
		expectJSON(t, added[2].Get("sourceEventSeqs"), want.sources)
		expectJSON(t, added[2].Get("data", "source"), strings.Replace(want.source, "ID", id, 1))
	}
}

func TestPricesAsDSHDoes(t *testing.T) {
	for format, want := range map[int]string{3: "33", 4: "29"} { // format 4 has no wrapper around a result
		s := newScript(format, "")
		s.begin()
		s.reply(toolCall("a"))                                                                                                                // 4 + 4 + 1 + 1
		s.result("a", "12345", appended)                                                                                                      // 4 + 4 + 4 + 2
		s.event("system/message", s.inStep(`,"message":{"role":"system","content":[`+text("12345678")+","+text(" 12345678 ")+`]}`), appended) // 4 + 5
		s.end()
		expectJSON(t, compact(t, s, 3)[1].Get("data", "shadowedTokenCount"), want)
	}
}

func TestCompactsAgainAndAgain(t *testing.T) {
	eachFormat(t, func(t *testing.T, s *script) {
		s.chat("q1", "a1")
		s.chat("q2", "a2")
		data := s.framed(4)
		for _, count := range []int{1, 2, 3} {
			data = logtest.Compact(t, Agent, data, count)
		}
		logtest.Expect(t, messages(t, data), "user checkpoint")
		logtest.Expect(t, logtest.Replaced(t, Agent, data), "user text:q1", "assistant text:a1", "user text:q2", "assistant text:a2")
	})
}

func TestEndsWhatACrashLeftOpen(t *testing.T) {
	eachFormat(t, func(t *testing.T, s *script) {
		s.begin()
		s.say("q")
		s.reply(toolCall("done") + "," + toolCall("running") + "," + toolCall("waiting"))
		s.start("done")
		s.result("done", "ok", appended)
		started := s.start("running")
		s.event("compaction/start", `{"compactionId":"theirs","sourceCommandId":"c1","turn":1}`, "")
		logtest.Expect(t, messages(t, s.plain())[2:], "tool result:ok", "tool result:"+outcomeUnknown, "tool result:"+notStarted)
		for _, count := range []int{1, 5} {
			added := compact(t, s, count)
			expectTypes(t, added, "compaction/end", "tool/result", "tool/result", "step/end", "turn/end")
			expectJSON(t, added[0].Get("data"), `{"compactionId":"theirs","sourceCommandId":"c1","turn":1,"error":"interrupted"}`)
			expectJSON(t, added[4].Get("data"), `{"turn":1,"reason":{"kind":"interrupted"}}`)
			if got := jsonl.Int(added[1].Get("sourceEventSeqs").First()); got != started {
				t.Errorf("the result cites event %d, not its call at %d", got, started)
			}
			waiting := added[2].Get("data")
			expectJSON(t, added[2].Get("sourceEventSeqs"), "")
			expectJSON(t, waiting.Get("error"), `{"name":"ToolNotStartedError","code":"TOOL_NOT_STARTED"}`)
			expectJSON(t, waiting.Get("message", "id"), `"interrupted-tool-result-waiting-`+string(added[2].Get("seq").Raw())+`"`)
			if direct := waiting.Get("message", "isError").IsTrue() && waiting.Get("message", "role").Is("tool"); direct != (s.format == 4) {
				t.Errorf("got %s", waiting.Raw())
			}
		}
	})
}

func TestAResumeEndsABracket(t *testing.T) {
	s := newScript(0, "")
	s.chat("q", "a")
	s.event("compaction/start", `{"compactionId":"theirs","turn":null}`, "")
	expectTypes(t, compact(t, s, 1), "compaction/end")
	s.event("session/end-seed", `{}`, "")
	expectTypes(t, compact(t, s, 1))
}

func TestSignedThinkingIsNotKept(t *testing.T) {
	s := newScript(3, "")
	s.begin()
	s.say("q")
	s.replyFrom(`,"replayState":{"response":{"api":"anthropic-messages"},"blocks":[{"type":"reasoning","thinkingSignature":"c2ln"}]}`, `{"type":"reasoning","text":"Hm."}`)
	s.end()
	log := logtest.Read(t, Agent, s.plain())
	if _, err := log.Record(t.Context(), logtest.File(s.plain()), logtest.Replacement(log.History(), 1), logtest.Now); diag.CodeOf(err) != diag.SourceChanged {
		t.Errorf("got %v", err)
	}
	if from := log.History().KeepFrom; from != 2 {
		t.Errorf("a tail may start at %d", from)
	}
	expectTypes(t, compact(t, s, 2))
}

func TestOnlyTheLiveLogIsWritten(t *testing.T) {
	home := t.TempDir()
	dir := filepath.Join(home, ".dsh", "sessions", "--app--", "s1")
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	guard := func(name string, format int) (agentlog.Guard, error) {
		data := newScript(format, "").plain()
		f := logtest.File(data)
		f.Path = write(name, data)
		log, err := Agent.Read(t.Context(), f)
		if err != nil {
			t.Fatal(err)
		}
		return log.Guard()
	}
	if g, err := guard("session.jsonl", 0); err != nil || g.Lock != "" || !g.Runs([]string{"node", "/lib/node_modules/@deepseek-ai/dsh/lib/bin.js", "web"}) {
		t.Errorf("format 0: %+v, %v", g, err)
	}
	if g, err := guard("session.v4.jsonl", 4); err != nil || g.Lock != filepath.Join(dir, "session.lock") {
		t.Errorf("format 4: %+v, %v", g, err)
	}
	if g, err := guard("copy.jsonl", 4); err != nil || g.Lock != "" || g.Runs != nil {
		t.Errorf("a copy: %+v, %v", g, err)
	}
	if _, err := guard("session.v3.jsonl", 3); diag.CodeOf(err) != diag.SessionSuperseded {
		t.Errorf("before an upgrade: %v", err)
	}
	found := Agent.Find(agentlog.Home{Dir: home, Getenv: func(string) string { return "" }})
	if !slices.Equal(found, []string{filepath.Join(dir, "session.v4.jsonl")}) {
		t.Errorf("found %v", found)
	}
	write("../../.segments/sessions.sqlite", nil)
	if _, err := guard("session.v4.jsonl", 4); diag.CodeOf(err) != diag.SessionSuperseded {
		t.Errorf("beside the SQLite store: %v", err)
	}
}

func expectSession(t *testing.T, data []byte, want Session) {
	t.Helper()
	if got, err := Describe(t.Context(), logtest.File(data)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestDescribeCountsOnlyAForksOwnEvents(t *testing.T) {
	const push = `{"target":"next-turn","start":0,"inserted":[{},{}]}`
	for format, header := range map[int]string{0: `"seedLength":3`, 4: `"isSeeded":true`} {
		s := newScript(format, `,"parentSession":"p","origin":"subagent","agentPreset":"first",`+header)
		s.event("subagent/descriptor", `{"version":2,"label":"the parent's"}`, "")
		s.event("agent/inbox/spliced", push, "")
		want := Session{ID: "s1", Parent: "p", Origin: "subagent", Preset: "second"}
		if got, err := Describe(t.Context(), logtest.File(s.plain())); err != nil || !got.InboxUnknown {
			t.Errorf("a seed that does not end: %+v, %v", got, err)
		}
		s.event("agent-preset/selected", `{"agentPreset":"second"}`, "")
		s.event("session/end-seed", `{"inherited":true}`, "")
		expectSession(t, s.plain(), want)

		s.event("subagent/descriptor", `{"version":3,"mode":"continuable","provider":"fork","label":"l","agentProvider":"p","agentModel":"m","agentReasoningEffort":"high"}`, "")
		s.event("agent/inbox/spliced", push, "")
		s.event("agent/inbox/spliced", `{"target":"next-turn","start":1,"removedCount":1,"inserted":[]}`, "")
		want.Descriptors, want.Pending = []Descriptor{{3, "continuable", "l", "fork", "p", "m", "high"}}, 1
		expectSession(t, s.plain(), want)

		s.event("agent/inbox/spliced", `{"target":"next-step","start":0,"removedCount":1,"inserted":[]}`, "")
		want.InboxUnknown = true
		expectSession(t, s.plain(), want)
	}
}

func TestDescribeRealLogs(t *testing.T) {
	const child, fork = "0ca74344-46ba-4e55-831c-203045aa0849", "cbc6840c-2a31-48ca-83ce-55bf72c0b32c"
	for _, want := range []Session{
		{ID: "parent"},
		{ID: "pending-inbox", Pending: 1},
		{ID: child, Parent: "parent", Origin: "subagent", Descriptors: []Descriptor{
			{2, "continuable", "Read the readme", "spawn", "deepseek-official", "deepseek-v4-flash", ""},
		}},
		{ID: fork, Parent: "parent", Origin: "subagent", Descriptors: []Descriptor{{2, "one-shot", "Forked check", "fork", "", "", ""}}},
	} {
		data := realLog(t, want.ID)
		expectSession(t, data, want)
		expectSession(t, logtest.Compact(t, Agent, data, 1), want)
	}
}
