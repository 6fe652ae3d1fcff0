package dsh

import (
	"context"
	"io"

	"github.com/google/uuid"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

var _ agentlog.Withdrawable = (*log)(nil)

// Withdraw turns the four events of the bracket into two attempts that failed, of two
// events each. Every later event then keeps its seq, by which others refer to it.
func (l *log) Withdraw(ctx context.Context, f agentlog.File) (edit agentlog.Edit, err error) {
	id, second := l.surface[l.shown[0]].bracket, uuid.NewString()
	var start jsontree.Value // the data of the bracket's first event
	attempt := func(e jsontree.Value, kind, id string) []byte {
		data := map[string][]byte{"compactionId": jsonl.String(id)}
		if kind == "compaction/end" {
			data["error"] = jsonl.String("undone")
		}
		return jsonl.With(e, map[string][]byte{"type": jsonl.String(kind), "data": jsonl.With(start, data), "surfaceOp": nil, "sourceEventSeqs": nil})
	}
	err = l.framing.lines(f, func(r io.Reader) (err error) {
		edit, err = agentlog.Amend(ctx, r, func(_ int, e jsontree.Value) []byte {
			kind, data := e.Get("type"), e.Get("data")
			switch ours := data.Get("compactionId").Or(messageOf(e).Get("source", "compactionId")).Is(id); {
			case ours && kind.Is("compaction/start"):
				start = jsonl.Detach(data)
			case !start.Exists():
			case ours && kind.Is("compaction/summary"):
				return attempt(e, "compaction/end", id)
			case ours && kind.Is("user/message"):
				return attempt(e, "compaction/start", second)
			case ours && kind.Is("compaction/end"):
				return attempt(e, "compaction/end", second)
			case kind.Is("assistant/message"):
				return unanchored(e)
			}
			return e.Raw()
		})
		return err
	})
	if err != nil {
		return edit, err
	}
	return l.framing.reframe(f, edit)
}

// unanchored returns a reply without its usage, and without the state from which DSH
// would send its thinking signed.
func unanchored(e jsontree.Value) []byte {
	changes := map[string][]byte{"usage": nil}
	if m := e.Get("data", "message"); signed(m) {
		changes["message"] = jsonl.With(m, map[string][]byte{"source": jsonl.With(m.Get("source"), map[string][]byte{"replayState": nil})})
	}
	return jsonl.With(e, map[string][]byte{"data": jsonl.With(e.Get("data"), changes)})
}
