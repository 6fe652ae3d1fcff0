package codex

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

const (
	threadID = "01000000-0000-7000-8000-000000000001"
	secondID = "01000000-0000-7000-8000-000000000002"
	thirdID  = "01000000-0000-7000-8000-000000000003"

	encrypted = `{"type":"compaction","encrypted_content":"c2VhbGVk"}`
)

// numbered writes a rollout from the given ordinal. A record in braces is an item.
func numbered(from int, id, meta string, records ...string) []byte {
	head := fmt.Sprintf(`"type":"session_meta","payload":{"id":%q,"cwd":"/app","history_mode":"paginated","base_instructions":{"text":"rules"}%s}`, id, meta)
	var data []byte
	for i, r := range slices.Concat([]string{head}, records) {
		if r[0] == '{' {
			r = `"type":"response_item","payload":` + r
		}
		data = fmt.Appendf(data, `{"timestamp":"2026-01-01T00:00:00.000Z","ordinal":%d,%s}`+"\n", from+i, r)
	}
	return data
}

func thread(records ...string) []byte { return numbered(0, threadID, "", records...) }

// continuing writes a rollout that goes on from the end of base, whose own ID is given.
func continuing(id, baseID string, base []byte, records ...string) []byte {
	next := 0
	for last := range jsonl.Backward(base) {
		next = max(next, jsonl.Int(last.Get("ordinal"))+1)
	}
	place := fmt.Sprintf(`,"history_base":{"thread_id":%q,"end_ordinal_exclusive":%d,"end_byte_offset":%d}`, baseID, next, len(base))
	return numbered(next, id, place, records...)
}

func stored(name string) string {
	return "sessions/2026/01/01/rollout-2026-01-01T00-00-00-" + name + ".jsonl"
}

func says(role, text string) string {
	return fmt.Sprintf(`{"type":"message","role":%q,"content":[{"type":"input_text","text":%s}]}`, role, jsonl.String(text))
}

func user(text string) string   { return says("user", text) }
func answer(text string) string { return says("assistant", text) }

func noted(item, kind string) string {
	return fmt.Sprintf(`%s,%q:{"content_item_kinds":[%q]}}`, item[:len(item)-1], notesMember, kind)
}

func call(id string) string {
	return fmt.Sprintf(`{"type":"function_call","name":"sh","arguments":%q,"call_id":%[1]q}`, id)
}

func output(id string) string {
	return fmt.Sprintf(`{"type":"function_call_output","output":%q,"call_id":%[1]q}`, id)
}

func notice(kind, members string) string {
	return fmt.Sprintf(`"type":"event_msg","payload":{"type":%q,%s}`, kind, members)
}

var (
	start = notice("task_started", `"model_context_window":1000`)
	count = notice("token_count", `"info":{"total_token_usage":{"total_tokens":9000},"last_token_usage":{"input_tokens":2990,"output_tokens":10,"total_tokens":3000},"model_context_window":1000}`)
)

func rollBack(turns int) string {
	return notice("thread_rolled_back", fmt.Sprint(`"num_turns":`, turns))
}

func replaceBy(items ...string) string {
	return `"type":"compacted","payload":{"message":"","replacement_history":[` + strings.Join(items, ",") + `]}`
}

// worked is a turn with reasoning and two calls at once.
func worked(more ...string) []string {
	return append([]string{
		start, `"type":"turn_context","payload":{"model":"m1"}`, noted(user("u1"), "user.text"),
		`{"type":"reasoning","summary":[{"type":"summary_text","text":"hm"}],"encrypted_content":"ZW5j"}`,
		call("x"), call("y"), output("x"), output("y"), answer("a1"), notice("agent_message", `"message":"a1"`), count,
	}, more...)
}

const work = "user text:u1 | assistant sealed-reasoning:hm | assistant call:x | assistant call:y | tool result:x | tool result:y | assistant text:a1"

func expect(t *testing.T, name string, messages []history.Message, want string) {
	t.Helper()
	if got := strings.Join(logtest.Outline(messages), " | "); got != want {
		t.Errorf("%s:\n got %s\nwant %s", name, got, want)
	}
}
