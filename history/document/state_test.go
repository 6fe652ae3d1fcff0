package document_test

import (
	"fmt"
	"strings"
	"testing"
)

const reply = `{"role":"assistant","content":"a"}`

func blocks(role string, blocks ...string) string {
	return `{"role":"` + role + `","content":[` + strings.Join(blocks, ",") + `]}`
}

func TestCallsThatRunOnStayWithTheirResults(t *testing.T) {
	const (
		use, result  = `{"type":"tool_use","id":"1"}`, `{"type":"tool_result","tool_use_id":"1"}`
		running      = `{"type":"tool_result","tool_use_id":"1","status":"running"}`
		serverUse    = `{"type":"server_tool_use","id":"s"}`
		serverResult = `{"type":"code_execution_tool_result","tool_use_id":"s"}`
		call, output = `{"type":"function_call","call_id":"1"}`, `{"type":"function_call_output","call_id":"1"}`
		async        = `{"type":"function_call","call_id":"1","async":true}`
		sdkCall      = `{"type":"tool-call","toolCallId":"1"}`
		sdkResult    = `{"type":"tool-result","toolCallId":"1"}`
	)
	for _, tc := range []struct {
		want     string // the length of each unit; ! marks a flawed one, and ? an open one
		messages []string
	}{
		{"3 1", []string{blocks("assistant", serverUse, use), blocks("user", result), blocks("assistant", serverResult, said), user}},
		{"2?", []string{blocks("assistant", serverUse, use), blocks("user", result)}},
		{"2! 1", []string{blocks("assistant", serverUse, use), blocks("user", result), reply}},
		{"1! 1", []string{blocks("assistant", serverUse), user}},
		{"1 1!", []string{user, blocks("assistant", serverResult)}},
		{"1 4?", []string{user, blocks("assistant", use), blocks("user", running), reply, user}},
		{"6 1", []string{blocks("assistant", use), blocks("user", running), reply, blocks("user", running), reply, blocks("user", result), reply}},
		{"4 1", []string{`{"type":"program","call_id":"p"}`, call, output, `{"type":"program_output","call_id":"p"}`, reply}},
		{"2 1", []string{`{"type":"tool_search_call","call_id":null}`, `{"type":"tool_search_output"}`, blocks("user", `{"type":"input_text","text":"u"}`)}},
		{"4 1", []string{async, reply, user, output, reply}},
		{"1 3?", []string{user, async, reply, user}},
		{"3 1", []string{blocks("assistant", `{"type":"tool-call","toolCallId":"s","providerExecuted":true}`, sdkCall), blocks("tool", sdkResult),
			blocks("assistant", `{"type":"tool-result","toolCallId":"s"}`), user}},
		{"3 1", []string{blocks("assistant", sdkCall, `{"type":"tool-approval-request","toolCallId":"1"}`),
			blocks("tool", `{"type":"tool-approval-response"}`), blocks("tool", sdkResult), reply}},
	} {
		var got []string
		for _, u := range parse(t, strings.Join(tc.messages, "\n")).History.Units() {
			got = append(got, fmt.Sprint(u.End-u.Start)+map[bool]string{true: "!"}[u.Flawed]+map[bool]string{true: "?"}[u.Open])
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s\ngot %v, want %s", tc.messages, got, tc.want)
		}
	}
}

func TestStateOutlastsTheCheckpoint(t *testing.T) {
	const (
		add, remove = `{"type":"tool_addition","tool":{"name":"a"}}`, `{"type":"tool_removal","tool":{"name":"a"}}`
		effort      = `{"role":"system","output_config":{"effort":"low"}}`
		noted       = `{"role":"assistant","content":"Noted."}`

		tools     = `{"type":"additional_tools","role":"developer","tools":[{"name":"a"}]}`
		low, high = `{"type":"configuration_update","reasoning":{"effort":"low"}}`, `{"type":"configuration_update","reasoning":{"effort":"high"}}`
		plain     = `{"type":"configuration_update","text":{"format":{"type":"text"}}}`
		notedItem = `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Noted."}]}`

		option = `{"role":"system","content":"","providerOptions":{"anthropic":{"toolChanges":[]}}}`
	)
	for _, tc := range []struct{ replaced, restated, kept []string }{
		{[]string{user, blocks("system", said, add), reply, user}, []string{blocks("system", add)}, []string{reply}},
		{[]string{user, blocks("system", add), reply}, []string{blocks("system", add), noted}, []string{user, blocks("system", remove)}},
		{[]string{user, blocks("system", add), reply}, []string{blocks("system", add), noted}, nil},
		{[]string{user, blocks("system", add), reply}, []string{blocks("system", add), noted}, []string{effort, user}},
		{[]string{user, effort, reply}, []string{`{"role":"system","content":[],"output_config":{"effort":"low"}}`}, []string{user}},
		{[]string{user, blocks("system", remove), blocks("assistant", `{"type":"compaction","content":"s","tool_changes":[`+add+`]}`), user}, []string{blocks("system", add)}, nil},
		{[]string{user, blocks("assistant", signed, `{"type":"text","text":"tool_addition"}`)}, nil, []string{user}},
		{[]string{user, low, tools, reply, high, tools}, []string{high, tools}, []string{user}},
		{[]string{user, low, reply, plain, reply}, []string{low, notedItem, plain, notedItem}, []string{high}},
		{[]string{user, option, reply}, []string{option, noted}, []string{user}},
	} {
		for _, between := range []string{"\n", ",\r\n  "} {
			write := func(lists ...[]string) (text string) {
				for _, list := range lists {
					for _, m := range list {
						text += between + m
					}
				}
				if text = text[len(between):]; between != "\n" {
					return "[" + text + "]"
				}
				return text
			}
			d := parse(t, write(tc.replaced, tc.kept))
			r := replacement(d.History, len(tc.replaced))
			want := write([]string{string(d.History.Format.EncodeText("user", r.Checkpoint))}, tc.restated, tc.kept)
			if got, err := d.Replace(r); err != nil || string(got) != want {
				t.Errorf("%v\ngot  %s\nwant %s", err, got, want)
			}
		}
	}
}

func TestFunctionsAreTools(t *testing.T) {
	h := parse(t, `{"tools":[{"type":"custom"}],"functions":[{"name":"f"}],"messages":[`+user+`]}`).History
	if want := `[{"type":"custom"},{"type":"function","function":{"name":"f"}}]`; string(h.Tools) != want {
		t.Errorf("got %s", h.Tools)
	}
}
