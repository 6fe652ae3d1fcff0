package responses

import (
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// Detach takes the id off a message or a call of the client's own tool. The API
// refuses an item that has its id and lacks the reasoning that it came with.
// Other items cannot be sent without their id, so they keep it.
func (format) Detach(raw []byte) []byte {
	v, err := jsontree.Parse(raw)
	kind := v.Get("type")
	if err != nil || !v.Get("id").Exists() || !v.Get("role").Exists() && !kind.Is("function_call") && !kind.Is("custom_tool_call") {
		return raw
	}
	return jsonl.With(v, map[string][]byte{"id": nil})
}
