// Package openai reads and writes the messages of OpenAI's Chat Completions
// API, with the reasoning fields that compatible servers add.
package openai

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Format is the format named "openai".
var Format history.Format = format{}

type format struct{}

func (format) Name() string { return "openai" }

func (format) Itemized() bool { return false }

func (f format) Decode(raw []byte) (history.Message, error) { return msgjson.Decode(f, raw) }

// EncodeText writes the one form that the other formats accept too, as a
// history of plain text is read as this format whichever it came from.
func (format) EncodeText(role history.Role, text string) []byte {
	return msgjson.Plain(role, jsontree.AppendString(nil, text))
}

func (format) Unbind(raw []byte) []byte { return raw }

var vocabulary = msgjson.Vocabulary{
	Messages: msgjson.Shapes{
		"system": {"content"}, "developer": {"content"}, "user": {"content", "images"},
		"tool": resultMembers, "function": resultMembers,
		"assistant": replyMembers, "message": replyMembers,
	},
	Blocks: msgjson.Shapes{"text": {"text"}, "refusal": {"refusal"}, "image_url": {"image_url"}, "input_audio": nil, "file": nil},
}

var (
	resultMembers = []string{"content", "tool_call_id", "name"}
	replyMembers  = []string{"content", "images", "refusal", "audio", "tool_calls", "function_call", "reasoning_content", "reasoning", "reasoning_details", "thinking"}
)

func (format) Vocabulary() msgjson.Vocabulary { return vocabulary }

func isResult(v jsontree.Value) bool {
	role := v.Get("role")
	return role.Is("tool") || role.Is("function")
}

func (format) Read(v jsontree.Value) (history.Message, error) {
	b := msgjson.Builder{Role: history.Tool, Block: block}
	if isResult(v) {
		id := v.Get("tool_call_id").Text()
		if v.Get("role").Is("function") {
			id = legacyID(v)
		}
		b.Result(id, v.Get("content"), false)
		return b.Message(v), nil
	}

	var err error
	if b.Role, err = msgjson.Speaker(v); err != nil {
		return history.Message{}, err
	}
	if b.Role != history.Assistant {
		content(&b, v)
		return b.Message(v), nil
	}
	reasoning(&b, v)
	content(&b, v)
	b.Text(v.Get("refusal"))
	if audio := v.Get("audio"); audio.Exists() {
		b.Text(audio.Get("transcript"))
		b.Attachment(audio)
	}
	calls(&b, v)
	return b.Message(v), nil
}

// content also reads the pictures that Ollama and OpenRouter put beside it.
func content(b *msgjson.Builder, v jsontree.Value) {
	b.Content(v.Get("content"))
	for image := range v.Get("images").Items() {
		b.Image(image.Get("image_url", "url").Text())
	}
}

func block(b *msgjson.Builder, v jsontree.Value) {
	switch v.Get("type").Text() {
	case "text":
		b.Text(v.Get("text"))
	case "refusal":
		b.Text(v.Get("refusal"))
	case "image_url":
		b.Image(v.Get("image_url", "url").Or(v.Get("image_url")).Text())
	case "input_audio", "file":
		b.Attachment(v)
	default:
		b.Unknown(v)
	}
}

// reasoning reads the fields of DeepSeek, OpenRouter and Ollama. Where a server
// sends several, they often hold the same text.
func reasoning(b *msgjson.Builder, v jsontree.Value) {
	var whole string
	for _, name := range [...]string{"reasoning_content", "reasoning", "thinking"} {
		if text := msgjson.Readable(v.Get(name)); text != "" && text != whole {
			b.Add(history.Part{Kind: history.Reasoning, Text: text})
			whole = text
		}
	}
	for detail := range v.Get("reasoning_details").Items() {
		if data := detail.Get("data"); data.Exists() {
			b.Add(history.Part{Kind: history.SealedReasoning, OpaqueBytes: len(data.Raw())})
		} else if text := detail.Get("text").Or(detail.Get("summary")); whole == "" && text.Exists() {
			b.Add(history.Part{Kind: history.Reasoning, Text: msgjson.Readable(text)})
		}
	}
}

func calls(b *msgjson.Builder, v jsontree.Value) {
	for call := range v.Get("tool_calls").Items() {
		tool := call.Get("function").Or(call.Get("custom")).Or(call)
		b.Call(call.Get("id").Text(), tool.Get("name").Text(), tool.Get("arguments").Or(tool.Get("input")).Or(tool))
	}
	if call := v.Get("function_call"); call.Exists() {
		b.Call(legacyID(call), call.Get("name").Text(), call.Get("arguments"))
	}
}

// legacyID pairs a function_call with its answer, which only the name does.
func legacyID(v jsontree.Value) string { return "function:" + v.Get("name").Text() }
