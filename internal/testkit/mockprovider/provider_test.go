package mockprovider_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// Other tests trust Accept, so each of its rules is shown to refuse something.
func TestAccept(t *testing.T) {
	const (
		user     = `{"role":"user","content":"go"}`
		system   = `{"role":"system","content":"mind"}`
		chatCall = `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"run","arguments":"{}"}}]}`
		chatDone = `{"role":"tool","tool_call_id":"a","content":"ok"}`
		thought  = `{"type":"reasoning","id":"rs_1","summary":[]}`
		itemCall = `{"type":"function_call","id":"fc_1+rs_1","call_id":"a","name":"run","arguments":"{}"}`
		itemDone = `{"type":"function_call_output","call_id":"a","output":"ok"}`
		toolUse  = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"run","input":{}}]}`
		toolDone = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"ok"}]}`
	)
	long := `{"role":"user","content":"` + strings.Repeat("word ", 200) + `"}`
	for _, tc := range []struct {
		protocol string
		messages []string
		refusal  string
	}{
		{"openai", []string{user, chatCall, chatDone}, ""},
		{"openai", []string{user, chatCall}, "must be followed"},
		{"openai", []string{user, chatCall, user, chatDone}, "must be followed"},
		{"openai", []string{user, chatDone}, "must be a response"},
		{"openai", []string{user, toolUse, toolDone}, "invalid type"},
		{"openai", []string{long}, "maximum context length is 100"},
		{"openai", []string{`{"role":"user","content":"\ud83d"}`}, "not valid JSON"},
		{"openai", []string{"{\"role\":\"user\",\"content\":\"\xff\"}"}, "not valid JSON"},
		{"responses", []string{user, thought, itemCall, itemDone}, ""},
		{"responses", []string{user, itemCall, itemDone}, "required 'reasoning' item"},
		{"responses", []string{user, thought, user}, "required following item"},
		{"responses", []string{user, thought, itemCall}, "No tool output"},
		{"responses", []string{user, itemDone}, "No tool call"},
		{"responses", []string{long}, "exceeds the context window"},
		{"anthropic", []string{user, toolUse, toolDone, user}, ""},
		{"anthropic", []string{user, toolUse, user, toolDone}, "immediately after"},
		{"anthropic", []string{user, toolUse}, "immediately after"},
		{"anthropic", []string{toolDone}, "unexpected `tool_use_id`"},
		{"anthropic", []string{user, `{"role":"assistant","content":[]}`}, "non-empty"},
		{"anthropic", []string{user, chatDone}, "role"},
		{"anthropic", []string{user, system, system, toolUse, toolDone, system}, ""},
		{"anthropic", []string{`{"role":"system","content":[],"output_config":{"effort":"low"}}`, user}, ""},
		{"anthropic", []string{system, user}, "must follow"},
		{"anthropic", []string{user, `{"role":"assistant","content":"yes"}`, system}, "must follow"},
		{"anthropic", []string{user, system, user}, "must precede"},
		{"anthropic", []string{user, toolUse, user, system, toolUse}, "immediately after"},
		{"anthropic", []string{long}, "prompt is too long"},
	} {
		for _, history := range []string{"[" + strings.Join(tc.messages, ",") + "]", strings.Join(tc.messages, "\n")} {
			err := mockprovider.Accept(tc.protocol, []byte(history), 100)
			if (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Errorf("%s %.200s: got %v, want %q", tc.protocol, history, err, tc.refusal)
			}
		}
	}
}

func TestThinkingIsBoundToItsPrefix(t *testing.T) {
	history := mockprovider.Sign([]byte(`[{"role":"user","content":"first"},{"role":"assistant","content":[
		{"type":"thinking","thinking":"hm","signature":"` + mockprovider.Unsigned + `"},{"type":"text","text":"yes"}]}]`))
	if err := mockprovider.Accept("anthropic", history, 0); err != nil {
		t.Fatal(err)
	}
	err := mockprovider.Accept("anthropic", bytes.Replace(history, []byte("first"), []byte("other"), 1), 0)
	if err == nil || !strings.Contains(err.Error(), "different conversation") {
		t.Fatalf("after a change of prefix: %v", err)
	}
}
