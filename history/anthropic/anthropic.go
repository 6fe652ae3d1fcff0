// Package anthropic reads and writes the messages of Anthropic's Messages API.
//
// A request's system prompt is not a message there. In a history's Head it is
// {"role":"system","content":PROMPT}, where PROMPT is a string or text blocks.
package anthropic

import (
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Format is the format named "anthropic".
var Format history.Format = format{}

type format struct{}

func (format) Name() string { return "anthropic" }

func (format) Itemized() bool { return false }

func (f format) Decode(raw []byte) (history.Message, error) { return msgjson.Decode(f, raw) }

func (format) EncodeText(role history.Role, text string) []byte {
	return msgjson.Plain(role, jsontree.AppendString(nil, text))
}

func (format) Unbind(raw []byte) []byte { return msgjson.WithoutBlocks(raw, isBound) }

func isBound(block jsontree.Value) bool {
	kind := block.Get("type")
	return kind.Is("redacted_thinking") || kind.Is("thinking") && block.Get("signature").Text() != ""
}

var vocabulary = msgjson.Vocabulary{
	Messages: msgjson.Shapes{
		"user": {"content"}, "assistant": {"content"}, "system": {"content", "output_config", "clear_at"},
		"message": {"content", "container", "context_management"},
	},
	Blocks: msgjson.Shapes{
		"text":              {"text"},
		"thinking":          {"thinking", "signature"},
		"redacted_thinking": {"data"},
		"tool_use":          {"name", "input"},
		"tool_result":       {"tool_use_id", "content"},
		"image":             {"source"},
		"document":          {"title", "context", "source"},
		"compaction":        {"content", "encrypted_content", "signature"},
		"*_tool_use":        nil,
		"*_tool_result":     nil,
	},
}

func (format) Vocabulary() msgjson.Vocabulary { return vocabulary }

func (format) Read(v jsontree.Value) (history.Message, error) {
	if v.Get("role").Is("system") && v.Get("output_config").Exists() && !v.Get("content").Exists() {
		return history.Message{Role: history.System, Raw: v.Raw()}, nil
	}
	role, err := msgjson.Speaker(v)
	if err != nil {
		return history.Message{}, err
	}
	b := msgjson.Builder{Role: role, Block: block}
	b.Content(v.Get("content"))
	return b.Message(v), nil
}

func block(b *msgjson.Builder, v jsontree.Value) {
	switch kind := v.Get("type").Text(); kind {
	case "text":
		b.Text(v.Get("text"))
	case "thinking":
		b.Add(history.Part{Kind: history.Reasoning, Text: msgjson.Readable(v.Get("thinking")), Bound: isBound(v)})
	case "redacted_thinking":
		b.Add(history.Part{Kind: history.SealedReasoning, OpaqueBytes: len(v.Get("data").Raw()), Bound: true})
	case "tool_use":
		b.Call(v.Get("id").Text(), v.Get("name").Text(), v.Get("input"))
	case "tool_result":
		b.Result(v.Get("tool_use_id").Text(), v.Get("content"), v.Get("is_error").IsTrue() || v.Get("status").Is("failed"))
		b.Pending(v.Get("status").Is("running"))
	case "image":
		b.Image(imageURL(v.Get("source")))
	case "document":
		document(b, v)
	case "compaction":
		b.ServerSummary(v.Get("content"))
	case "server_tool_use", "mcp_tool_use":
		b.ServerCall(v.Get("id").Text(), v)
	default:
		if strings.HasSuffix(kind, "_tool_result") {
			b.ServerResult(v.Get("tool_use_id").Text(), v)
		} else {
			b.Unknown(v)
		}
	}
}

func imageURL(source jsontree.Value) string {
	if source.Get("type").Is("base64") {
		return "data:" + source.Get("media_type").Text() + ";base64," + source.Get("data").Text()
	}
	return source.Get("url").Text()
}

func document(b *msgjson.Builder, v jsontree.Value) {
	b.Quoted(v.Get("title"))
	b.Quoted(v.Get("context"))
	switch source := v.Get("source"); source.Get("type").Text() {
	case "text":
		b.Quoted(source.Get("data"))
	case "content":
		b.Quoted(source.Get("content"))
	default:
		b.Attachment(source)
	}
}
