// Package anthropic reads and writes the messages of Anthropic's Messages API.
//
// A request's system prompt is not a message there. In a history's Head it is
// {"role":"system","content":PROMPT}, where PROMPT is a string or text blocks.
package anthropic

import (
	"slices"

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

func (format) Unbind(raw []byte) []byte {
	v, err := jsontree.Parse(raw)
	if err != nil {
		return raw
	}
	blocks := slices.Collect(v.Get("content").Items())
	return jsontree.Splice(raw, blocks, func(i int) []byte {
		if isBound(blocks[i]) {
			return nil
		}
		return blocks[i].Raw()
	})
}

func isBound(block jsontree.Value) bool {
	kind := block.Get("type")
	return kind.Is("redacted_thinking") || kind.Is("thinking") && block.Get("signature").Text() != ""
}

func (format) Claims(v jsontree.Value) bool {
	return msgjson.HasBlock(v, "tool_use", "tool_result", "thinking", "redacted_thinking",
		"image", "document", "search_result", "server_tool_use", "mcp_tool_use", "compaction")
}

func (format) Read(v jsontree.Value) (history.Message, error) {
	role, err := msgjson.Speaker(v)
	if err != nil {
		return history.Message{}, err
	}
	b := msgjson.Builder{Role: role, Block: block}
	b.Content(v.Get("content"))
	return b.Message(v), nil
}

func block(b *msgjson.Builder, v jsontree.Value) {
	switch v.Get("type").Text() {
	case "text":
		b.Text(v.Get("text"))
	case "thinking":
		b.Add(history.Part{Kind: history.Reasoning, Text: msgjson.Readable(v.Get("thinking")), Bound: isBound(v)})
	case "redacted_thinking":
		b.Add(history.Part{Kind: history.SealedReasoning, OpaqueBytes: len(v.Get("data").Raw()), Bound: true})
	case "tool_use":
		b.Call(v.Get("id").Text(), v.Get("name").Text(), v.Get("input"))
	case "tool_result":
		b.Result(v.Get("tool_use_id").Text(), v.Get("content"), v.Get("is_error").IsTrue())
	case "image":
		b.Image(imageURL(v.Get("source")))
	case "document":
		document(b, v)
	case "compaction":
		b.Quoted(v.Get("content"))
	default:
		// Tools that the server runs are here: their results are in the same
		// message, so they await nothing.
		b.Unknown(v)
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
