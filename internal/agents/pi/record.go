package pi

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	// originalMember names, in our copy of an entry, the entry that it copies.
	originalMember = "compactxCopyOf"

	// noUsage keeps a copied reply from being billed, or measured, a second time.
	noUsage = `{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"totalTokens":0,` +
		`"cost":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"total":0}}`
)

type compactionEntry struct {
	Type           string `json:"type"`
	ID             string `json:"id,omitempty"`
	ParentID       string `json:"parentId,omitempty"`
	Timestamp      string `json:"timestamp"`
	Summary        string `json:"summary"`
	FirstKeptID    string `json:"firstKeptEntryId,omitempty"`
	FirstKeptIndex int    `json:"firstKeptEntryIndex,omitzero"` // in version 1
	TokensBefore   int    `json:"tokensBefore"`
	// Details shows that the summary is ours: no model can write here.
	Details struct {
		Transaction uuid.UUID `json:"compactx"`
	} `json:"details"`
	FromHook bool `json:"fromHook"` // tells pi that Details is not in its own shape
}

// Record writes one compaction entry, which points at the first message to
// keep. pi would send signed thinking in those, so if there is any, the entry
// keeps nothing, and copies of the messages without that thinking follow it.
func (l *log) Record(ctx context.Context, f agentlog.File, r history.Replacement, now time.Time) (agentlog.Edit, error) {
	tail := slices.DeleteFunc(slices.Clone(l.shown[r.Count:]), func(e entry) bool { return e.kind != spoken })
	copied := slices.ContainsFunc(l.history.Messages[r.Count:], func(m history.Message) bool {
		return slices.ContainsFunc(m.Parts, func(p history.Part) bool { return p.Bound })
	})
	newID := l.ids()
	c := compactionEntry{
		Type: "compaction", ID: newID(), ParentID: l.entries[len(l.entries)-1].id,
		Timestamp: jsonl.Timestamp(l.after(now)),
		Summary:   r.Checkpoint, TokensBefore: r.TokensBefore, FromHook: true,
	}
	c.Details.Transaction = r.ID
	c.FirstKeptID = c.ID
	if len(tail) > 0 && !copied {
		c.FirstKeptID = tail[0].id
	}
	if l.version < treeVersion {
		c.FirstKeptIndex, _ = strconv.Atoi(c.FirstKeptID)
		c.ID, c.ParentID, c.FirstKeptID = "", "", ""
	}
	records, err := jsonl.Encode(c)
	if err == nil && copied {
		records, err = l.appendCopies(ctx, f, records, tail, c.ID, newID)
	}
	return agentlog.Edit{Keep: l.end.Size, Add: l.end.Next(records)}, err
}

// ids returns a source of IDs for the entries that follow the last.
func (l *log) ids() func() string {
	taken := make(map[string]bool, len(l.entries))
	for _, e := range l.entries {
		taken[e.id] = true
	}
	index := len(l.entries) - 1
	return func() (id string) {
		index++
		if l.version < treeVersion {
			return strconv.Itoa(index)
		}
		for id == "" || taken[id] {
			id = uuid.NewString()[:8]
		}
		taken[id] = true
		return id
	}
}

func (l *log) appendCopies(ctx context.Context, f agentlog.File, records []byte, tail []entry, parent string, newID func() string) ([]byte, error) {
	edits, err := l.edits(ctx, f)
	if err != nil {
		return nil, err
	}
	originals := map[int]jsontree.Value{}
	err = jsonl.Pick(ctx, f.Reader(), lines(tail, spoken), func(line jsonl.Line) jsontree.Value {
		return jsonl.Detach(line.Value)
	}, func(line jsonl.Line, v jsontree.Value) error {
		originals[line.Number] = v
		return nil
	})
	for _, e := range tail {
		changes, empty := unbind(originals[e.line], edits[e.id])
		if empty {
			continue
		}
		changes[originalMember] = jsonl.String(e.id)
		if l.version >= treeVersion {
			id := newID()
			changes["id"], changes["parentId"], parent = jsonl.String(id), jsonl.String(parent), id
		}
		records = append(append(records, jsonl.With(originals[e.line], changes)...), '\n')
	}
	return records, err
}

// unbind returns the members that differ in a copy of e, and whether nothing
// of it is left.
func unbind(e, edited jsontree.Value) (changes map[string][]byte, empty bool) {
	m := e.Get("message").Or(e)
	content, reply := edited.Or(m.Get("content")), m.Get("role").Is("assistant")
	changes = map[string][]byte{"content": content.Raw()}
	if content.IsString() && (reply || m.Get("role").Is("toolResult")) {
		changes["content"] = slices.Concat([]byte(`[{"type":"text","text":`), content.Raw(), []byte(`}]`))
	} else if reply {
		var blocks [][]byte
		for block := range content.Items() {
			if !bound(m, block) {
				blocks = append(blocks, block.Raw())
			}
		}
		changes["content"], empty = jsonl.Array(blocks), len(blocks) == 0
	}
	if reply {
		changes["usage"] = []byte(noUsage)
	}
	if m != e {
		changes = map[string][]byte{"message": jsonl.With(m, changes)}
	}
	return changes, empty
}

// after returns now, or the earliest time that is later than every reply. pi
// takes the usage of a reply that is not older than a compaction for current.
func (l *log) after(now time.Time) time.Time {
	ms := now.UnixMilli()
	for _, e := range l.path {
		ms = max(ms, e.replied+1)
	}
	return time.UnixMilli(ms)
}
