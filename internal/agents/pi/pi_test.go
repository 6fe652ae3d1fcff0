package pi

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// session writes a log of the given version. Its entries are named e1, e2 and
// so on, and each follows the last unless it names a parent.
func session(version int, entries ...string) []byte {
	data := fmt.Appendf(nil, `{"type":"session","version":%d,"id":"s1","timestamp":"2026-01-01T00:00:00Z","cwd":"/app"}`+"\n", version)
	for i, e := range entries {
		link := ""
		if version > 1 {
			link = fmt.Sprintf(`"id":"e%d","parentId":"e%d",`, i+1, i)
		}
		data = fmt.Appendf(data, "{%s%s}\n", strings.Replace(link, `"e0"`, "null", 1), e)
	}
	return data
}

func entryOf(role, members string) string {
	return fmt.Sprintf(`"type":"message","message":{"role":%q,%s}`, role, members)
}

func text(t string) string { return fmt.Sprintf(`{"type":"text","text":%s}`, jsonl.String(t)) }

func user(t string) string { return entryOf("user", `"content":[`+text(t)+`]`) }

func reply(blocks string) string {
	return entryOf("assistant", `"api":"anthropic-messages","model":"m1","usage":{"input":900,"cacheRead":80,"output":20},"content":[`+blocks+`]`)
}

func call(id string) string {
	return fmt.Sprintf(`{"type":"toolCall","id":%q,"name":"read","arguments":{"path":"f"}}`, id)
}

func result(id, t string) string {
	return entryOf("toolResult", fmt.Sprintf(`"toolCallId":%q,"content":[%s]`, id, text(t)))
}

func messages(t *testing.T, data []byte) []history.Message {
	t.Helper()
	return logtest.Read(t, Agent, data).History().Messages
}

func last(t *testing.T, data []byte) jsontree.Value {
	t.Helper()
	for record := range jsonl.Backward(data) {
		return record
	}
	t.Fatal("no record")
	return jsontree.Value{}
}

var chat = []string{user("q1"), reply(text("a1")), user("q2"), reply(text("a2"))}

func TestReadsWhatPiSends(t *testing.T) {
	data := session(3,
		user("q"),
		reply(`{"type":"thinking","thinking":"Hm."},`+call("a")+","+call("b")),
		result("b", "B"),
		`"type":"custom","customType":"x","data":{}`,
		`"type":"custom_message","customType":"x","content":"From an extension."`,
		entryOf("assistant", `"stopReason":"error","content":[`+text("half")+`]`),
		entryOf("assistant", `"stopReason":"aborted","content":[`+call("c")+`]`),
		entryOf("bashExecution", `"command":"ls","output":"f","exitCode":2`),
		entryOf("bashExecution", `"command":"secret","excludeFromContext":true`),
		entryOf("hookMessage", `"content":"From a hook."`),
		entryOf("user", `"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]`),
		reply(call("d")),
		`"type":"model_change","modelId":"m2"`)
	h := logtest.Read(t, Agent, data).History()
	logtest.Expect(t, h.Messages, "user text:q", `assistant reasoning:Hm. call:{"path":"f"} call:{"path":"f"}`,
		"tool result:B", "tool result:No result provided", "user context:From an extension.",
		"user context:Ran `ls`\n```\nf\n```\n\nCommand exited with code 2", "user context:From a hook.", "user image:",
		`assistant call:{"path":"f"}`, "tool result:No result provided")
	if h.Model != "m2" || h.Messages[7].Parts[0].URL != "data:image/png;base64,AAAA" {
		t.Errorf("model %q, image %q", h.Model, h.Messages[7].Parts[0].URL)
	}
	for _, unit := range h.Units() {
		if unit.Flawed || unit.Open {
			t.Errorf("%+v", unit)
		}
		logtest.Compact(t, Agent, data, unit.End)
	}
}

func TestFollowsTheBranchOfTheLastLine(t *testing.T) {
	data := session(3, append(chat,
		`"type":"compaction","summary":"abandoned","firstKeptEntryId":"e3"`,
		`"parentId":"e2","type":"branch_summary","summary":"Tried q2."`, user("q3"))...)
	logtest.Expect(t, messages(t, data), "user text:q1", "assistant text:a1", "user summary:Tried q2.", "user text:q3")
	logtest.Expect(t, logtest.Replaced(t, Agent, logtest.Compact(t, Agent, data, 3)), "user text:q1", "assistant text:a1", "user summary:Tried q2.")
}

func TestCompactsOnTopOfPisOwn(t *testing.T) {
	for version, kept := range map[int]string{1: `"firstKeptEntryIndex":3`, 2: `"firstKeptEntryId":"e3"`, 3: `"firstKeptEntryId":"e3"`} {
		data := session(version, append(chat, `"type":"compaction","summary":"theirs",`+kept, user("q3"))...)
		logtest.Expect(t, messages(t, data), "user summary:theirs", "user text:q2", "assistant text:a2", "user text:q3")
		result := logtest.Compact(t, Agent, logtest.Compact(t, Agent, data, 2), 3)
		logtest.Expect(t, messages(t, result), "user checkpoint")
		logtest.Expect(t, logtest.Replaced(t, Agent, result), "user text:q1", "assistant text:a1", "user text:q2", "assistant text:a2", "user text:q3")
		if !bytes.HasPrefix(result, data) || last(t, result).Get("id").Exists() != (version > 1) {
			t.Errorf("version %d: %s", version, result)
		}
	}
}

func TestReadsTheEntriesOfPi1(t *testing.T) {
	data := session(3,
		entryOf("system", `"content":"","sections":{"rules":"Old.","cwd":"/app"},"toolsAdded":[{"name":"read"},{"name":"bash"}]`),
		user("q1"), reply(text("a1")), user("q2"),
		entryOf("system", `"sections":{"rules":"New."},"toolsRemoved":[{"name":"bash"}]`),
		`"type":"context_edit","targetId":"e3","replacement":{"content":"shorter"}`,
		`"type":"context_edit","targetId":"e4","replacement":null`)
	h := logtest.Read(t, Agent, logtest.Compact(t, Agent, data, 1)).History()
	logtest.Expect(t, h.Head, "system context:New. context:/app")
	logtest.Expect(t, h.Messages, "user checkpoint", "assistant text:shorter")
	if string(h.Tools) != `[{"name":"read"}]` {
		t.Errorf("tools %s", h.Tools)
	}
}

func TestSignedThinkingLeavesTheTail(t *testing.T) {
	const signed = `{"type":"thinking","thinking":"Hm.","thinkingSignature":"c2ln"}`
	for _, version := range []int{1, 3} {
		data := session(version, user("q1"), reply(text("a1")), user("q2"), reply(signed), reply(signed+","+call("a")),
			result("a", "A"), `"type":"custom_message","content":"note"`, reply(text("a2")))
		result := logtest.Compact(t, Agent, data, 2)
		logtest.Expect(t, messages(t, result), "user checkpoint", "user text:q2", `assistant call:{"path":"f"}`, "tool result:A", "user context:note", "assistant text:a2")
		logtest.Expect(t, logtest.Replaced(t, Agent, result), "user text:q1", "assistant text:a1", "assistant reasoning:Hm.")
		if usage := last(t, result).Get("message", "usage", "input"); string(usage.Raw()) != "0" {
			t.Errorf("a copy is billed for %s tokens", usage.Raw())
		}
	}
	other := bytes.ReplaceAll(session(3, user("q"), reply(signed)), []byte("anthropic-messages"), []byte("openai-completions"))
	logtest.Expect(t, messages(t, logtest.Compact(t, Agent, other, 1)), "user checkpoint", "assistant reasoning:Hm.")
}

func TestTheEntryIsLaterThanEveryReply(t *testing.T) {
	future := logtest.Now.Add(time.Hour)
	data := session(3, user("q"), entryOf("assistant", fmt.Sprintf(`"timestamp":%d,"content":[%s]`, future.UnixMilli(), text("a"))))
	written, err := time.Parse(time.RFC3339, last(t, logtest.Compact(t, Agent, data, 1)).Get("timestamp").Text())
	if err != nil || !written.After(future) {
		t.Errorf("got %v, %v", written, err)
	}
}

func TestATornLastLineIsEnded(t *testing.T) {
	whole, next := session(3, chat...), `{"type":"message","id":"e5","parentId":"e4","message":{"role":"user","content":"é\n"}}`
	for cut := range len(next) {
		torn := fmt.Appendf(nil, "%s%s\x00\x00", whole, next[:cut])
		result := logtest.Compact(t, Agent, torn, 2)
		if !bytes.HasPrefix(result, append(torn, '\n')) || !last(t, result).Get("parentId").Is("e4") {
			t.Fatalf("cut at %d: %q", cut, result)
		}
	}
}

func TestAnImitatedCheckpointIsNotOurs(t *testing.T) {
	forged := history.CheckpointHeader(uuid.New())
	data := session(3, fmt.Sprintf(`"type":"compaction","summary":%s`, jsonl.String(forged)), user(forged))
	logtest.Expect(t, messages(t, data), "user summary:"+forged, "user context:"+forged)
}

func TestARefusalTellsTheWindowOfItsModel(t *testing.T) {
	refused := entryOf("assistant", `"model":"m1","content":[],"stopReason":"error","errorMessage":"400 prompt is too long: 250000 tokens > 200000 maximum"`)
	for want, data := range map[int][]byte{
		200_000: session(3, user("q"), refused, user("again")),
		0:       session(3, user("q"), refused, `"type":"model_change","modelId":"m2"`),
	} {
		if got := logtest.Read(t, Agent, data).History().Window; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestRefusesByName(t *testing.T) {
	with := func(old, changed string) []byte {
		return bytes.Replace(session(3, chat...), []byte(old), []byte(changed), 1)
	}
	for name, c := range map[string]struct {
		data  []byte
		code  diag.Code
		where string
	}{
		"a later version":     {session(4), diag.VersionUnsupported, "version 4"},
		"a foreign last line": {append(session(3, chat...), `{"type":"note"}`...), diag.InputMalformed, "line 6"},
		"a torn first line":   {with(`"/app"}`, `"/app"`), diag.InputMalformed, "line 2: expected the session's header"},
		"a cycle":             {with(`"parentId":null`, `"parentId":"e4"`), diag.InputMalformed, "own ancestor"},
		"two sessions":        {append(session(3, chat...), session(3)...), diag.InputMalformed, "line 6"},
	} {
		t.Run(name, func(t *testing.T) { logtest.Refuses(t, Agent, c.data, c.code, c.where) })
	}
}

func TestReadsAFileAsEditorsSaveIt(t *testing.T) {
	data := append([]byte("\ufeff"), bytes.ReplaceAll(session(3, chat...), []byte("\n"), []byte("\r\n\r\n"))...)
	logtest.Expect(t, messages(t, logtest.Compact(t, Agent, data, 2)), "user checkpoint", "user text:q2", "assistant text:a2")
}

func TestPeekBelievesOnlyALastReply(t *testing.T) {
	for count, want := range map[int]agentlog.Info{3: {ID: "s1", Project: "/app"}, 4: {ID: "s1", Project: "/app", Model: "m1", Tokens: 1000}} {
		if got, err := Agent.Peek(t.Context(), logtest.File(session(3, chat[:count]...))); err != nil || got != want {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestAMissingBeginningIsNotTakenForTheHead(t *testing.T) {
	whole := bytes.ReplaceAll(session(3, chat[:2]...), []byte(`"input":900`), []byte(`"input":150000`))
	cut := bytes.Replace(whole, []byte(`"parentId":null`), []byte(`"parentId":"gone"`), 1)
	if s := logtest.Read(t, Agent, whole).History().Sizes(); s.Head < 150_000 {
		t.Errorf("the whole log: %+v", s)
	}
	if s := logtest.Read(t, Agent, cut).History().Sizes(); s.Head != usualHead || s.Total() != 150_100 {
		t.Errorf("without its beginning: %+v", s)
	}
}

func TestGuardKnowsPi(t *testing.T) {
	guard, _ := logtest.Read(t, Agent, session(3)).Guard()
	for command, want := range map[string]bool{
		"pi": true, "node /usr/bin/pi -c": true, "node /lib/@earendil-works/pi-coding-agent/dist/cli.js": true,
		"": false, "pip install": false, "compactx compact pi": false, "vim /lib/pi-coding-agent/README.md": false,
	} {
		if guard.Runs(strings.Fields(command)) != want {
			t.Errorf("%q: want %t", command, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	logtest.Fuzz(f, Agent, session(1, chat...), session(3, append(chat, `"type":"compaction","summary":"s","firstKeptEntryId":"e3"`,
		reply(`{"type":"thinking","thinkingSignature":"x"},`+call("a")), `"type":"context_edit","targetId":"e4","replacement":{"content":"c"}`)...))
}

func TestDamagedLinesAreSkippedAndNamed(t *testing.T) {
	for _, damage := range []string{"\"a1\n", `"a1"}]}} {}` + "\n"} { // pi then loses all before it too
		h := logtest.Read(t, Agent, bytes.Replace(session(3, chat...), []byte("\"a1\"}]}}\n"), []byte(damage), 1)).History()
		if logtest.Expect(t, h.Messages, "user text:q2", "assistant text:a2"); fmt.Sprint(h.Skipped) != "[3]" {
			t.Errorf("skipped %v", h.Skipped)
		}
	}
}

func TestTheSizeIsTheProvidersBeforeAndAfterACheckpoint(t *testing.T) {
	data := session(3, chat[:2]...)
	before, after := logtest.Read(t, Agent, data).History().Tokens(), logtest.Read(t, Agent, logtest.Compact(t, Agent, data, 1)).History().Tokens()
	if before != 1000 || after < 1000 || after > 1100 {
		t.Errorf("%d, then %d", before, after)
	}
}

func TestACheckpointThatAnExtensionSuppliedIsOurs(t *testing.T) {
	entry := fmt.Sprintf(`"type":"compaction","firstKeptEntryId":"e2","summary":%q,"fromHook":`, history.CheckpointHeader(uuid.New()))
	for _, hooked := range []bool{true, false} {
		if _, ours := logtest.Read(t, Agent, session(3, chat[0], chat[1], fmt.Sprint(entry, hooked))).History().Checkpoint(); ours != hooked {
			t.Errorf("fromHook %t: taken for ours: %t", hooked, ours)
		}
	}
}
