package claude

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// Members of our own, which Claude Code ignores and no model can write.
const (
	transactionMember = "compactx"       // of a summary
	originalMember    = "compactxCopyOf" // of a copy: the record that it copies
)

var usageCounts = [...]string{"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"}

// preserves reports whether the log's release is known to honour a list of
// preserved messages. One that does not would drop the tail in silence.
func (l *log) preserves() bool {
	var major, minor, patch int
	_, _ = fmt.Sscanf(l.version, "%d.%d.%d", &major, &minor, &patch) // what is missing stays zero
	return slices.Compare([]int{major, minor, patch}, []int{2, 1, 358}) >= 0
}

// An envelope is what every record that we write has. The parent comes first,
// as it does in Claude Code's own.
type envelope struct {
	Parent    *string `json:"parentUuid"`
	Sidechain bool    `json:"isSidechain"`
	Type      string  `json:"type"`
	ID        string  `json:"uuid"`
	Timestamp string  `json:"timestamp"`

	Agent    string `json:"agentId,omitempty"`
	UserType string `json:"userType,omitempty"`
	Folder   string `json:"cwd,omitempty"`
	Session  string `json:"sessionId,omitempty"`
	Version  string `json:"version,omitempty"`
	Branch   string `json:"gitBranch,omitempty"`
	Slug     string `json:"slug,omitempty"`
}

type boundaryRecord struct {
	envelope
	Subtype  string `json:"subtype"`
	OldLeaf  string `json:"logicalParentUuid"`
	Content  string `json:"content"`
	Level    string `json:"level"`
	Metadata struct {
		Trigger string `json:"trigger"`
		Before  int    `json:"preTokens"`
		After   int    `json:"postTokens"`
		// Claude Code declares a deferred tool only while something shows that it was loaded.
		Loaded  []string `json:"preCompactDiscoveredTools,omitempty"`
		Segment struct {
			Head   string `json:"headUuid"`
			Anchor string `json:"anchorUuid"`
			Tail   string `json:"tailUuid"`
		} `json:"preservedSegment,omitzero"`
		Messages struct {
			Anchor string   `json:"anchorUuid"`
			IDs    []string `json:"uuids"`
			All    []string `json:"allUuids"`
		} `json:"preservedMessages,omitzero"`
	} `json:"compactMetadata"`
}

type summaryRecord struct {
	envelope
	Message     jsontext.Value `json:"message"`
	Summary     bool           `json:"isCompactSummary"`
	Hidden      bool           `json:"isVisibleInTranscriptOnly"`
	Transaction uuid.UUID      `json:"compactx"`
}

// Record writes a boundary and its summary. The boundary lists the records to
// keep, without those of signed thinking, which Claude Code would send. Where a
// list will not do, copies of those records follow the summary.
func (l *log) Record(ctx context.Context, f agentlog.File, r history.Replacement, now time.Time) (agentlog.Edit, error) {
	tail := l.withFailures(slices.Concat(l.shown[r.Count:]...))
	titles := slices.DeleteFunc(slices.Clone(l.titles[:]), func(line int) bool { return line == 0 })
	values := map[int]jsontree.Value{}
	err := jsonl.Pick(ctx, f.Reader(), slices.Concat(lines(tail), titles, []int{l.leaf.line}), func(line jsonl.Line) jsontree.Value {
		return jsonl.Detach(line.Value)
	}, func(line jsonl.Line, v jsontree.Value) error {
		values[line.Number] = v
		return nil
	})
	if err != nil {
		return agentlog.Edit{}, err
	}
	listed := l.preserves()
	tail = slices.DeleteFunc(tail, func(r *record) bool {
		if r.failure != "" {
			return false
		}
		parts := message(values[r.line], false).Parts
		free := slices.DeleteFunc(slices.Clone(parts), func(p history.Part) bool { return p.Bound })
		listed = listed && (len(free) == 0 || len(free) == len(parts))
		return len(free) == 0
	})

	next := l.envelopes(values[l.leaf.line], now)
	b := boundaryRecord{envelope: next("system"), Subtype: "compact_boundary", OldLeaf: l.leaf.id, Content: "Conversation compacted", Level: "info"}
	b.Metadata.Trigger, b.Metadata.Before, b.Metadata.After = "manual", r.TokensBefore, r.TokensAfter
	for _, r := range l.chain {
		b.Metadata.Loaded = append(b.Metadata.Loaded, r.loaded...)
	}
	b.Metadata.Loaded = slices.Compact(slices.Sorted(slices.Values(b.Metadata.Loaded)))
	s := summaryRecord{next("user"), msgjson.Plain(history.User, jsonl.String(r.Checkpoint)), true, true, r.ID}
	records := []any{&b, s}
	if !listed {
		for _, r := range tail {
			records = append(records, duplicate(values[r.line], next("")))
		}
	} else if len(tail) > 0 {
		segment, list := &b.Metadata.Segment, &b.Metadata.Messages
		for _, r := range tail {
			list.IDs = append(list.IDs, r.id)
		}
		list.Anchor, list.All = s.ID, list.IDs
		segment.Head, segment.Anchor, segment.Tail = tail[0].id, s.ID, tail[len(tail)-1].id
	}
	// Claude Code looks for a session's name only in the 64 KB at each end of its log.
	for _, line := range titles {
		records = append(records, jsontext.Value(values[line].Raw()))
	}
	added, err := jsonl.Encode(records...)
	return agentlog.Edit{Keep: l.end.Size, Add: l.end.Next(added)}, err
}

// withFailures adds to some records the errors that follow each. Claude Code stops
// sending an image or a PDF only for as long as the error that it met is there.
func (l *log) withFailures(records []*record) (all []*record) {
	following := map[*record][]*record{}
	var last *record
	for _, r := range l.chain {
		if r.kind == prompt || r.kind == reply || r.kind == aside {
			last = r
		} else if r.failure != "" && agentlog.Classify(r.failure) != history.TooLong {
			following[last] = append(following[last], r)
		}
	}
	for _, r := range records {
		all = append(append(all, r), following[r]...)
	}
	return all
}

// envelopes returns a source of envelopes for a new chain. Each is later than
// every record before it: early releases resume from the latest.
func (l *log) envelopes(leaf jsontree.Value, now time.Time) func(kind string) envelope {
	at := now.UnixMilli()
	for _, r := range l.tree.records {
		at = max(at, r.at)
	}
	last := envelope{
		Sidechain: l.subagent, Agent: leaf.Get("agentId").Text(), UserType: leaf.Get("userType").Text(),
		Folder: leaf.Get("cwd").Text(), Session: l.session, Version: l.version,
		Branch: leaf.Get("gitBranch").Text(), Slug: leaf.Get("slug").Text(),
	}
	return func(kind string) envelope {
		if parent := last.ID; parent != "" {
			last.Parent = &parent
		}
		at++
		last.Type, last.ID, last.Timestamp = kind, uuid.NewString(), jsonl.Timestamp(time.UnixMilli(at))
		return last
	}
}

// duplicate copies a record to a new place, without its signed thinking. Its
// usage goes too, which Claude Code would take for the size of the history.
func duplicate(r jsontree.Value, place envelope) jsontext.Value {
	changes := map[string][]byte{
		"uuid": jsonl.String(place.ID), "parentUuid": jsonl.String(*place.Parent), "timestamp": jsonl.String(place.Timestamp),
		originalMember: r.Get("uuid").Raw(), "sourceToolAssistantUUID": nil, "costUSD": nil,
	}
	if m := r.Get("message"); r.Get("type").Is("assistant") {
		changes["message"] = anthropic.Format.Unbind(jsonl.With(m, map[string][]byte{"usage": noUsage()}))
	}
	return jsonl.With(r, changes)
}

func noUsage() []byte {
	none := map[string][]byte{}
	for _, count := range usageCounts {
		none[count] = []byte("0")
	}
	return jsonl.With(jsontree.Value{}, none)
}
