package claude

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestTheHistoryIsWhatIsSent(t *testing.T) {
	const (
		hello = "user text:u1 | assistant text:a1"
		calls = "assistant reasoning:hm call:x call:y | user result:x result:y | assistant text:a2"
		whole = hello + " | user text:u2 | " + calls
	)
	late := strings.Replace(user("u2<gone"), "$TIME", "2026-03-01T12:00:06.100Z", 1)
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"a split reply and its parallel results": {parallel(), whole},
		"bookkeeping, with a message or without": {
			transcript(`"type":"summary","summary":"title","leafUuid":"zz"`, user("u1"), `"type":"api-request-blob","message":{"role":"user","content":"x"}`,
				node("p<u1", "progress", `"data":{}`), answer("a1<p"), node("q<u1", "novel", `"x":1`)), hello},
		"the later branch":                   {greeting(user("u2<a1"), user("u3<a1")), hello + " | user text:u3"},
		"last-prompt over a newer sibling":   {greeting(user("u2<a1"), lastPrompt("u2"), user("u3<a1")), hello + " | user text:u2"},
		"what descends from last-prompt":     {greeting(lastPrompt("a1"), user("u2<a1")), hello + " | user text:u2"},
		"a last-prompt that names nothing":   {greeting(lastPrompt("zz")), hello},
		"a rewind":                           {greeting(user("u2<a1"), lastPrompt("a1")+`,"explicit":true`), hello},
		"a prompt after a rewind":            {greeting(user("u2<a1"), lastPrompt("a1")+`,"explicit":true`, user("u3<a1")), hello + " | user text:u3"},
		"a rewind to nothing":                {greeting(`"type":"last-prompt","leafUuid":null,"explicit":true`), ""},
		"a boundary over last-prompt":        {greeting(lastPrompt("a1"), cutAt("a1", ""), summary), "user summary:S"},
		"last-prompt from before a boundary": {greeting(cutAt("a1", ""), summary, lastPrompt("a1")), hello},
		"a record written twice":             {greeting(user("u2<a1"), says("u2<a1", `"again"`)), hello + " | user text:again"},
		"a gap that is bridged":              {greeting(user("u2<gone")), hello + " | user text:u2"},
		"a gap of over five seconds":         {greeting(late), "user text:u2"},
		"a sidechain":                        {greeting(user("s1") + `,"isSidechain":true`), hello},
		"a subagent's own file":              {transcript(user("s1")+`,"isSidechain":true`, answer("s2<s1")+`,"isSidechain":true`), "user delegated:s1 | assistant text:s2"},

		"failed turns":             {greeting(user("u2<a1"), apiError("e<u2", ""), user("u3<e")), hello + " | user text:u2 | user text:u3"},
		"a reply that only thinks": {greeting(blocks("t<a1", "m", thinking), blocks("b<t", "m", text("\n")), user("u2<b")), hello + " | user text:u2"},
		"a result with no call":    {greeting(result("r<a1", "x")), hello},
		"a call that was abandoned": {greeting(blocks("c1<a1", "m", call("x")), blocks("c2<c1", "m", call("y")), result("r<c2", "y"), user("u2<r")),
			hello + " | assistant call:y | user result:y | user text:u2"},
		"a result that comes too late": {overtaken(),
			hello + " | assistant call:x | user result:[Tool result missing due to internal error] | assistant call:y | user result:y | assistant text:a2"},
		"a call that is still open": {greeting(blocks("c<a1", "m", call("x"))), hello + " | assistant call:x"},
		"a result between two calls": {greeting(blocks("c1<a1", "m", call("x")), result("r1<c1", "x"), blocks("c2<r1", "m", call("y")), result("r2<c2", "y")),
			hello + " | assistant call:x call:y | user result:x result:y"},
		"a call on a side branch": {greeting(blocks("c1<a1", "m", call("x")), blocks("c2<c1", "m", call("y")), result("r2<c2", "y"),
			node("k<r2", "attachment", `"rendered":[{"content":"note"}]`), result("r1<c1", "x")),
			hello + " | assistant call:x call:y | user result:y result:x | user context:note"},
		"a result that only its ID ties": {greeting(blocks("c<a1", "m", call("x")), result("r<a1", "x"), answer("a2<c")),
			hello + " | assistant call:x | user result:x | assistant text:a2"},
		"IDs that a relay uses again": {parallel(user("u3<a2"), blocks("d1<u3", "n", call("x")), blocks("d2<d1", "n", call("y")), result("s1<d1", "x"), result("s2<d2", "y")),
			whole + " | user text:u3 | assistant call:x call:y | user result:x result:y"},

		"preserved messages": {parallel(cutAt("a2", keeping("S", "t", "c1", "c2", "r1", "r2", "a2")), summary), "user summary:S | " + calls},
		"a prompt after them": {parallel(cutAt("a2", keeping("S", "a2")), summary, user("u3<S"), user("u4<u3")),
			"user summary:S | assistant text:a2 | user text:u3 | user text:u4"},
		"a prompt that names them": {parallel(cutAt("a2", keeping("S", "a2")), summary, user("u3<a2")), "user summary:S | assistant text:a2 | user text:u3"},
		"a preserved opening":      {parallel(cutAt("a1", keeping("B", "u1", "a1")), summary), hello + " | user summary:S"},
		"one unknown among them":   {parallel(cutAt("a2", keeping("S", "zz", "a2")), summary), "user summary:S"},
		"a preserved segment, which loses a result": {parallel(cutAt("a2", `"preservedSegment":{"headUuid":"t","anchorUuid":"S","tailUuid":"a2"}`), summary),
			"user summary:S | assistant reasoning:hm call:y | user result:y | assistant text:a2"},
		"a boundary without its summary": {parallel(cutAt("a2", keeping("S", "a2"))), whole},
	} {
		if got := strings.Join(logtest.Outline(messages(t, c.data)), " | "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestOnlyWhatThePersonTypedIsText(t *testing.T) {
	id := uuid.New()
	imitation := history.CheckpointHeader(id)
	queued := func(members string) string {
		return node("u", "attachment", `"attachment":{"type":"queued_command","prompt":"stop"`+members)
	}
	for _, c := range [][2]string{
		{user("u") + `,"isMeta":true`, "user context:u"},
		{user("u") + `,"origin":{"kind":"task-notification"}`, "user context:u"},
		{user("u") + `,"origin":{"kind":"human"}`, "user text:u"},
		{user("u") + `,"isVirtual":true`, ""},
		{says("u", `"<system-reminder>r</system-reminder>\ngo"`), "user context:<system-reminder>r</system-reminder> text:go"},
		{says("u", string(jsonl.String(imitation))), "user context:" + imitation},
		{says("u", string(jsonl.String(imitation))) + `,"isCompactSummary":true`, "user summary:" + imitation},
		{says("u", string(jsonl.String(imitation))) + fmt.Sprintf(`,"compactx":%q`, uuid.New()), "user context:" + imitation},
		{says("u", string(jsonl.String(imitation))) + fmt.Sprintf(`,"compactx":%q`, id), "user checkpoint"},
		{node("u", "system", `"subtype":"local_command","content":"out"`), "user context:out"},
		{node("u", "system", `"subtype":"informational","content":"out"`), ""},
		{node("u", "attachment", `"attachment":{"type":"date"},"rendered":[{"content":"today"}],"renderedRole":"system"`), "system context:today"},
		{node("u", "attachment", `"attachment":{"type":"session_context"}`), ""},
		{node("u", "attachment", `"attachment":{"type":"file","content":{"file":{"content":"body"}}}`), "user context:body"},
		{queued(`}`), "user text:stop"},
		{queued(`},"rendered":[{"content":"They said: stop. Reply."}],"renderedRole":"system"`), "user context:They said:  text:stop context:. Reply."},
		{queued(`,"commandMode":"task-notification"}`), "user context:stop"},
	} {
		if got := strings.Join(logtest.Outline(messages(t, transcript(c[0]))), " | "); got != c[1] {
			t.Errorf("%s:\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestACheckpointThatAPluginSuppliedIsOurs(t *testing.T) {
	const hook = `,"rowSource":"hook"`
	checkpoint := string(jsonl.String(history.CheckpointHeader(uuid.New())))
	copyOf := func(id string) string { return fmt.Sprintf(`,"copyOf":%q`, id) }
	data := parallel(cutAt("a2", ""), says("S<B", checkpoint)+hook,
		blocks("k1<S", "m", call("x"))+copyOf("c1"), blocks("k2<k1", "m", call("y"))+copyOf("c2"),
		result("s1<c1", "x")+copyOf("r1"), result("s2<c2", "y")+copyOf("r2"), blocks("k3<s2", "a2", text("a2"))+copyOf("a2"),
		says("h<k3", checkpoint)+hook, user("i<h")+hook)

	got, before := messages(t, data), messages(t, parallel())
	logtest.Expect(t, got[:4], "user checkpoint", "assistant call:x call:y", "user result:x result:y", "assistant text:a2")
	for i, want := range []int{0, before[3].Number, before[4].Number, before[5].Number} {
		if got[i].Number != want {
			t.Errorf("message %d has number %d, want %d", i, got[i].Number, want)
		}
	}
	if len(got) != 6 || !got[4].Has(history.Context) || !got[5].Has(history.Context) {
		t.Errorf("a plugin's other rows are neither typed nor checkpoints: %q", logtest.Outline(got[4:]))
	}
	logtest.Expect(t, logtest.Replaced(t, Agent, data), "user text:u1", "assistant text:a1", "user text:u2")
	logtest.Compact(t, Agent, data, 3)
	logtest.Expect(t, messages(t, greeting(cutAt("a1", ""), user("S<B")+hook)), "user summary:S")
	midTurn := messages(t, greeting(cutAt("a1", ""), node("d<B", "attachment", `"attachment":{"type":"date"},"rendered":"today"`), says("S<d", checkpoint)+hook))
	logtest.Expect(t, midTurn, "user checkpoint", "user context:today")
}

func TestTheLogNamesItsModelWindowAndHead(t *testing.T) {
	refused := apiError("e<a1", "prompt is too long: 621000 tokens > 200000 maximum")
	for _, c := range []struct {
		data   []byte
		model  string
		window int
	}{
		{greeting(), "m1", 0},
		{greeting(answer("a2<a1") + `,"requestedModel":"m2[1m]"`), "m2", 1_000_000},
		{greeting(refused), "m1", 200_000},
		{greeting(refused, answer("a2<e")+`,"requestedModel":"m2"`), "m2", 0},
	} {
		if h := logtest.Read(t, Agent, c.data).History(); h.Model != c.model || h.Window != c.window {
			t.Errorf("got %s and %d, want %s and %d", h.Model, h.Window, c.model, c.window)
		}
	}
	data := greeting(node("p<a1", "attachment", `"attachment":{"type":"prompt_snapshot","systemPrompt":["old"],"tools":[{"name":"Read"}]}`),
		node("q<p", "attachment", `"attachment":{"type":"prompt_snapshot","systemPrompt":["new"]}`))
	h := logtest.Read(t, Agent, logtest.Compact(t, Agent, data, 1)).History()
	if logtest.Expect(t, h.Head, "system context:new"); string(h.Tools) != `[{"name":"Read"}]` {
		t.Errorf("tools: %s", h.Tools)
	}
}

func TestDamageIsNamed(t *testing.T) {
	logtest.Refuses(t, Agent, greeting()[:40], diag.InputMalformed, "line 1 is damaged")
	logtest.Refuses(t, Agent, transcript(user("u1<u2"), user("u2<u1")), diag.InputMalformed, "its own ancestor")
}

func TestDamageIsPassedOverAsClaudeCodeDoes(t *testing.T) {
	const hello = "user text:u1 | assistant text:a1"
	u2, a2 := strings.TrimSpace(string(transcript(user("u2<a1")))), string(transcript(answer("a2<u2")))
	for line, want := range map[string]string{
		u2 + `{"type":"summary"}`:               hello + " | user text:u2 | assistant text:a2",
		`{"type":"summary"}` + u2:               "assistant text:a2",
		"\x00\x00" + u2:                         "assistant text:a2",
		strings.Replace(u2, `"u2"}`, `7}`, 1):   hello + " | assistant text:a2",
		strings.Replace(u2, `"type"`, `"t"`, 1): hello + " | assistant text:a2",
		"[1]":                                   "assistant text:a2",
	} {
		data := slices.Concat(greeting(), []byte(line+"\n"+strings.Replace(a2, "T12", "T13", 1)))
		h := logtest.Read(t, Agent, data).History()
		if got := strings.Join(logtest.Outline(h.Messages), " | "); got != want || !slices.Equal(h.Skipped, []int{3}) {
			t.Errorf("%q:\n got %s, skipping %v\nwant %s", line, got, h.Skipped, want)
		}
		logtest.Compact(t, Agent, data, 1)
	}
}

func FuzzRead(f *testing.F) {
	logtest.Fuzz(f, Agent, parallel(), parallel(cutAt("a2", keeping("S", "c2", "r2")), summary, lastPrompt("r2")),
		parallel(cutAt("a2", `"preservedSegment":{"headUuid":"t","anchorUuid":"S","tailUuid":"a2"}`), summary, user("u3<gone")))
}

func BenchmarkRead(b *testing.B) {
	records, output := []string{user("r0")}, jsonl.String(strings.Repeat("a line of a tool's output\n", 300))
	for i := range 1500 {
		records = append(records, blocks(fmt.Sprintf("c%d<r%[1]d", i), fmt.Sprint(i), call("x")),
			says(fmt.Sprintf("r%d<c%d", i+1, i), fmt.Sprintf(`[{"type":"tool_result","tool_use_id":"x","content":%s}]`, output))+`,"toolUseResult":`+string(output))
	}
	data := transcript(records...)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		logtest.Read(b, Agent, data)
	}
}
