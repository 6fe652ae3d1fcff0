package wire

import (
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/txn"
)

func encode(t *testing.T, p *Protocol, target Target, req txn.Request) string {
	t.Helper()
	req.MaxOutputTokens = 9
	body, err := p.Encode(target, req)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestTranscriptRequest(t *testing.T) {
	req := txn.Request{System: "s", Images: []string{"data:image/png;base64,AA=="}, Prompt: "<a> & é\u2028"}
	const prompt = "\"<a> & é\u2028\""
	for p, want := range map[*Protocol]string{
		Chat: `{"stream":true,"model":"m","max_tokens":9,"stream_options":{"include_usage":true},"messages":[{"role":"system","content":"s"},` +
			`{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}},{"type":"text","text":` + prompt + `}]}]}`,
		Responses: `{"stream":true,"model":"m","max_output_tokens":9,"store":false,"instructions":"s","input":[` +
			`{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,AA=="},{"type":"input_text","text":` + prompt + `}]}]}`,
		Messages: `{"stream":true,"model":"m","max_tokens":9,"system":"s","messages":[{"role":"user","content":[` +
			`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA=="}},{"type":"text","text":` + prompt + `}]}]}`,
	} {
		if got := encode(t, p, Target{Model: "m"}, req); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestReplayRequest(t *testing.T) {
	const message = `{"role": "user", "content": "a\ud83d", "x": 1.0}`
	const sent = `{"role":"user","content":"a` + "\uFFFD" + `","x":1.0},{"role":"user","content":"p"}]}`
	for _, tc := range []struct {
		protocol   *Protocol
		body, want string
	}{
		{Chat, `{"tools":[],"messages":[{"role":"developer","content":"s"},` + message + `]}`,
			`{"stream":true,"max_tokens":9,"stream_options":{"include_usage":true},"messages":[{"role":"developer","content":"s"},{"role":"user","content":"l"},`},
		{Responses, `{"tools":[{"type":"mcp"}],"instructions":"s","input":[{"role":"developer","content":"d"},` + message + `]}`,
			`{"stream":true,"max_output_tokens":9,"store":false,"tools":[{"type":"mcp"}],"tool_choice":"none","instructions":"s",` +
				`"input":[{"role":"developer","content":"d"},{"type":"message","role":"user","content":[{"type":"input_text","text":"l"}]},`},
		{Messages, `{"tools":[{"name":"t"}],"system":[{"type":"text","text":"s","cache_control":{}}],"messages":[` + message + `]}`,
			`{"stream":true,"max_tokens":9,"tools":[{"name":"t"}],"system":[{"type":"text","text":"s","cache_control":{}}],"messages":[{"role":"user","content":"l"},`},
		{Messages, `{"system":[{"type":"text","text":"s"}],"messages":[{"role":"system","content":"t"},` + message + `]}`,
			`{"stream":true,"max_tokens":9,"system":[{"type":"text","text":"s"},{"type":"text","text":"t"}],"messages":[{"role":"user","content":"l"},`},
	} {
		d, err := document.Parse([]byte(tc.body))
		if err != nil {
			t.Fatal(err)
		}
		if got := encode(t, tc.protocol, Target{}, txn.Request{Replay: &d.History, Lead: "l", Prompt: "p"}); got != tc.want+sent {
			t.Errorf("got  %s\nwant %s", got, tc.want+sent)
		}
	}
	if _, err := Chat.Encode(Target{}, txn.Request{Replay: &history.History{Format: Messages.Format}}); err == nil {
		t.Error("a history in another format was replayed")
	}
}

func TestServersOwnFields(t *testing.T) {
	for target, want := range map[Target]string{
		{Host: "api.openai.com", Model: "gpt-4o"}:         `"max_completion_tokens":9`,
		{Host: "team.openai.azure.com", Model: "ours"}:    `"max_completion_tokens":9`,
		{Host: "relay.example", Model: "o3"}:              `"max_completion_tokens":9`,
		{Host: "notopenai.com", Model: "m"}:               `"max_tokens":9`,
		{Host: "localhost", Model: "gpt-oss:20b"}:         `"max_tokens":9`,
		{Host: "api.deepseek.com", Model: "deepseek-pro"}: `"max_tokens":9`,
		{Host: "openrouter.ai", Model: "m"}:               `"plugins":[{"id":"context-compression","enabled":false}]`,
	} {
		if got := encode(t, Chat, target, txn.Request{}); !strings.Contains(got, want) {
			t.Errorf("%v: %s lacks %s", target, got, want)
		}
	}
}
