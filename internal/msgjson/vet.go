package msgjson

import (
	"bytes"
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Vocabulary says how much of a message a format's Read takes in.
type Vocabulary struct {
	Messages Shapes // by type, or else by role
	Blocks   Shapes // of a message's content, by type
}

// Shapes gives, for each kind of object, the members that are read. With none
// listed, nothing of the object is missed. A kind that starts with "*" stands for
// all that end as it does.
type Shapes map[string][]string

func (s Shapes) lookup(kind string) (read []string, known bool) {
	if read, known = s[kind]; known {
		return read, true
	}
	for pattern, read := range s {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok && strings.HasSuffix(kind, suffix) {
			return read, true
		}
	}
	return nil, false
}

// bookkeeping are the members that tell a model nothing, wherever they stand.
var bookkeeping = []string{
	"type", "role", "id", "status", "phase", "model", "usage", "caller", "logprobs",
	"stop_reason", "stop_sequence", "finish_reason", "timestamp", "created_at", "createdAt",
	"cache_control", "prompt_cache_breakpoint", "providerOptions", "internal_chat_message_metadata_passthrough",
}

// ReadAll is f.Read for a message that may have come from anywhere. It refuses
// one that f would misread, and adds to the parts whatever text f passes over.
func ReadAll(f Format, v jsontree.Value) (history.Message, error) {
	if err := checkDialect(f, v); err != nil {
		return history.Message{}, err
	}
	m, err := f.Read(v)
	if err != nil {
		return m, err
	}
	vocabulary, rest := f.Vocabulary(), Builder{}
	read, known := vocabulary.Messages.lookup(v.Get("type").Or(v.Get("role")).Text())
	if !known && resemblesCall(v) {
		return history.Message{}, misread("an item looks like a tool's call or result, but its type is not one of %s", f.Name())
	}
	rest.others(v, read)
	if slices.Contains(read, "content") {
		for block := range v.Get("content").Items() {
			read, known := vocabulary.Blocks.lookup(block.Get("type").Text())
			if !known && block.IsObject() && m.Role != history.Tool && needsKnowing(block, m.Role) {
				return history.Message{}, misread("a block of content has no type that %s has", f.Name())
			}
			rest.others(block, read)
		}
	}
	for _, part := range rest.parts {
		part.Bound = m.OnlyBound() // it must not keep alive a message that has nothing else
		m.Parts = append(m.Parts, part)
	}
	return m, nil
}

// needsKnowing reports whether it is not enough to show a summariser a block as
// JSON: it may have to be paired, or pinned as the person's words.
func needsKnowing(block jsontree.Value, role history.Role) bool {
	return !block.Get("type").IsString() || resemblesCall(block) || role == history.User && block.Get("text").Exists()
}

func resemblesCall(v jsontree.Value) bool {
	return hasMember(v, "call_id", "callId", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId") ||
		hasMember(v, "name", "toolName", "function") && hasMember(v, "id") && hasMember(v, "arguments", "args", "input", "function")
}

func misread(detail string, args ...any) error {
	return diag.New(diag.FormatUnknown, detail, args...).WithHint(
		"Convert every message to one of OpenAI Chat, OpenAI Responses, Anthropic Messages and the AI SDK's ModelMessage, and read them as that.")
}

// others adds, as context, the members of an object that hold text and were not read.
func (b *Builder) others(object jsontree.Value, read []string) {
	if read == nil {
		return
	}
	s := scrubber{unsigned: true}
	for name, member := range object.Members() {
		if !slices.ContainsFunc(read, name.Is) && !slices.ContainsFunc(bookkeeping, name.Is) && holdsText(member) {
			s.member(name, member)
		}
	}
	if s.text != nil {
		s.text = slices.Concat([]byte("{"), bytes.TrimSuffix(s.text, []byte(",")), []byte("}"))
		b.scrubbed(s)
	}
}

func holdsText(v jsontree.Value) bool {
	for _, member := range v.Members() {
		if holdsText(member) {
			return true
		}
	}
	for item := range v.Items() {
		if holdsText(item) {
			return true
		}
	}
	return v.IsString() && !v.Is("") && !isBinary(v.Raw())
}
