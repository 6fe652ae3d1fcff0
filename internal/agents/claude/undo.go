package claude

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// formerUsageMember keeps what a reply was billed for, once that is no longer the history's size.
const formerUsageMember = "compactxUsage"

var _ agentlog.Withdrawable = (*log)(nil)

// Withdraw takes out the boundary, its summary and any copies, and hangs the later
// records from the leaf that the boundary followed.
func (l *log) Withdraw(ctx context.Context, f agentlog.File) (agentlog.Edit, error) {
	boundary := l.tree.last
	if boundary == nil || l.tree.byID[boundary.cut.oldLeaf] == nil {
		return agentlog.Edit{}, diag.New(diag.OriginalMissing, "the log does not hold what came before the checkpoint")
	}
	var graft *agentlog.Graft
	return agentlog.Amend(ctx, f.Reader(), func(_ int, r jsontree.Value) []byte {
		id, parent := r.Get("uuid").Text(), r.Get("parentUuid").Text()
		switch original := cmp.Or(l.tree.byID[id], &record{}).original; {
		case id == boundary.id:
			graft = agentlog.NewGraft(id, boundary.cut.oldLeaf)
			return nil
		case graft == nil, id != "" && r.Get("isSidechain").IsTrue() != l.subagent:
			return r.Raw()
		case graft.Extends(parent) && (parent == boundary.id || original != ""):
			graft.Take(id, original)
			return nil
		}
		changes := map[string][]byte{}
		agentlog.Repoint(changes, r, graft.Parent, "parentUuid", "leafUuid", "sourceToolAssistantUUID")
		if m := r.Get("message"); r.Get("type").Is("assistant") && !r.Get("isApiErrorMessage").IsTrue() {
			if message(r, false).OnlyBound() {
				graft.Drop(id, parent)
				return nil
			}
			changes["message"] = anthropic.Format.Unbind(jsonl.With(m, map[string][]byte{"usage": noUsage()}))
			changes[formerUsageMember] = r.Get(formerUsageMember).Or(m.Get("usage")).Raw()
		}
		return agentlog.Changed(r, changes)
	})
}
