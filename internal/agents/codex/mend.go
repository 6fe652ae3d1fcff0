package codex

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// mend pairs calls and outputs as Codex does each time it sends them: it
// answers a call that has no output, and drops an output that has no call. It
// also returns the item of each message, or the zero item for such an answer.
func mend(items []item, content map[item]history.Message) (messages []history.Message, from []item) {
	called, answered := map[string]bool{}, map[string]bool{}
	for _, it := range items {
		for _, part := range content[it].Parts {
			switch part.Kind {
			case history.Call:
				called[part.CallID] = true
			case history.Result:
				answered[part.CallID] = true
			}
		}
	}
	for _, it := range items {
		m := content[it]
		var first history.Part
		if len(m.Parts) > 0 {
			first = m.Parts[0]
		}
		if first.Kind == history.Result && !called[first.CallID] {
			continue
		}
		messages, from = append(messages, m), append(from, it)
		if first.Kind == history.Call && !answered[first.CallID] {
			messages, from = append(messages, aborted(m)), append(from, item{})
		}
	}
	return messages, from
}

func aborted(call history.Message) history.Message {
	kind := "function_call_output"
	if v, _ := jsontree.Parse(call.Raw); v.Get("type").Is("custom_tool_call") {
		kind = "custom_tool_call_output"
	}
	m, _ := wire.Decode(jsonl.With(jsontree.Value{}, map[string][]byte{
		"type": jsonl.String(kind), "call_id": jsonl.String(call.Parts[0].CallID), "output": jsonl.String("aborted"),
	}))
	return m
}
