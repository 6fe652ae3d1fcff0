package anthropic

import (
	"bytes"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Restate implements [history.Stateful]. It writes every change of tools, in order,
// and the latest change of effort as one system message.
func (f format) Restate(replaced, kept []history.Message) []history.Message {
	var (
		changes [][]byte
		config  jsontree.Value
	)
	for _, m := range replaced {
		v := msgjson.Mentioning(m, "tool_addition", "tool_removal", "output_config")
		if v.Get("output_config", "effort").Exists() {
			config = v.Get("output_config")
		}
		for block := range v.Get("content").Items() {
			switch kind := block.Get("type"); {
			case kind.Is("tool_addition"), kind.Is("tool_removal"):
				changes = append(changes, toolChange(block))
			case kind.Is("compaction") && block.Get("tool_changes").IsArray():
				changes = nil // it has the sum of all before it
				for change := range block.Get("tool_changes").Items() {
					changes = append(changes, toolChange(change))
				}
			}
		}
	}
	if changes == nil && !config.Exists() {
		return nil
	}
	raw := msgjson.Plain(history.System, slices.Concat([]byte("["), bytes.Join(changes, []byte(",")), []byte("]")))
	if config.Exists() {
		raw = append(config.AppendCompact(append(raw[:len(raw)-1], `,"output_config":`...)), '}')
	}
	state, _ := f.Decode(raw) // it is made of what was decoded
	if changes != nil && msgjson.BeforeUser(replaced, kept) {
		// The API takes a system message that has content only before a reply.
		return []history.Message{state, msgjson.Spacer(f)}
	}
	return []history.Message{state}
}

// toolChange writes a block on one line, and without any breakpoint of the cache,
// which marked a prefix that is gone.
func toolChange(block jsontree.Value) []byte {
	raw := block.Get("type").AppendCompact([]byte(`{"type":`))
	if tool := block.Get("tool"); tool.Exists() {
		raw = tool.AppendCompact(append(raw, `,"tool":`...))
	}
	return append(raw, '}')
}
