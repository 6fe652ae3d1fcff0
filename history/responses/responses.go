// Package responses reads and writes the input items of OpenAI's Responses API.
//
// A request's instructions are not an item there. In a history's Head they are
// {"instructions":TEXT}, which Decode reads as a system message.
package responses

import (
	"cmp"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Format is the format named "responses".
var Format history.Format = format{}

type format struct{}

func (format) Name() string { return "responses" }

func (format) Itemized() bool { return true }

func (f format) Decode(raw []byte) (history.Message, error) { return msgjson.Decode(f, raw) }

// EncodeText writes an item in full, as Codex reads no shorter form.
func (format) EncodeText(role history.Role, text string) []byte {
	kind := "input_text"
	if role == history.Assistant {
		kind = "output_text"
	}
	raw := jsontree.AppendString([]byte(`{"type":"message","role":`), string(role))
	raw = append(raw, `,"content":[{"type":"`+kind+`","text":`...)
	return append(jsontree.AppendString(raw, text), `}]}`...)
}

func (format) Unbind(raw []byte) []byte { return raw }

var vocabulary = msgjson.Vocabulary{
	Messages: msgjson.Shapes{
		"message": {"content"}, "system": {"content"}, "developer": {"content"}, "user": {"content"}, "assistant": {"content"},
		"reasoning":               {"summary", "encrypted_content", "content"},
		"function_call":           {"call_id", "name", "namespace", "arguments"},
		"custom_tool_call":        {"call_id", "name", "namespace", "input"},
		"function_call_output":    {"call_id", "name", "namespace", "output"},
		"custom_tool_call_output": {"call_id", "name", "namespace", "output"},
		"*_call":                  nil,
		"*_output":                nil,
		"program":                 nil,
		"mcp_approval_request":    nil,
	},
	Blocks: msgjson.Shapes{
		"input_text": {"text"}, "output_text": {"text"}, "text": {"text"}, "refusal": {"refusal"},
		"input_image": nil, "input_file": nil, "input_audio": nil,
	},
}

func (format) Vocabulary() msgjson.Vocabulary { return vocabulary }

func (format) Read(v jsontree.Value) (history.Message, error) {
	b := msgjson.Builder{Role: history.Assistant, Block: block}
	switch kind := v.Get("type").Text(); {
	case kind == "" && v.Get("instructions").Exists():
		b.Role = history.System
		b.Content(v.Get("instructions"))
	case kind == "" && v.Get("id").Exists() && !v.Get("role").Exists(), kind == "item_reference":
		b.Attachment(v) // only the provider has the item
	case kind == "", kind == "message":
		var err error
		if b.Role, err = msgjson.Speaker(v); err != nil {
			return history.Message{}, err
		}
		b.Content(v.Get("content"))
	default:
		item(&b, kind, v)
	}
	return b.Message(v), nil
}

// serverSearch pairs the server's search for tools with its output, as neither has a call_id.
const serverSearch = "tool_search"

// item reads what is not a message. Whatever the tool, a call that the client
// must answer has a call_id. One that the server ran mostly has none, and holds its result.
func item(b *msgjson.Builder, kind string, v jsontree.Value) {
	id := v.Get("call_id")
	tool, isCall := strings.CutSuffix(kind, "_call")
	switch {
	case kind == "reasoning":
		b.Add(reasoning(v))
	case kind == "compaction", kind == "compaction_summary":
		b.Add(history.Part{Kind: history.SealedSummary, OpaqueBytes: len(v.Get("encrypted_content").Raw())})
	case kind == "agent_message":
		b.Role = history.User
		agentMessage(b, v)
	case kind == "program", kind == "tool_search_call" && !id.Exists():
		b.ServerCall(cmp.Or(id.Text(), serverSearch), v)
	case kind == "program_output", kind == "tool_search_output" && !id.Exists():
		b.ServerResult(cmp.Or(id.Text(), serverSearch), v)
	case isCall && id.Exists():
		if name := v.Get("name"); name.IsString() {
			tool = name.Text()
		}
		b.Call(id.Text(), tool, v.Get("arguments").Or(v.Get("input")).Or(v.Get("action")).Or(v.Get("operation")).Or(v))
		b.Pending(v.Get("async").IsTrue())
	case kind == "mcp_approval_request":
		b.Call(v.Get("id").Text(), v.Get("name").Text(), v.Get("arguments"))
	case kind == "mcp_approval_response":
		b.Role = history.Tool
		b.Result(v.Get("approval_request_id").Text(), v, false)
	case strings.HasSuffix(kind, "_output") && id.Exists(), kind == "local_shell_call_output":
		b.Role = history.Tool
		b.Result(id.Or(v.Get("id")).Text(), v.Get("output").Or(v), v.Get("status").Is("failed"))
	default:
		if role := v.Get("role"); role.Is("system") || role.Is("developer") {
			b.Role = history.System
		}
		b.Unknown(v)
	}
}

// agentMessage reads what another of Codex's agents sent to this one. Only a
// message that sets a task carries that agent's authority.
func agentMessage(b *msgjson.Builder, v jsontree.Value) {
	for block := range v.Get("content").Items() {
		text, sealed := block.Get("text"), block.Get("encrypted_content")
		switch {
		case sealed.Exists():
			b.Add(history.Part{Kind: history.SealedReasoning, OpaqueBytes: len(sealed.Raw())})
		case !text.IsString():
			b.Unknown(block)
		case strings.HasPrefix(text.Text(), "Message Type: NEW_TASK"):
			b.Add(history.Part{Kind: history.Delegated, Text: text.Text()})
		default:
			b.Add(history.Part{Kind: history.Context, Text: text.Text()})
		}
	}
}

func reasoning(v jsontree.Value) history.Part {
	var texts []string
	known := true
	for _, list := range [...]jsontree.Value{v.Get("summary"), v.Get("content")} {
		if list.Exists() && !list.IsArray() {
			known, texts = false, append(texts, msgjson.Readable(list))
		}
		for entry := range list.Items() {
			kind, text := entry.Get("type"), entry.Get("text")
			known = known && text.IsString() && (kind.Is("summary_text") || kind.Is("reasoning_text") || kind.Is("text"))
			texts = append(texts, msgjson.Readable(text.Or(entry)))
		}
	}
	part := history.Part{Kind: history.Reasoning, Text: strings.Join(texts, "\n\n")}
	if sealed := v.Get("encrypted_content"); sealed.Exists() && !sealed.Is("") {
		// Clients commonly drop the status of an item that they send back.
		status := v.Get("status")
		part.Kind, part.OpaqueBytes = history.SealedReasoning, len(sealed.Raw())
		part.Unfinished = !known || !sealed.IsString() || status.Exists() && !status.Is("completed")
	}
	return part
}

func block(b *msgjson.Builder, v jsontree.Value) {
	switch v.Get("type").Text() {
	case "input_text", "output_text", "text":
		b.Text(v.Get("text"))
	case "refusal":
		b.Text(v.Get("refusal"))
	case "input_image", "computer_screenshot":
		b.Image(v.Get("image_url").Text())
	case "input_file", "input_audio":
		b.Attachment(v)
	default:
		b.Unknown(v)
	}
}
