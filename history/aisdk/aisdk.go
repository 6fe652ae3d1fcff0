// Package aisdk reads and writes the ModelMessage of Vercel's AI SDK, in its
// versions 5 to 7, and the CoreMessage that came before it.
//
// The SDK turns these into the messages of whichever provider it calls. What only
// one provider understands, such as a signature, is in providerOptions.
package aisdk

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Format is the format named "aisdk".
var Format history.Format = format{}

type format struct{}

func (format) Name() string { return "aisdk" }

func (format) Itemized() bool { return false }

func (f format) Decode(raw []byte) (history.Message, error) { return msgjson.Decode(f, raw) }

func (format) EncodeText(role history.Role, text string) []byte {
	return msgjson.Plain(role, jsontree.AppendString(nil, text))
}

func (format) Unbind(raw []byte) []byte { return msgjson.WithoutBlocks(raw, isBound) }

// isBound reports whether a part is Claude's signed or redacted thinking.
func isBound(part jsontree.Value) bool {
	return part.Get("type").Is("reasoning") && (option(part, "signature").Text() != "" || option(part, "redactedData").Exists())
}

// option returns one of the providerOptions of v. They are filed under a provider's
// name, which an application can choose.
func option(v jsontree.Value, name string) jsontree.Value {
	for _, options := range v.Get("providerOptions").Members() {
		if value := options.Get(name); value.Exists() {
			return value
		}
	}
	return jsontree.Value{}
}

var vocabulary = msgjson.Vocabulary{
	Messages: msgjson.Shapes{"system": {"content"}, "user": {"content"}, "assistant": {"content"}, "tool": {"content"}},
	Blocks: msgjson.Shapes{
		"text":           {"text"},
		"reasoning":      {"text", "signature"},
		"image":          {"image", "mediaType", "mimeType"},
		"file":           {"data", "mediaType", "mimeType", "filename"},
		"reasoning-file": nil,
		"custom":         nil,
		"tool-call":      {"toolCallId", "toolName", "input", "args"},
		"tool-result":    {"toolCallId", "toolName", "output", "result"},

		"tool-approval-request":  nil,
		"tool-approval-response": nil,
	},
}

func (format) Vocabulary() msgjson.Vocabulary { return vocabulary }

func (format) Read(v jsontree.Value) (history.Message, error) {
	b := msgjson.Builder{Role: history.Tool, Block: block}
	content := v.Get("content")
	if !v.Get("role").Is("tool") {
		var err error
		if b.Role, err = msgjson.Speaker(v); err != nil {
			return history.Message{}, err
		}
	} else if !content.IsArray() {
		return history.Message{}, diag.New(diag.InputMalformed, "a tool message's content must be an array")
	}
	b.Content(content)
	m := b.Message(v)
	for i, part := range m.Parts {
		if part.Kind == history.Text && v.Get("summary").IsTrue() {
			m.Parts[i].Kind = history.Summary
		}
	}
	return m, nil
}

func block(b *msgjson.Builder, v jsontree.Value) {
	id := v.Get("toolCallId").Text()
	switch kind := v.Get("type").Text(); {
	case kind == "text" && option(v, "type").Is("compaction"):
		b.ServerSummary(v.Get("text"))
	case kind == "text":
		b.Text(v.Get("text"))
		if citations := option(v, "citations"); citations.First().Exists() {
			b.Aside(citations)
		}
	case kind == "reasoning":
		b.Add(reasoning(v))
	case kind == "custom" && v.Get("kind").Is("openai.compaction"):
		b.Add(history.Part{Kind: history.SealedSummary, OpaqueBytes: len(option(v, "encryptedContent").Raw())})
	case kind == "tool-call" && v.Get("providerExecuted").IsTrue():
		b.ServerCall(id, v)
	case kind == "tool-call":
		b.Call(id, v.Get("toolName").Text(), v.Get("input").Or(v.Get("args")))
		b.Pending(option(v, "async").IsTrue())
	case kind == "tool-result" && b.Role == history.Assistant:
		b.ServerResult(id, v)
	case kind == "tool-result":
		result(b, id, v)
	case slices.Contains([]string{"image", "file", "media", "reasoning-file"}, kind), strings.HasPrefix(kind, "image-"), strings.HasPrefix(kind, "file-"):
		media(b, kind, v)
	default:
		b.Unknown(v)
	}
}

func reasoning(v jsontree.Value) history.Part {
	part := history.Part{Kind: history.Reasoning, Text: msgjson.Readable(v.Get("text")), Bound: isBound(v)}
	if sealed := option(v, "redactedData").Or(option(v, "reasoningEncryptedContent")); sealed.Exists() {
		part.Kind, part.OpaqueBytes = history.SealedReasoning, len(sealed.Raw())
	}
	return part
}

func result(b *msgjson.Builder, id string, v jsontree.Value) {
	output := v.Get("output")
	switch kind := output.Get("type").Text(); kind {
	case "content":
		b.Result(id, output.Get("value"), false)
	case "text", "json", "error-text", "error-json":
		b.Add(history.Part{Kind: history.Result, CallID: id, Text: msgjson.Readable(output.Get("value")), Failed: strings.HasPrefix(kind, "error-")})
	default: // a denial, or a CoreMessage's
		text := msgjson.Readable(output.Or(v.Get("result")))
		b.Add(history.Part{Kind: history.Result, CallID: id, Text: text, Failed: kind == "execution-denied" || v.Get("isError").IsTrue()})
	}
}

// media reads a file or an image, in any of the ways that the SDK has had of writing one.
func media(b *msgjson.Builder, kind string, v jsontree.Value) {
	mediaType := v.Get("mediaType").Or(v.Get("mimeType")).Text()
	data := v.Get("image").Or(v.Get("data")).Or(v.Get("url"))
	b.Quoted(v.Get("filename"))
	if data.Get("type").Is("text") {
		b.Quoted(data.Get("text"))
		return
	}
	if !strings.HasPrefix(kind, "image") && !strings.HasPrefix(mediaType, "image") {
		b.Attachment(v)
		return
	}
	switch source := data.Get("data").Or(data.Get("url")).Or(data).Text(); {
	case strings.Contains(source, ":"):
		b.Image(source)
	case source != "" && strings.HasPrefix(mediaType, "image/") && mediaType != "image/*":
		b.Image("data:" + mediaType + ";base64," + source)
	default:
		b.Image("")
	}
}

// stateOptions are those by which a system message changes the tools or a setting.
var stateOptions = []string{"toolChanges", "effort", "additionalTools", "reasoningEffortUpdate", "textFormatUpdate"}

// Restate implements [history.Stateful]. It keeps the system messages that have
// such options. OpenAI refuses two updates side by side, and Anthropic a system
// message before the person's.
func (f format) Restate(replaced, kept []history.Message) (state []history.Message) {
	afterUpdate := false
	for _, m := range replaced {
		v := msgjson.Mentioning(m, stateOptions...)
		if m.Role != history.System || !slices.ContainsFunc(stateOptions, func(name string) bool { return option(v, name).Exists() }) {
			continue
		}
		if afterUpdate && isUpdate(m) {
			state = append(state, msgjson.Spacer(f))
		}
		m.Number = 0
		state, afterUpdate = append(state, m), isUpdate(m)
	}
	if state != nil && (msgjson.BeforeUser(replaced, kept) || afterUpdate && len(kept) > 0 && isUpdate(kept[0])) {
		state = append(state, msgjson.Spacer(f))
	}
	return state
}

func isUpdate(m history.Message) bool {
	v := msgjson.Mentioning(m, stateOptions...)
	return option(v, "reasoningEffortUpdate").Or(option(v, "textFormatUpdate")).Exists()
}
