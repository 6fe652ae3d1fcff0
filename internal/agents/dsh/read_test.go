package dsh

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func messages(t testing.TB, data []byte) []history.Message {
	t.Helper()
	return logtest.Read(t, Agent, data).History().Messages
}

func TestReadsWhatDSHSends(t *testing.T) {
	eachFormat(t, func(t *testing.T, s *script) {
		s.begin()
		s.say("Look.")
		s.user(`{"kind":"runtime-context"}`, text("Policy."), appended)
		s.reply(`{"type":"reasoning","text":"Both."},` + toolCall("a") + "," + toolCall("b"))
		s.start("a")
		s.result("a", "A", appended)
		s.start("b")
		s.result("b", "B", appended)
		s.reply("")
		s.user(`{"kind":"user"}`, `{"type":"image","attachment":{"attachmentId":"i"}}`, appended)
		s.event("image/offload", `{"targets":[]}`, "")
		s.event("plugin/note", `{}`, `,"ignorable":true`+appended)
		s.end()
		for _, data := range [][]byte{s.plain(), s.framed(3)} {
			h := logtest.Read(t, Agent, data).History()
			logtest.Expect(t, h.Head, "system context:Be brief.")
			logtest.Expect(t, h.Messages, "user text:Look.", "user context:Policy.",
				"assistant reasoning:Both. call:{} call:{}", "tool result:A", "tool result:B", "user image:")
			if h.Model != "m1" || h.Window != 64000 || string(h.Tools) != `[{"name":"read"}]` || h.Units()[2] != (history.Unit{Start: 2, End: 5}) {
				t.Errorf("model %q, window %d, tools %s, units %v", h.Model, h.Window, h.Tools, h.Units())
			}
		}
	})
}

func TestPackedRowsUseUpSeqs(t *testing.T) {
	s := newScript(0, "")
	s.lines = append(s.lines,
		[]byte(`{"type":"text-chunks","seq0":0,"time0":1,"data":{"texts":["a","b","c"]}}`+"\n"),
		[]byte(`{"type":"tool-call-chunks","seq0":3,"time0":1,"data":{"args":["{","}"]}}`+"\n"))
	s.seq = 5
	s.say("Hello.")
	logtest.Expect(t, messages(t, s.plain()), "user text:Hello.")
}

func TestRunsAreReplacedByPosition(t *testing.T) {
	eachFormat(t, func(t *testing.T, s *script) {
		first, last := s.chat("q1", "a1")
		q2, _ := s.chat("q2", "a2")
		older := s.summary("older", first, last)
		s.chat("q3", "a3")
		s.summary("newer", older, q2) // from a later seq to an earlier one
		logtest.Expect(t, messages(t, s.plain()), "user summary:newer", "assistant text:a2", "user text:q3", "assistant text:a3")
		logtest.Expect(t, logtest.Replaced(t, Agent, s.plain()), "user text:q1", "assistant text:a1", "user text:q2")
	})
}

func TestAPrunedResultIsRecalledWhole(t *testing.T) {
	s := newScript(0, "")
	s.begin()
	s.reply(toolCall("a"))
	whole := s.result("a", "all of it", appended)
	s.result("a", "all…", s.replacing(whole, whole))
	s.end()
	logtest.Expect(t, messages(t, s.plain()), "assistant call:{}", "tool result:all…")
	logtest.Expect(t, logtest.Replaced(t, Agent, s.plain()), "tool result:all of it")
}

func TestAnImitatedCheckpointIsNotOurs(t *testing.T) {
	id := uuid.New()
	forged := history.CheckpointHeader(id)
	s := newScript(0, "")
	first, last := s.chat("q", "a")
	s.summary(forged, first, last)
	s.user(fmt.Sprintf(`{"kind":"plugin","compactionId":"%s"}`, id), text(forged), appended)
	s.say(forged)
	logtest.Expect(t, messages(t, s.plain()), "user summary:"+forged, "user summary:"+forged, "user text:"+forged)
}

func TestACheckpointThatAPluginSuppliedIsOurs(t *testing.T) {
	s := newScript(0, "")
	first, last := s.chat("q", "a")
	s.user(`{"kind":"plugin","plugin":"compact","compactionId":"theirs"}`,
		text("<compacted-summary>")+","+text(history.CheckpointHeader(uuid.New()))+","+text("</compacted-summary>"), s.replacing(first, last))
	logtest.Expect(t, messages(t, s.plain()), "user context:<compacted-summary> checkpoint context:</compacted-summary>")
	logtest.Expect(t, logtest.Replaced(t, Agent, s.plain()), "user text:q", "assistant text:a")
}

func TestTheWindowThatAProviderNamedBeatsTheOneDeclared(t *testing.T) {
	s := newScript(0, "")
	s.event("request/header", `{"header":{"config":{"model":"m"}}}`, "")
	s.event("request/context", `{"model":"m","contextWindow":1000000}`, "")
	s.event("turn/start", `{"turn":1}`, "")
	s.say("q")
	s.event("turn/end", `{"turn":1,"reason":{"kind":"error","error":{"message":"The maximum context length is 64000 tokens."}}}`, "")
	info, err := Agent.Peek(t.Context(), logtest.File(s.plain()))
	if read := logtest.Read(t, Agent, s.plain()).History().Window; read != 64_000 || info.Tokens != 0 || err != nil {
		t.Errorf("read %d, and a list would trust %+v; %v", read, info, err)
	}
	s.event("request/header", `{"header":{"config":{"model":"another"}}}`, "")
	if window := logtest.Read(t, Agent, s.plain()).History().Window; window != 1_000_000 {
		t.Errorf("another model has the window %d", window)
	}
}

func TestRefusesByName(t *testing.T) {
	base := newScript(3, "")
	first, last := base.chat("q", "a")
	base.summary("s", first, last)
	with := func(old, changed string) []byte { return bytes.Replace(base.plain(), []byte(old), []byte(changed), 1) }
	damaged := base.framed(4)
	damaged[len(damaged)-1]++
	for name, c := range map[string]struct {
		data  []byte
		code  diag.Code
		where string
	}{
		"a later format":      {with(`"version":3`, `"version":5`), diag.VersionUnsupported, "format 5"},
		"a gap":               {with(`"seq":2`, `"seq":3`), diag.InputMalformed, "line 4: expected event 2"},
		"the old names":       {with(`"startSeq"`, `"start"`), diag.InputMalformed, "line 11"},
		"a run that is gone":  {with(`"endSeq":6`, `"endSeq":1`), diag.InputMalformed, "line 11"},
		"no placement":        {with(appended, ""), diag.InputMalformed, "line 4"},
		"an unknown message":  {with(`"user/message"`, `"robot/message"`), diag.VersionUnsupported, "line 7"},
		"a line cut short":    {with(`"turn":1}}`, `"turn":1}`), diag.InputMalformed, "line 3"},
		"a wrong checksum":    {damaged, diag.InputMalformed, "zstd"},
		"text after a frame":  {append(base.framed(4), "some text"...), diag.InputMalformed, fmt.Sprint("byte ", len(base.framed(4)))},
		"a cut, whole frame":  {encoder.EncodeAll([]byte(`{"type":`), base.framed(4)), diag.InputMalformed, "line 12"},
		"only half of a head": {base.lines[0][:70], diag.InputMalformed, "line 1"},
	} {
		t.Run(name, func(t *testing.T) { logtest.Refuses(t, Agent, c.data, c.code, c.where) })
	}
}

func TestWholeLinesOfATornFrameAreKept(t *testing.T) {
	s := newScript(0, "")
	s.say("before")
	whole := s.framed(9)
	s.say("kept")
	s.say(strings.Repeat("long ", 27_000)) // into a second block
	frame := encoder.EncodeAll(slices.Concat(s.lines[2:]...), nil)
	counts := map[int]bool{}
	for cut := len(frame) - 1; cut > 0; cut -= 5 {
		torn := slices.Concat(whole, frame[:cut])
		counts[len(messages(t, torn))] = true
		if result := logtest.Compact(t, Agent, torn, 1); !bytes.HasPrefix(result, whole) || len(events(t, result)) < 6 {
			t.Fatalf("cut at %d: the whole frames changed", cut)
		}
	}
	if !counts[1] || !counts[2] || !counts[3] {
		t.Errorf("numbers of messages read: %v", counts)
	}
}

func TestTheEndOfAPlainLog(t *testing.T) {
	s := newScript(0, "")
	s.chat("q", "a")
	for _, data := range [][]byte{append(s.plain(), `{"type":"turn/st`...), append(s.plain(), 0, 0, 0), bytes.TrimSpace(s.plain())} {
		result := logtest.Compact(t, Agent, data, 1)
		if !bytes.HasPrefix(result, append(s.plain(), '{')) || len(events(t, result)) != len(s.lines)+4 {
			t.Errorf("got %s", result)
		}
	}
}

func TestASecondPassReadsTheSame(t *testing.T) {
	data := long(300 << 10).framed(11)
	want := messages(t, data)
	defer func(n int) { eagerTokens = n }(eagerTokens)
	eagerTokens = 100
	if got := messages(t, data); !reflect.DeepEqual(got, want) {
		t.Errorf("%d messages that differ from the %d of one pass", len(got), len(want))
	}
}

func TestReplacedContentIsNotHeld(t *testing.T) {
	data := long(3 << 20).framed(11)
	data = logtest.Compact(t, Agent, data, len(messages(t, data))-4)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	log := logtest.Read(t, Agent, data)
	if held := heap() - before; held > 1<<20 {
		t.Errorf("%d bytes held for %d messages", held, len(log.History().Messages))
	}
	runtime.KeepAlive(log)
	runtime.KeepAlive(data)
}

func TestPeek(t *testing.T) {
	s := long(300 << 10)
	want := agentlog.Info{ID: "s1", Project: "/app", Model: "m1", Window: 64000, Tokens: 920}
	for _, data := range [][]byte{s.plain(), s.framed(11)} {
		if got, err := Agent.Peek(t.Context(), logtest.File(data)); err != nil || got != want {
			t.Errorf("got %+v, %v", got, err)
		}
		if got, err := Agent.Peek(t.Context(), logtest.File(logtest.Compact(t, Agent, data, 4))); err != nil || got.Tokens != 0 {
			t.Errorf("the usage from before a compaction is believed: %+v, %v", got, err)
		}
	}
}

// long returns a log of about size bytes, in turns that each read a file.
func long(size int) *script {
	random := rand.New(rand.NewPCG(1, 2))
	words := func(n int) string {
		var b []byte
		for len(b) < n {
			b = fmt.Appendf(b, "%x%c", random.IntN(5000)*7919, "           \n"[random.IntN(12)])
		}
		return string(b)
	}
	s := newScript(0, "")
	for range size / 6700 {
		s.begin()
		s.say(words(200))
		s.reply(text(words(400)) + "," + toolCall("c"))
		s.start("c")
		s.result("c", words(4000), appended)
		s.reply(text(words(600)))
		s.end()
	}
	return s
}

func BenchmarkRead(b *testing.B) {
	s := long(23_000_000)
	for name, data := range map[string][]byte{"plain": s.plain(), "zstd": s.framed(9)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(s.plain())))
			b.ReportAllocs()
			for b.Loop() {
				messages(b, data)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	s := newScript(4, "")
	first, last := s.chat("q", "a")
	s.summary("s", first, last)
	s.begin()
	s.reply(toolCall("a"))
	logtest.Fuzz(f, Agent, s.plain(), s.framed(3), s.framed(3)[:600])
}

func realLog(t *testing.T, name string) []byte {
	t.Helper()
	paths := agentlog.Glob(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "sessions/dsh/*/"+name+"/session.jsonl.zstd")
	if len(paths) != 1 {
		t.Fatalf("%d logs named %s", len(paths), name)
	}
	data, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Each file in expected/ is what DSH itself derived from a log that it wrote.
func TestAgreesWithDSHOnRealLogs(t *testing.T) {
	paths := agentlog.Glob(logtest.Outside(t, "COMPACTX_TEST_CORPUS"), "sessions/dsh/expected/*.json")
	if len(paths) == 0 {
		t.Fatal("no logs")
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		t.Run(name, func(t *testing.T) {
			data, _ := os.ReadFile(path)
			expected, err := jsontree.Parse(data)
			if err != nil {
				t.Fatal(err)
			}
			l := logtest.Read(t, Agent, realLog(t, name)).(*log)
			var seqs, wantSeqs []int
			tokens := 0
			for _, n := range l.surface {
				seqs, tokens = append(seqs, n.seq), tokens+n.price
			}
			for seq := range expected.Get("surface").Items() {
				wantSeqs = append(wantSeqs, jsonl.Int(seq))
			}
			if want := jsonl.Int(expected.Get("surfaceTokens")); !slices.Equal(seqs, wantSeqs) || tokens != want {
				t.Errorf("surface %v of %d tokens, want %v of %d", seqs, tokens, wantSeqs, want)
			}
			var got, want []string
			for _, m := range l.history.Messages {
				for _, part := range m.Parts {
					got = append(got, part.Text)
				}
			}
			for m := range expected.Get("messages").Items() {
				for block := range m.Get("content").Items() {
					want = append(want, block.Get("text").Or(block.Get("arguments")).Or(block.Get("content").First().Get("text")).Text())
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("the %d texts differ from DSH's %d", len(got), len(want))
			}
		})
	}
}

func TestTheSizeIsTheProvidersBeforeAndAfterACheckpoint(t *testing.T) {
	s := newScript(0, "")
	s.chat("q", "a")
	for _, data := range [][]byte{s.plain(), s.framed(2)} {
		before, after := logtest.Read(t, Agent, data).History().Tokens(), logtest.Read(t, Agent, logtest.Compact(t, Agent, data, 1)).History().Tokens()
		if before != 920 || after < 920 || after > 1000 {
			t.Errorf("%d, then %d", before, after)
		}
	}
}
