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

func (format) Claims(v jsontree.Value) bool {
	return isResult(v) || v.Get("tool_calls").Exists() || v.Get("function_call").Exists() ||
		v.Get("reasoning_content").Exists() || msgjson.HasBlock(v, "image_url", "file")
}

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
		b.Content(v.Get("content"))
		return b.Message(v), nil
	}
	reasoning(&b, v)
	b.Content(v.Get("content"))
	b.Text(v.Get("refusal"))
	if audio := v.Get("audio"); audio.Exists() {
		b.Text(audio.Get("transcript"))
		b.Attachment(audio)
	}
	calls(&b, v)
	return b.Message(v), nil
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

// reasoning reads DeepSeek's field or OpenRouter's two. Where a server sends
// several, they hold the same text.
func reasoning(b *msgjson.Builder, v jsontree.Value) {
	whole := msgjson.Readable(v.Get("reasoning_content"))
	if whole == "" {
		whole = msgjson.Readable(v.Get("reasoning"))
	}
	if whole != "" {
		b.Add(history.Part{Kind: history.Reasoning, Text: whole})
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
