package codex

import (
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A baseline is Codex's note of what it has told the model. At each turn it adds to
// the history whatever differs from that, and a compacted record clears it.
type baseline struct {
	state jsontree.Value // of the last full world_state record
	turn  jsontree.Value // the last turn_context
}

func (b *baseline) note(record jsontree.Value) {
	switch payload := record.Get("payload"); {
	case record.Get("type").Is("turn_context"):
		b.turn = jsonl.Detach(payload)
	case record.Get("type").Is("world_state") && payload.Get("full").IsTrue():
		b.state = jsonl.Detach(payload.Get("state"))
	}
}

// after returns b, with what it lacks taken from an older file's.
func (b baseline) after(older baseline) baseline {
	return baseline{b.state.Or(older.state), b.turn.Or(older.turn)}
}

// ofHead returns the payload of a world_state record which says that the model has
// the tools and the base instructions, and nothing else. Codex then adds the rest of
// its context afresh, and does not repeat those two.
func (b baseline) ofHead() []byte {
	told := map[string][]byte{}
	for _, name := range []string{"model", "top_level_tools"} {
		told[name] = b.state.Get(name).Raw()
	}
	return object(map[string][]byte{"full": []byte("true"), "state": object(told)})
}
