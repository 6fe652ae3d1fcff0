package pi

import (
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

var _ agentlog.Withdrawable = (*log)(nil)

// Withdraw takes out the compaction entry and any copies, and hangs the later
// entries from the compaction's parent.
func (l *log) Withdraw(ctx context.Context, f agentlog.File) (agentlog.Edit, error) {
	last, _ := l.cut()
	if last <= 0 {
		return agentlog.Edit{}, diag.New(diag.OriginalMissing, "the log does not hold what came before the checkpoint")
	}
	compaction := l.path[last]
	graft := agentlog.NewGraft(compaction.id, compaction.parent)
	written := map[string]bool{} // a copy may name an entry that pi has since given another ID
	later := map[string]bool{compaction.id: true}
	return agentlog.Amend(ctx, f.Reader(), func(line int, e jsontree.Value) []byte {
		id, parent, original := e.Get("id").Text(), e.Get("parentId").Text(), e.Get(originalMember).Text()
		switch {
		case line == compaction.line:
			return nil
		case line < compaction.line, l.version >= treeVersion && !later[parent]:
			written[id] = true
			return e.Raw()
		}
		later[id] = true
		if original != "" {
			if !written[original] {
				original = ""
			}
			graft.Take(id, original)
			return nil
		}
		changes := map[string][]byte{}
		if m := e.Get("message"); m.Get("role").Is("assistant") && sent(e) {
			var empty bool
			if changes, empty = unbind(e, jsontree.Value{}); empty {
				graft.Drop(id, parent)
				return nil
			}
			changes["message"] = withCost(changes["message"], m.Get("usage", "cost"))
		}
		agentlog.Repoint(changes, e, graft.Parent, "parentId", "fromId")
		agentlog.Repoint(changes, e, graft.Original, "targetId", "firstKeptEntryId")
		return agentlog.Changed(e, changes)
	})
}

// withCost puts back in a reply what it cost. Unlike a copy, it was paid for.
func withCost(reply []byte, cost jsontree.Value) []byte {
	m, err := jsontree.Parse(reply)
	if err != nil || !cost.Exists() {
		return reply
	}
	return jsonl.With(m, map[string][]byte{"usage": jsonl.With(m.Get("usage"), map[string][]byte{"cost": cost.Raw()})})
}
