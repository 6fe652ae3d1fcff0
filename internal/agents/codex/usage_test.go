package codex

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

func usage(input int) string {
	return notice("token_count", fmt.Sprintf(`"info":{"last_token_usage":{"input_tokens":%d,"output_tokens":10}}`, input))
}

func TestACountBelongsToItsReply(t *testing.T) {
	data := thread(user("u1"), call("x"), call("y"), usage(9000), output("x"), output("y"),
		call("z"), output("z"), usage(9100), user("u2"), usage(9100), answer("interrupted"), usage(9100))
	want := []history.Count{{Start: 1, End: 3, Input: 9000, Output: 10}, {Start: 5, End: 6, Input: 9100, Output: 10}}
	if got := logtest.Read(t, Agent, data).History().Counts.Replies; !slices.Equal(got, want) {
		t.Errorf("%+v", got)
	}
}

func TestAnEncryptedSummaryIsMeasuredAsItIsSent(t *testing.T) {
	summary := strings.Replace(encrypted, "c2VhbGVk", strings.Repeat("c2VhbGVk", 750), 1)
	turn := []string{user("u1"), answer(strings.Repeat("word ", 50_000)), usage(9000), user("u2"), answer("a2"), usage(59_000), replaceBy(user("u1"), user("u2"), summary)}
	if size := logtest.Read(t, Agent, thread(turn...)).History().Tokens(); size < 9900 || size > 10_100 {
		t.Errorf("a head of 9,000 and a summary of 1,000 take %d", size)
	}
	if size := logtest.Read(t, Agent, thread(append(turn, user("u3"), answer("a3"), usage(12_000))...)).History().Tokens(); size != 12_010 {
		t.Errorf("after a reply, %d", size)
	}
}

func TestATurnThatFailedLeavesItStuck(t *testing.T) {
	failed := notice("task_complete", `"error":{"message":"No room.","codex_error_info":"context_window_exceeded"}`)
	for want, data := range map[history.Refusal][]byte{
		history.TooLong: thread(worked(start, user("u2"), failed)...), "": thread(worked(start, user("u2"), failed, rollBack(1))...),
	} {
		if got := logtest.Read(t, Agent, data).History().Stuck; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheToolsAndBaseInstructionsStayFirst(t *testing.T) {
	data := thread(append([]string{
		`{"type":"additional_tools","role":"developer","tools":[{"name":"exec"}]}`, noted(says("developer", "base"), "model.base_instructions"),
		`"type":"world_state","payload":{"full":true,"state":{"model":"m","skills":"s","top_level_tools":"t"}}`,
	}, worked()...)...)
	twice := logtest.Compact(t, Agent, logtest.Compact(t, Agent, data, 1), 6)
	if h := logtest.Read(t, Agent, twice).History(); len(h.Head) != 2 || !bytes.Contains(h.Head[0].Raw, []byte("exec")) {
		t.Errorf("the head is %q", logtest.Outline(h.Head))
	}
	records, _ := jsontree.ParseAll(twice)
	last := records[len(records)-2:]
	if state := string(last[0].Get("payload", "state").Raw()); state != `{"model":"m","top_level_tools":"t"}` || !last[1].Get("type").Is("turn_context") {
		t.Errorf("Codex is told that the model has %s", state)
	}
}

func TestDamagedLinesAreSkippedAndNamed(t *testing.T) {
	data := thread(user("u1"), `{"role":7}`, `"payload":{}`, strings.Replace(user("half"), "half", `\ud83d`, 1), user("joined"), user("next"), answer("a1"))
	h := logtest.Read(t, Agent, bytes.Replace(data, []byte("joined\"}]}}\n"), []byte(`joined"}]}}`), 1)).History()
	if expect(t, "history", h.Messages, "user text:u1 | assistant text:a1"); !slices.Equal(h.Skipped, []int{3, 4, 5, 6}) {
		t.Errorf("skipped %v", h.Skipped)
	}
}
