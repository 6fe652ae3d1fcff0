package codex

import (
	"bytes"
	"context"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsontree"
)

// withdrawn is a type of record that Codex does not know, and so ignores. It is as
// long as the two that it stands in for, because Codex remembers offsets in a rollout.
const withdrawn = `"withdrawn"`

var _ agentlog.Withdrawable = (*log)(nil)

// Withdraw changes the type of the compacted record, and of each count of tokens
// from ours on. Nothing moves.
func (l *log) Withdraw(ctx context.Context, f agentlog.File) (agentlog.Edit, error) {
	at := slices.IndexFunc(l.sent, func(it item) bool { return it.ours })
	if at < 0 || l.sent[at].file != l.files[len(l.files)-1] {
		return agentlog.Edit{}, diag.New(diag.UndoRefused, "the checkpoint is in the older rollout that this one was forked or reverted from")
	}
	compaction := l.sent[at].line
	return agentlog.Amend(ctx, f.Reader(), func(line int, r jsontree.Value) []byte {
		counts := r.Get("type").Is("event_msg") && r.Get("payload", "type").Is("token_count") && r.Get("payload", "info").Exists()
		if line != compaction && (!counts || line < compaction-1) {
			return r.Raw()
		}
		origin, _ := r.Span()
		start, end := r.Get("type").Span()
		padding := bytes.Repeat([]byte(" "), end-start-len(withdrawn)) // for a name that was written with escapes
		return slices.Concat(r.Raw()[:start-origin], []byte(withdrawn), padding, r.Raw()[end-origin:])
	})
}
