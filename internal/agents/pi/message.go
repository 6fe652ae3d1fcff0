package pi

import (
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// message reads an entry that is sent, with the content that an edit gave it, if any.
func message(e, edited jsontree.Value) history.Message {
	m := e.Get("message").Or(e)
	content := edited.Or(m.Get("content"))
	b := msgjson.Builder{Role: history.User, Block: func(b *msgjson.Builder, v jsontree.Value) { block(b, m, v) }}
	switch role := m.Get("role"); {
	case role.Is("user"):
		b.Content(content)
	case role.Is("assistant"):
		b.Role = history.Assistant
		b.Content(content)
	case role.Is("toolResult"):
		b.Role = history.Tool
		b.Result(m.Get("toolCallId").Text(), content, m.Get("isError").IsTrue())
	case role.Is("bashExecution"):
		b.Add(history.Part{Kind: history.Context, Text: execution(m)})
	default:
		b.Quoted(content.Or(m.Get("summary")))
	}
	parts := b.Message(jsontree.Value{}).Parts
	for i := range parts {
		if id, ok := history.CheckpointID(parts[i].Text); ok && e.Get("type").Is("compaction") && ours(e, id) {
			parts[i].Kind = history.Checkpoint
		} else if m.Get("summary").Exists() {
			parts[i].Kind = history.Summary
		} else if parts[i].Kind == history.Checkpoint { // a paste of one
			parts[i].Kind = history.Context
		}
	}
	return history.Message{Role: b.Role, Parts: parts}
}

// ours reports whether a compaction entry holds the checkpoint that it seems to.
// pi marks one that an extension supplied, and never one that its model wrote.
func ours(e jsontree.Value, id uuid.UUID) bool {
	return e.Get("fromHook").IsTrue() || e.Get("details", "compactx").Is(id.String())
}

func block(b *msgjson.Builder, m, v jsontree.Value) {
	switch v.Get("type").Text() {
	case "text":
		b.Text(v.Get("text"))
	case "thinking":
		part := history.Part{Kind: history.Reasoning, Text: v.Get("thinking").Text(), Bound: bound(m, v)}
		if signature := v.Get("thinkingSignature").Text(); v.Get("redacted").IsTrue() || strings.Contains(signature, `"encrypted_content"`) {
			part.Kind, part.OpaqueBytes = history.SealedReasoning, len(signature)
		}
		b.Add(part)
	case "toolCall":
		b.Call(v.Get("id").Text(), v.Get("name").Text(), v.Get("arguments"))
	case "image":
		b.Image("data:" + v.Get("mimeType").Text() + ";base64," + v.Get("data").Text())
	default:
		b.Unknown(v)
	}
}

// bound reports whether a block of m is thinking that Claude has signed. With
// other APIs, pi uses the signature for other things.
func bound(m, block jsontree.Value) bool {
	api := m.Get("api")
	return block.Get("type").Is("thinking") && block.Get("thinkingSignature").Text() != "" &&
		(api.Is("anthropic-messages") || api.Is("bedrock-converse-stream"))
}

// execution words a shell command that the person ran, as pi sends it.
func execution(m jsontree.Value) string {
	output := "(no output)"
	if text := m.Get("output").Text(); text != "" {
		output = "```\n" + text + "\n```"
	}
	text := "Ran `" + m.Get("command").Text() + "`\n" + output
	if m.Get("cancelled").IsTrue() {
		text += "\n\n(command cancelled)"
	} else if code := jsonl.Int(m.Get("exitCode")); code != 0 {
		text += fmt.Sprint("\n\nCommand exited with code ", code)
	}
	if path := m.Get("fullOutputPath").Text(); path != "" && m.Get("truncated").IsTrue() {
		text += "\n\n[Output truncated. Full output: " + path + "]"
	}
	return text
}
