package wire

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

func stream(events ...string) string {
	return ": keep-alive\r\n\r\ndata: " + strings.Join(events, "\r\n\r\ndata: ") + "\r\n\r\n"
}

func read(p *Protocol, body string) (txn.Reply, error) {
	return p.Read(&http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, func() {})
}

const (
	chatText      = `{"choices":[{"delta":{"content":"hi","reasoning_content":"hm"}}]}`
	chatStop      = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	responsesText = `{"type":"response.output_text.delta","delta":"hi"}`
	responsesItem = `{"type":"response.output_item.done","item":{"status":"completed","content":[{"type":"output_text","text":"hi"}]}}`
	messagesText  = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"hi"}}`
)

func chatEnd(reason string) string { return strings.Replace(chatStop, "stop", reason, 1) }

func messagesEnd(reason string) string {
	return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}`
}

func completed(fields string) string {
	return `{"type":"response.completed","response":{` + fields + `}}`
}

func TestFinishes(t *testing.T) {
	for _, tc := range []struct {
		protocol *Protocol
		body     string
		want     marker.Finish
	}{
		{Chat, stream(chatText, chatStop), marker.FinishStop},
		{Chat, stream(chatText, "[DONE]"), ""},
		{Chat, stream(chatText, chatEnd("length"), chatStop), marker.FinishLength},
		{Chat, stream(chatText, chatEnd("content_filter: PROHIBITED_CONTENT")), marker.FinishRefusal},
		{Chat, stream(chatText, chatEnd("insufficient_system_resource")), marker.FinishUnknown},
		{Chat, stream(chatText, `{"choices":[{"delta":{"refusal":"no"}}]}`, chatStop), marker.FinishRefusal},
		{Chat, stream(chatText, `{"choices":[{"delta":{"tool_calls":[{}]}}]}`, chatStop), marker.FinishToolCall},
		{Chat, stream(chatText, `{"choices":[{"delta":{"tool_calls":[],"refusal":null}}],"error":null}`, chatStop), marker.FinishStop},
		{Chat, "\n \n" + `{"choices":[{"message":{"content":[{"type":"text","text":"hi"}]},"finish_reason":"stop"}]}`, marker.FinishStop},
		{Responses, stream(responsesText, completed(`"output":[]`)), marker.FinishStop},
		{Responses, stream(responsesItem, completed(`"output":[]`)), marker.FinishStop},
		{Responses, stream(responsesText, responsesItem, completed("")), marker.FinishStop},
		{Responses, stream(strings.Replace(responsesItem, "hi", "h", 1), strings.Replace(responsesItem, "hi", "i", 1), completed("")), marker.FinishStop},
		{Responses, stream(responsesItem), ""},
		{Responses, stream(responsesText, strings.Replace(responsesItem, "completed", "incomplete", 1), completed("")), marker.FinishLength},
		{Responses, stream(responsesText, `{"type":"response.output_item.done","item":{"type":"function_call"}}`, completed("")), marker.FinishToolCall},
		{Responses, stream(responsesText, completed(`"status":"incomplete"`)), marker.FinishLength},
		{Responses, stream(responsesText, completed(`"status":"cancelled"`)), marker.FinishUnknown},
		{Responses, stream(responsesText, completed(`"output":[{"type":"message","status":"incomplete"}]`)), marker.FinishLength},
		{Responses, stream(responsesText, completed(`"output":[{"content":[{"type":"refusal"}]}]`)), marker.FinishRefusal},
		{Responses, stream(responsesText, `{"type":"response.incomplete","response":{"status":"completed"}}`), marker.FinishLength},
		{Messages, stream(messagesText, messagesEnd("end_turn")), marker.FinishStop},
		{Messages, stream(messagesText, messagesEnd("pause_turn")), marker.FinishLength},
		{Messages, stream(messagesText, messagesEnd("model_context_window_exceeded")), marker.FinishLength},
		{Messages, stream(messagesText, messagesEnd("novel")), marker.FinishUnknown},
		{Messages, stream(`{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"hm"}}`, messagesText, `{"type":"message_stop"}`), ""},
	} {
		if reply, err := read(tc.protocol, tc.body); err != nil || reply.Finish != tc.want || reply.Text != "hi" || reply.Usage != nil {
			t.Errorf("%s: %+v, %v; want %q", tc.body, reply, err, tc.want)
		}
	}
}

func TestFailuresInsideASuccess(t *testing.T) {
	for _, tc := range []struct {
		protocol *Protocol
		body     string
		want     diag.Code
	}{
		{Chat, stream(chatText, `{"error":{"code":429}}`, chatStop), diag.RateLimited},
		{Chat, stream(chatText, chatEnd("error")), diag.ProviderUnavailable},
		{Chat, stream(chatText, `{"choices":[{"delta":{"content":"lost`, chatStop), diag.ProviderUnavailable},
		{Chat, `[` + saying("prompt is too long") + `]`, diag.ContextOverflow},
		{Chat, `<html>Welcome</html>`, diag.RequestRejected},
		{Chat, `{"content":[],"stop_reason":"end_turn"}`, diag.RequestRejected},
		{Chat, stream(strings.Repeat(" ", maxEventBytes)), diag.SummarizerFailed},
		{Responses, stream(`{"type":"error","code":"context_length_exceeded"}`), diag.ContextOverflow},
		{Responses, stream(`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}}`), diag.ContextOverflow},
		{Responses, `{"status":"failed","output":[]}`, diag.ProviderUnavailable},
		{Messages, stream(messagesText) + "event: error\ndata: {\"message\":\"x\"}\n\n", diag.ProviderUnavailable},
	} {
		if _, err := read(tc.protocol, tc.body); diag.CodeOf(err) != tc.want {
			t.Errorf("%.200s: %v, want %s", tc.body, err, tc.want)
		}
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestEndlessReplyIsCutOff(t *testing.T) {
	body := io.MultiReader(strings.NewReader("{"), endless(strings.Repeat(" ", 1<<20)))
	if _, err := Chat.Read(&http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, func() {}); diag.CodeOf(err) != diag.SummarizerFailed {
		t.Error(err)
	}
}

func TestUsage(t *testing.T) {
	for _, tc := range []struct {
		name     string
		protocol *Protocol
		body     string
		want     *marker.Usage
	}{
		{"DeepSeek", Chat, stream(`{"usage":{"prompt_tokens":9,"completion_tokens":5,"prompt_cache_hit_tokens":4,"completion_tokens_details":{"reasoning_tokens":2}}}`),
			&marker.Usage{Input: 9, Output: 5, Cached: new(4), Reasoning: new(2)}},
		{"Gemini", Chat, stream(`{"usage":{"prompt_tokens":9,"completion_tokens":1,"total_tokens":17}}`, `{"usage":{"prompt_tokens":9,"completion_tokens":5,"total_tokens":21}}`),
			&marker.Usage{Input: 9, Output: 12, Reasoning: new(7)}},
		{"a relay's zeros", Chat, stream(`{"usage":{"prompt_tokens":0,"completion_tokens":0}}`), nil},
		{"Anthropic", Messages, stream(
			`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":5}}`),
			&marker.Usage{Input: 321, Output: 5, Cached: new(20)}},
	} {
		if reply, err := read(tc.protocol, tc.body); err != nil || !reflect.DeepEqual(reply.Usage, tc.want) {
			t.Errorf("%s: %+v, %v", tc.name, reply.Usage, err)
		}
	}
}

func TestSurrogatePairSplitBetweenEvents(t *testing.T) {
	reply, err := read(Chat, stream(strings.Replace(chatText, "hi", `\ud83d`, 1), strings.Replace(chatText, "hi", `\ude42`, 1)))
	if err != nil || reply.Text != "🙂" {
		t.Errorf("%q, %v", reply.Text, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(stream(chatText, chatStop, "[DONE]"))
	f.Add(stream(responsesText, completed(`"output":[]`)))
	f.Add(stream(messagesText, messagesEnd("end_turn")))
	f.Fuzz(func(t *testing.T, body string) {
		for _, p := range []*Protocol{Chat, Responses, Messages} {
			if reply, err := read(p, body); !utf8.ValidString(reply.Text) || diag.CodeOf(err) == diag.Internal {
				t.Errorf("%+v, %v", reply, err)
			}
		}
	})
}
