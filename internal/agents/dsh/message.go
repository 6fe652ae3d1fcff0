package dsh

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// roles holds the types of event that carry a message.
var roles = map[string]history.Role{
	"system/message":    history.System,
	"developer/message": history.System,
	"user/message":      history.User,
	"assistant/message": history.Assistant,
	"tool/result":       history.Tool,
}

// DSH's own estimate of tokens, which a bracket must state as DSH would.
const (
	charsPerToken = 4
	overhead      = 4 // of a message, and of a block
)

// A content is what an event on the surface holds.
type content struct {
	history.Message
	id      string // of the message
	bracket string // the ID of the compaction that wrote it, if one did
	price   int    // in DSH's tokens
	signed  bool   // it has thinking that is bound to the messages before it
}

func messageOf(e jsontree.Value) jsontree.Value {
	data := e.Get("data")
	return data.Get("message").Or(data)
}

func readContent(e jsontree.Value) *content {
	m, kind := messageOf(e), e.Get("type").Text()
	c := &content{id: m.Get("id").Text(), bracket: m.Get("source", "compactionId").Text(), price: overhead, signed: signed(m)}
	textKind := history.Context
	if kind == "assistant/message" || m.Get("source", "kind").Is("user") {
		textKind = history.Text
	} else if m.Get("source", "compactionId").Exists() {
		textKind = history.Summary
	}
	b := msgjson.Builder{Role: roles[kind], Block: func(b *msgjson.Builder, v jsontree.Value) { c.block(b, v, textKind) }}
	if id := m.Get("toolCallId"); id.Exists() {
		b.Result(id.Text(), m.Get("content"), m.Get("isError").IsTrue())
	} else {
		b.Content(m.Get("content"))
	}
	c.Role, c.Parts = b.Role, b.Message(jsontree.Value{}).Parts
	switch {
	case kind == "system/message":
		c.price = promptPrice(c.Parts)
	case kind != "user/message" && len(c.Parts) == 0 && !m.Get("content").First().Exists():
		c.price = 0
	case len(c.Parts) == 1 && !e.Get("surfaceOp").Is("append"):
		// DSH draws the ID of its own compactions, and no model sees it.
		if id, ok := history.CheckpointID(c.Parts[0].Text); ok && m.Get("source", "compactionId").Is(id.String()) {
			c.Parts[0].Kind = history.Checkpoint
		}
	case len(c.Parts) == 3 && textKind == history.Summary:
		// DSH puts a summary between two blocks of its own, and logs one that a plugin
		// supplied as it does its model's.
		if _, ok := history.CheckpointID(c.Parts[1].Text); ok {
			c.Parts[0].Kind, c.Parts[1].Kind, c.Parts[2].Kind = history.Context, history.Checkpoint, history.Context
		}
	}
	return c
}

func (c *content) block(b *msgjson.Builder, v jsontree.Value, kind history.Kind) {
	c.price += overhead
	switch t := v.Get("type"); {
	case t.Is("text"), t.Is("reasoning"):
		if t.Is("reasoning") && b.Role == history.Assistant {
			kind = history.Reasoning
		}
		if text := v.Get("text").Text(); text != "" {
			b.Add(history.Part{Kind: kind, Text: text})
			c.price += price(text)
		}
	case t.Is("tool-call"):
		call := history.Part{Kind: history.Call, CallID: v.Get("id").Text(), Name: v.Get("name").Text(), Text: msgjson.Readable(v.Get("arguments"))}
		b.Add(call)
		c.price += price(call.Name) + price(call.Text)
	case t.Is("tool-result"):
		b.Result(v.Get("toolCallId").Text(), v.Get("content"), v.Get("isError").IsTrue())
	case t.Is("image"):
		b.Image("")
		c.price += price(msgjson.Readable(v))
	default: // a file too, of which the model is told only the reference
		b.Unknown(v)
		c.price += price(msgjson.Readable(v))
	}
}

// signed reports whether m came from Claude with a signature on its thinking.
func signed(m jsontree.Value) bool {
	state := m.Get("source", "replayState")
	if api := state.Get("response").Or(state).Get("api"); !api.Is("anthropic-messages") && !api.Is("bedrock-converse-stream") {
		return false
	}
	for block := range state.Get("blocks").Items() {
		if block.Get("thinkingSignature").Text() != "" {
			return true
		}
	}
	return false
}

func price(text string) int {
	units := utf8.RuneCountInString(text) // JavaScript counts UTF-16 units
	if units < len(text) {
		for _, r := range text {
			units += utf16.RuneLen(r) - 1
		}
	}
	return (units + charsPerToken - 1) / charsPerToken
}

// promptPrice prices a system message, which DSH sends as one string.
func promptPrice(parts []history.Part) int {
	if len(parts) == 0 {
		return 0
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = strings.TrimSpace(part.Text)
	}
	return overhead + price(strings.Join(texts, "\n\n"))
}

// rowLength returns how many events a row stands for: formats 0 and 1 pack
// runs of streamed deltas into one.
func rowLength(row jsonl.Line) (events int) {
	for range row.Get("data", "texts").Or(row.Get("data", "args")).Items() {
		events++
	}
	return events
}
