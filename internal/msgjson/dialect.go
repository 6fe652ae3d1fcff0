package msgjson

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/internal/jsontree"
)

// A dialect is a vendor's way of writing messages. They all have a role and a
// content, so one can pass for another until its first tool call, which is then lost.
type dialect struct {
	format string // the name of the format that reads it, if there is one
	title  string
	// marks reports whether a message has something that only this dialect has.
	marks func(message jsontree.Value) bool
}

var dialects = []dialect{
	{"openai", "OpenAI Chat", marksChat},
	{"anthropic", "Anthropic Messages", marksAnthropic},
	{"responses", "OpenAI Responses", marksResponses},
	{"aisdk", "the AI SDK's ModelMessage", marksModelMessage},
	{"", "Bedrock Converse", marksConverse},
	{"", "Gemini, or the AI SDK's UIMessage", marksParts},
}

// Claims reports whether a message has something that only f has.
func Claims(f Format, message jsontree.Value) bool {
	return slices.ContainsFunc(dialects, func(d dialect) bool { return d.format == f.Name() && d.marks(message) })
}

// checkDialect refuses a message that is in another dialect than f's.
func checkDialect(f Format, message jsontree.Value) error {
	for _, d := range dialects {
		switch {
		case d.format == f.Name() || !d.marks(message):
		case d.format == "":
			return misread("a message is in the shape of %s", d.title)
		case !Claims(f, message):
			return misread("a message is in the shape of %s, and the format is %s", d.title, f.Name())
		}
	}
	return nil
}

func marksChat(v jsontree.Value) bool {
	role := v.Get("role")
	return role.Is("function") || role.Is("tool") && !marksModelMessage(v) ||
		hasMember(v, "tool_calls", "function_call", "reasoning_content") ||
		hasBlock(v, func(kind string, block jsontree.Value) bool {
			return kind == "image_url" || kind == "file" && block.Get("file").Exists()
		})
}

func marksAnthropic(v jsontree.Value) bool {
	return v.Get("output_config").Exists() || hasBlock(v, func(kind string, block jsontree.Value) bool {
		switch kind {
		case "redacted_thinking", "search_result", "compaction", "tool_addition", "tool_removal":
			return true
		case "thinking": // Mistral's has a list
			return block.Get("thinking").IsString()
		case "image", "document":
			return block.Get("source").Exists()
		}
		return strings.HasSuffix(kind, "tool_use") || strings.HasSuffix(kind, "tool_result")
	})
}

func marksResponses(v jsontree.Value) bool {
	switch kind := v.Get("type").Text(); {
	case kind == "additional_tools", kind == "configuration_update", kind == "web_search_call", kind == "item_reference":
		return true
	case !v.Get("role").Exists():
		return hasMember(v, "call_id", "encrypted_content") || kind == "reasoning" && v.Get("summary").IsArray()
	case kind == "message" && v.Get("content").IsString(): // Anthropic's replies have that type too, but hold blocks
		return true
	}
	return hasBlock(v, func(kind string, _ jsontree.Value) bool {
		return kind == "input_text" || kind == "output_text" || kind == "input_image" || kind == "input_file"
	})
}

func marksModelMessage(v jsontree.Value) bool {
	return v.Get("providerOptions").Exists() || hasBlock(v, func(kind string, block jsontree.Value) bool {
		switch kind {
		case "tool-call", "tool-result", "tool-approval-request", "tool-approval-response", "reasoning-file":
			return true
		case "reasoning":
			return block.Get("text").IsString()
		case "image", "file":
			return hasMember(block, "image", "mediaType")
		}
		return block.Get("providerOptions").Exists()
	})
}

func marksConverse(v jsontree.Value) bool {
	return !v.Get("role").Is("tool") && hasBlock(v, func(kind string, block jsontree.Value) bool {
		return kind == "" && hasMember(block, "text", "toolUse", "toolResult", "reasoningContent")
	})
}

func marksParts(v jsontree.Value) bool { return v.Get("parts").IsArray() && !v.Get("content").Exists() }

func hasMember(v jsontree.Value, names ...string) bool {
	for name, member := range v.Members() {
		if member.Exists() && slices.ContainsFunc(names, name.Is) {
			return true
		}
	}
	return false
}

func hasBlock(message jsontree.Value, is func(kind string, block jsontree.Value) bool) bool {
	for block := range message.Get("content").Items() {
		if is(block.Get("type").Text(), block) {
			return true
		}
	}
	return false
}
