package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/aisdk"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
)

// describe writes a message on one line, with the fields that are set.
func describe(m history.Message) string {
	text := string(m.Role)
	for _, p := range m.Parts {
		fields := []string{string(p.Kind), p.CallID, p.Name, p.Text, p.URL}
		for i, set := range []bool{p.Failed, p.Bound, p.Unfinished, p.OpaqueBytes > 0, p.Pending, p.Supersedes} {
			if set {
				fields = append(fields, []string{"failed", "bound", "unfinished", "opaque", "pending", "supersedes"}[i])
			}
		}
		text += " | " + strings.Join(strings.Fields(strings.Join(fields, " ")), " ")
	}
	return text
}

func TestFormatsDecode(t *testing.T) {
	header := history.CheckpointHeader(uuid.Nil)
	quoted, blob := fmt.Sprintf("%q", header), strings.Repeat("QUJD", 100)
	for format, cases := range map[history.Format][][2]string{
		openai.Format: {
			{`{"role":"developer","content":"s"}`, "system | context s"},
			{`{"role":"user","content":"a\ud83d!"}`, "user | text a\uFFFD!"},
			{`{"r\u006fle":"assistant","role":"user","content":"a","content":"b"}`, "user | text b"},
			{`{"role":"user","content":"<system-reminder>r</system-reminder>\nt"}`, "user | context <system-reminder>r</system-reminder> | text t"},
			{`{"role":"user","content":[{"type":"text","text":` + quoted + `},{"type":"text","text":` + quoted + `}]}`, "user | checkpoint " + header + " | context " + header},
			{`{"role":"assistant","content":` + quoted + `}`, "assistant | text " + header},
			{`{"role":"user","content":[{"type":"image_url","image_url":{"url":"u"}},{"type":"file","file":{}}]}`, "user | image u | attachment opaque"},
			{`{"role":"user","content":[{"type":"video", "title":"t","url":"data:video/mp4;base64,` + blob + `"}]}`,
				`user | context {"type":"video","title":"t","url":"(binary)"} | attachment opaque`},
			{`{"role":"assistant","content":null,"reasoning_content":"r","reasoning":"r","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}},{"id":"2","custom":{"name":"g","input":"i"}}]}`,
				"assistant | reasoning r | call 1 f {} | call 2 g i"},
			{`{"role":"assistant","refusal":"no","reasoning_details":[{"text":"r"},{"data":"x"}]}`, "assistant | reasoning r | sealed-reasoning opaque | text no"},
			{`{"role":"assistant","function_call":{"name":"f","arguments":{"a": 1}}}`, `assistant | call function:f f {"a":1}`},
			{`{"role":"function","name":"f","content":"o"}`, "tool | result function:f o"},
			{`{"role":"tool","tool_call_id":"1","content":{"ok":true}}`, `tool | result 1 {"ok":true}`},
			{`{"role":"user","content":"u","name":"ann","id":"m1","sent":7,"tags":[]}`, `user | text u | context {"name":"ann"}`},
			{`{"role":"assistant","content":"a","thinking":"t","annotations":[{"url":"u"}]}`, `assistant | reasoning t | text a | context {"annotations":[{"url":"u"}]}`},
			{`{"role":"user","content":"u","images":["` + blob + `"],"trace":"` + blob + `"}`, "user | text u | image"},
			{`{"role":"tool","tool_call_id":"1","name":"f","content":[{"text":"row"}]}`, `tool | result 1 {"text":"row"}`},
		},
		aisdk.Format: {
			{`{"role":"user","content":[{"type":"image","image":"AA","mediaType":"image/png"},{"type":"file","data":{"type":"url","url":"https://a/b"},"mediaType":"image"}]}`,
				"user | image data:image/png;base64,AA | image https://a/b"},
			{`{"role":"user","content":[{"type":"file","data":"AA","mediaType":"application/pdf","filename":"a.pdf"},{"type":"file","data":{"type":"text","text":"t"},"mediaType":"text/plain"}]}`,
				"user | context a.pdf | attachment opaque | context t"},
			{`{"role":"assistant","content":[{"type":"reasoning","text":"a"},{"type":"reasoning","text":"b","providerOptions":{"anthropic":{"signature":"s"}}},` +
				`{"type":"reasoning","text":"c","providerOptions":{"openai":{"reasoningEncryptedContent":"x"}}}]}`, "assistant | reasoning a | reasoning b bound | sealed-reasoning c opaque"},
			{`{"role":"assistant","content":[{"type":"tool-call","toolCallId":"1","toolName":"f","input":{"a":1}},{"type":"tool-call","toolCallId":"2","toolName":"g","args":{}}]}`,
				`assistant | call 1 f {"a":1} | call 2 g {}`},
			{`{"role":"tool","content":[{"type":"tool-result","toolCallId":"1","toolName":"f","output":{"type":"error-json","value":[1]}},{"type":"tool-result","toolCallId":"2","result":"r"}]}`,
				"tool | result 1 [1] failed | result 2 r"},
			{`{"role":"tool","content":[{"type":"tool-result","toolCallId":"1","output":{"type":"content","value":[{"type":"text","text":"t"},{"type":"image-data","data":"AA","mediaType":"image/gif"}]}}]}`,
				"tool | result 1 t | image data:image/gif;base64,AA"},
			{`{"role":"tool","content":[{"type":"tool-result","toolCallId":"1","output":{"type":"execution-denied","reason":"no"}}]}`, `tool | result 1 {"type":"execution-denied","reason":"no"} failed`},
			{`{"role":"assistant","content":[{"type":"text","text":"s","providerOptions":{"anthropic":{"type":"compaction"}}}]}`, "assistant | summary s supersedes"},
			{`{"role":"user","content":"s","summary":true}`, "user | summary s"},
		},
		anthropic.Format: {
			{`{"role":"assistant","content":[{"type":"text","text":"a","citations":[{"cited_text":"c","encrypted_index":"` + blob + `"}],"cache_control":{"type":"ephemeral"}}]}`,
				`assistant | text a | context {"citations":[{"cited_text":"c"}]}`},
			{`{"role":"assistant","content":[{"type":"compaction","content":null},{"type":"compaction","content":"s"}]}`, "assistant | summary s supersedes"},
			{`{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","status":"running"},{"type":"tool_result","tool_use_id":"2","status":"failed"}]}`, "user | result 1 pending | result 2 failed"},
			{`{"role":"assistant","content":[{"type":"thinking","thinking":"a","signature":"s"},{"type":"thinking","thinking":"b","signature":""},{"type":"redacted_thinking","data":"x"}]}`,
				"assistant | reasoning a bound | reasoning b | sealed-reasoning bound opaque"},
			{`{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":{"a": "\u003c"}}]}`, `assistant | call 1 f {"a":"<"}`},
			{`{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","is_error":true,"content":[{"type":"text","text":` + quoted +
				`},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}},{"type":"text","text":"b"}]},{"type":"text","text":` + quoted + `}]}`,
				"user | result 1 " + header + " b failed | image data:image/png;base64,AA | context " + header},
			{`{"role":"user","content":[{"type":"tool_result","tool_use_id":"1"}]}`, "user | result 1"},
			{`{"role":"user","content":[{"type":"document","source":{"type":"text","data":` + quoted + `}},{"type":"document","title":"t","source":{"type":"base64","data":"AA"}}]}`,
				"user | context " + header + " | context t | attachment opaque"},
			{`{"role":"assistant","content":[{"type":"server_tool_use","id":"1"},{"type":"web_search_tool_result","tool_use_id":"1","content":[{"encrypted_content":"` + blob + `"}]}]}`,
				`assistant | context {"type":"server_tool_use","id":"1"} | context {"type":"web_search_tool_result","tool_use_id":"1","content":[{"encrypted_content":"(binary)"}]} | attachment opaque`},
		},
		responses.Format: {
			{`{"type":"message","role":"assistant","content":[{"type":"output_text","text":"a","annotations":[{"url":"u"}]}]}`, `assistant | text a | context {"annotations":[{"url":"u"}]}`},
			{`{"instructions":"s"}`, "system | context s"},
			{`{"role":"user","content":[{"type":"input_text","text":"t"},{"type":"input_image","file_id":"f"}]}`, "user | text t | image"},
			{`{"type":"reasoning","summary":[{"type":"summary_text","text":"s"}],"content":null,"encrypted_content":"x"}`, "assistant | sealed-reasoning s opaque"},
			{`{"type":"reasoning","summary":[],"encrypted_content":"x","status":"in_progress"}`, "assistant | sealed-reasoning unfinished opaque"},
			{`{"type":"reasoning","summary":[{"type":"novel","text":"s"}],"encrypted_content":"x"}`, "assistant | sealed-reasoning s unfinished opaque"},
			{`{"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"r"}],"encrypted_content":""}`, "assistant | reasoning r"},
			{`{"type":"compaction","encrypted_content":"x"}`, "assistant | sealed-summary opaque"},
			{`{"type":"custom_tool_call","call_id":"1","name":"f","input":"i"}`, "assistant | call 1 f i"},
			{`{"type":"local_shell_call","call_id":"1","action":{"command":["ls"]}}`, `assistant | call 1 local_shell {"command":["ls"]}`},
			{`{"type":"local_shell_call_output","id":"1","output":"o"}`, "tool | result 1 o"},
			{`{"type":"computer_call_output","call_id":"1","output":{"type":"computer_screenshot","image_url":"u"}}`, "tool | result 1 | image u"},
			{`{"type":"mcp_approval_request","id":"1","name":"f","arguments":"{}"}`, "assistant | call 1 f {}"},
			{`{"type":"mcp_approval_response","approval_request_id":"1"}`, `tool | result 1 {"type":"mcp_approval_response","approval_request_id":"1"}`},
			{`{"type":"web_search_call","id":"1"}`, `assistant | context {"type":"web_search_call","id":"1"}`},
			{`{"id":"msg_1"}`, "assistant | attachment opaque"},
		},
	} {
		for _, role := range []history.Role{history.User, history.Assistant} {
			cases = append(cases, [2]string{string(format.EncodeText(role, `"é"`)), string(role) + ` | text "é"`})
		}
		for _, tc := range cases {
			m, err := format.Decode([]byte(tc[0]))
			if got := describe(m); err != nil || got != tc[1] || string(m.Raw) != tc[0] {
				t.Errorf("%s %s: %v\ngot  %s\nwant %s", format.Name(), tc[0], err, got, tc[1])
			}
		}
	}
}

func TestDecodeRefusesAnotherVendorsMessages(t *testing.T) {
	vendors := []struct {
		format   history.Format
		title    string
		messages []string
	}{
		{openai.Format, "OpenAI Chat", []string{`{"role":"assistant","content":"a","tool_calls":[{"id":"1"}]}`, `{"role":"tool","tool_call_id":"1","content":"r"}`}},
		{anthropic.Format, "Anthropic", []string{`{"role":"assistant","content":[{"type":"tool_use","id":"1"}]}`, `{"role":"user","content":[{"type":"tool_result"}]}`}},
		{responses.Format, "OpenAI Responses", []string{`{"type":"function_call","call_id":"1"}`, `{"role":"user","content":[{"type":"input_text","text":"u"}]}`}},
		{aisdk.Format, "ModelMessage", []string{`{"role":"assistant","content":[{"type":"tool-call"}]}`, `{"role":"tool","content":[{"type":"tool-result"}]}`}},
		{nil, "Bedrock", []string{`{"role":"assistant","content":[{"toolUse":{}}]}`}},
		{nil, "UIMessage", []string{`{"role":"assistant","parts":[{"type":"tool-read"}]}`}},
	}
	for _, reader := range vendors[:4] {
		for _, writer := range vendors {
			for _, raw := range writer.messages {
				_, err := reader.format.Decode([]byte(raw))
				if named := diag.CodeOf(err) == diag.FormatUnknown && strings.Contains(err.Error(), writer.title); named == (reader.format == writer.format) {
					t.Errorf("%s of %s: %v", reader.format.Name(), raw, err)
				}
			}
		}
	}
}
