package eino

import (
	"maps"

	"github.com/cloudwego/eino/schema"
)

// Eino's Claude model keeps a block of thinking under these keys of Extra, and
// sends it back when it finds them. Its package exports no way to remove one.
const (
	claudeThinking  = "_eino_claude_thinking"
	claudeSignature = "_eino_claude_thinking_signature"
)

// bound reports whether m has thinking that Claude signed over the messages
// before it. Other vendors' signatures stay valid, and Gemini demands its own back.
func bound(m *schema.Message) bool {
	signature, _ := m.Extra[claudeSignature].(string)
	return signature != ""
}

// unbind returns m as it may follow a checkpoint, or nil if it held only thinking.
func unbind(m *schema.Message) *schema.Message {
	if !bound(m) {
		return m
	}
	if left, _ := message(m).Unbind(nil); len(left.Parts) == 0 {
		return nil
	}
	kept := *m
	kept.ReasoningContent, kept.Extra = "", maps.Clone(m.Extra)
	delete(kept.Extra, claudeThinking)
	delete(kept.Extra, claudeSignature)
	return &kept
}
