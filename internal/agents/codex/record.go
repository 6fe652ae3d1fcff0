package codex

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// transactionMember shows that a compacted record is ours: no model can write there.
const transactionMember = "compactx"

type record struct {
	Timestamp string         `json:"timestamp"`
	Ordinal   int            `json:"ordinal,omitzero"` // without it, Codex will not resume a log that has them
	Type      string         `json:"type"`
	Payload   jsontext.Value `json:"payload"`
}

// Record writes a count of tokens and then a compacted record, which holds
// copies of the items to keep. By the old count, Codex would compact again at
// once, and keep only the prompts.
func (l *log) Record(ctx context.Context, f agentlog.File, r history.Replacement, now time.Time) (agentlog.Edit, error) {
	tail, copies := slices.Concat(l.restated(r.Count), l.shown[r.Count:]), map[item][]byte{}
	err := load(ctx, f, l.files, slices.Concat(l.head, tail), func(_ item, v jsontree.Value) []byte {
		return jsonl.Detach(v).Raw()
	}, func(it item, raw []byte) { copies[it] = raw })
	if err != nil {
		return agentlog.Edit{}, err
	}
	copied := func(items []item) (all [][]byte) {
		for _, it := range items {
			if raw, ok := copies[it]; ok {
				all = append(all, raw)
			}
		}
		return all
	}
	// If the history lacked its head, Codex would add that after everything else.
	items := slices.Concat(copied(l.head), [][]byte{summaryItem(r.Checkpoint).Raw()}, copied(tail))

	own := l.files[len(l.files)-1]
	var records []record
	add := func(kind string, payload []byte) {
		next := record{Timestamp: jsonl.Timestamp(now), Type: kind, Payload: payload}
		if own.ordered {
			next.Ordinal = own.next + len(records)
		}
		records = append(records, next)
	}
	if l.usage.Exists() {
		last := fmt.Appendf(nil, `{"input_tokens":0,"cached_input_tokens":0,"output_tokens":0,"reasoning_output_tokens":0,"total_tokens":%d}`, r.TokensAfter)
		add("event_msg", object(map[string][]byte{"type": jsonl.String("token_count"), "info": jsonl.With(l.usage, map[string][]byte{"last_token_usage": last})}))
	}
	add("compacted", object(map[string][]byte{
		"message": jsonl.String(r.Checkpoint), "replacement_history": jsonl.Array(items), transactionMember: jsonl.String(r.ID.String()),
	}))
	if b := l.baseline; len(l.head) > 0 && b.state.Exists() && b.turn.Exists() {
		add("world_state", b.ofHead())
		add("turn_context", b.turn.Raw())
	}
	lines, err := jsonl.Encode(records...)
	return agentlog.Edit{Keep: own.end.Size, Add: own.end.Next(lines)}, err
}

// restated returns the items among the first count that outlast a checkpoint.
func (l *log) restated(count int) (items []item) {
	for _, state := range l.history.Restated(count) {
		if i := slices.IndexFunc(l.history.Messages, func(m history.Message) bool { return bytes.Equal(m.Raw, state.Raw) }); i >= 0 {
			items = append(items, l.shown[i])
		}
	}
	return items
}

func object(members map[string][]byte) []byte { return jsonl.With(jsontree.Value{}, members) }
