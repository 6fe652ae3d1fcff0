package codex

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func TestTheHistoryIsWhatIsSent(t *testing.T) {
	const environment = "<environment_context>e</environment_context>"
	imitation := history.CheckpointHeader(uuid.New())
	early := `"type":"compacted","payload":{"message":"S"}`
	for name, c := range map[string]struct {
		records []string
		want    string
	}{
		"items, and not events":  {worked(`"type":"novel","payload":{}`, says("system", "s"), `{"type":"ghost_snapshot"}`), work},
		"a replacement history":  {worked(replaceBy(user("u1"), noted(user("S"), "compaction.summary")), user("u2")), "user text:u1 | user context:S | user text:u2"},
		"a summary without one":  {worked(user(environment), user("u2"), early), "user text:u1 | user text:u2 | user context:S"},
		"and too many prompts":   {worked(user(strings.Repeat(" ", earlyPromptBytes)+"<skill>s</skill>u2"), early), "user context:<skill>s</skill> text:u2 | user context:S"},
		"a rollback":             {worked(start, says("developer", "d"), user(environment), user("u2"), answer("a2"), rollBack(1), user("u3")), work + " | user text:u3"},
		"of a compaction too":    {worked(start, user("u2"), replaceBy(user("S")), start, user("u3"), rollBack(2)), work},
		"that opened the turn":   {worked(start, replaceBy(user("S")), user("u2"), rollBack(1)), work},
		"but not of one before":  {worked(start, replaceBy(user("S")), start, user("u2"), rollBack(1)), "user text:S"},
		"of more than there are": {[]string{says("developer", "d"), user("u1"), rollBack(5)}, "system context:d"},
		"broken pairs": {[]string{call("x"), call("y"), output("y"), output("z")},
			"assistant call:x | tool result:aborted | assistant call:y | tool result:y"},
		"injected text": {[]string{user(environment), user("<goal_context>g</goal_context>"), noted(user("plain"), "hooks.output"), noted(user("typed"), "unknown")},
			"user context:" + environment + " | user context:<goal_context>g</goal_context> | user context:plain | user text:typed"},
		"an imitation of a checkpoint": {[]string{replaceBy(user(imitation)), user(imitation)}, "user context:" + imitation + " | user context:" + imitation},
	} {
		expect(t, name, logtest.Read(t, Agent, thread(c.records...)).History().Messages, c.want)
	}
}

func TestTheLogNamesItsModelWindowAndHead(t *testing.T) {
	h := logtest.Read(t, Agent, thread(worked()...)).History()
	if expect(t, "head", h.Head, "system context:rules"); h.Model != "m1" || h.Window != 1000 {
		t.Errorf("%s, %d", h.Model, h.Window)
	}
	if raw := string(h.Messages[0].Raw); raw != user("u1") {
		t.Errorf("a provider would be sent %s", raw)
	}
}

func TestRawItemsStandInForAnEncryptedSummary(t *testing.T) {
	const sent = "user text:u1 | assistant sealed-summary: | user text:u2"
	seal := replaceBy(user("u1"), encrypted)
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"once":  {thread(worked(seal, user("u2"))...), work + " | user text:u2"},
		"twice": {thread(worked(seal, answer("a2"), seal, user("u2"))...), work + " | assistant text:a2 | user text:u2"},
		"gone":  {thread(seal, user("u2")), sent},
		"partly gone": {continuing(threadID, secondID, thread(), answer("a0"), seal, user("u2")),
			"user text:u1 | assistant sealed-summary: | assistant text:a0 | user text:u2"},
		"too many": {thread(answer(strings.Repeat("a", maxUnsealedBytes)), seal, user("u2")), sent},
	} {
		log := logtest.Read(t, Agent, c.data)
		expect(t, name, log.History().Messages, c.want)
		expect(t, name+", as sent", agentlog.Sent(log).Messages, sent)
		if h := log.History(); (h.KeepFrom == len(h.Messages)-1) != (c.want != sent) {
			t.Errorf("%s: a tail may start at %d of %d", name, h.KeepFrom, len(h.Messages))
		}
	}
}

func TestAForkOrARevertContinuesItsBase(t *testing.T) {
	folder := root.In(logtest.Home(t, root))
	base := thread(worked()...)
	revert := continuing(threadID, threadID, base, user("u2"))
	fork := logtest.Store(t, folder, stored(thirdID), continuing(thirdID, secondID, revert, user("u3")))
	logtest.Store(t, folder, stored(threadID+"_"+secondID), revert)
	if _, err := Agent.Read(t.Context(), fork); diag.CodeOf(err) != diag.InputMalformed || !strings.Contains(err.Error(), threadID) {
		t.Errorf("without the first file: %v", err)
	}
	logtest.Store(t, folder, "archived_sessions/rollout-2026-01-01T00-00-00-"+threadID+".jsonl", thread(worked(user("reverted"))...))
	log := logtest.Open(t, Agent, fork)
	expect(t, "fork", log.History().Messages, work+" | user text:u2 | user text:u3")

	edit, err := log.Record(t.Context(), fork, logtest.Replacement(log.History(), 6), logtest.Now)
	if err != nil || !bytes.Contains(edit.Add, []byte(`"ordinal":17,"type":"compacted"`)) {
		t.Fatalf("%s, %v", edit.Add, err)
	}
	alone := append(continuing(thirdID, secondID, revert, user("u3")), edit.Add...)
	expect(t, "compacted, it needs no base", logtest.Read(t, Agent, alone).History().Messages, "user checkpoint | assistant text:a1 | user text:u2 | user text:u3")

	elsewhere := t.TempDir()
	logtest.Store(t, elsewhere, "any name.jsonl", numbered(0, thirdID, "", user("beside")))
	copied := logtest.Store(t, elsewhere, "fork.jsonl", continuing(secondID, thirdID, numbered(0, thirdID, "", user("beside"))))
	expect(t, "copies", logtest.Open(t, Agent, copied).History().Messages, "user text:beside")
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	logtest.Refuses(t, Agent, thread()[:90], diag.InputMalformed, "line 1: the header is damaged")
	logtest.Refuses(t, Agent, numbered(0, "../x", ""), diag.InputMalformed, "line 1: expected the session's header")
	logtest.Refuses(t, Agent, append(thread(user("u1")), "{\"cut\":\"\xe2\x82"...), diag.InputMalformed, "line 3 is not UTF-8")
	logtest.Refuses(t, Agent, bytes.Replace(thread(), []byte("paginated"), []byte("sharded"), 1), diag.VersionUnsupported, "sharded")
	logtest.Refuses(t, Agent, []byte(`{"id":"x","timestamp":"t","instructions":null}`), diag.VersionUnsupported, "first layout")
}

func FuzzRead(f *testing.F) {
	logtest.Fuzz(f, Agent, thread(worked(replaceBy(user("u1"), encrypted), start, user("u2"), call("z"), rollBack(1))...),
		continuing(threadID, secondID, thread(), `"type":"compacted","payload":{"message":"S"}`))
}

func BenchmarkRead(b *testing.B) {
	var records []string
	text := jsonl.String(strings.Repeat("a line of a tool's output\n", 300))
	for range 1500 {
		records = append(records, call("x"), notice("item_completed", `"output":`+string(text)),
			fmt.Sprintf(`{"type":"function_call_output","call_id":"x","output":%s}`, text))
	}
	data := thread(records...)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		logtest.Read(b, Agent, data)
	}
}
