package claude

import (
	"time"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A kind is what a record means for the history.
type kind uint8

const (
	link     kind = iota // it only joins its children to its parent
	silent               // it may be the leaf, and is never sent
	prompt               // under the user's role: typed, injected, or results
	reply                // some blocks of a reply
	aside                // an attachment that is sent
	boundary             // it ends the chain
)

// A record is a line of the tree without its content.
type record struct {
	line       int
	offset     int64
	kind       kind
	sidechain  bool
	summary    bool // of a compaction
	hooked     bool // a plugin wrote it
	id, parent string
	at         int64    // in milliseconds
	reply      string   // the ID that the blocks of one reply share
	calls      []string // that a reply makes, or a prompt answers
	original   string   // the record that this is a copy of
	cut        *cut     // of a boundary
	loaded     []string // the tools that a search found, or that a boundary says were found

	model   string
	usage   agentlog.Usage
	failure string  // the words of an error that stands in place of a reply
	touched touched // the file that a result shows
}

// A cut is what a boundary says of the records before it.
type cut struct {
	oldLeaf    string
	anchor     string   // the preserved records follow this one
	preserved  []string // in order
	head, tail string   // of the preserved records, if there is no list
}

func outline(line jsonl.Line) *record {
	r := &record{
		line: line.Number, offset: line.Offset, id: line.Get("uuid").Text(), parent: line.Get("parentUuid").Text(),
		sidechain: line.Get("isSidechain").IsTrue(), original: line.Get(originalMember).Or(line.Get("copyOf")).Text(),
	}
	if at, err := time.Parse(time.RFC3339, line.Get("timestamp").Text()); err == nil {
		r.at = at.UnixMilli()
	}
	switch m := line.Get("message"); line.Get("type").Text() {
	case "user":
		r.kind, r.calls, r.summary = prompt, blockIDs(m, "tool_result", "tool_use_id"), line.Get("isCompactSummary").IsTrue()
		r.hooked, r.touched = line.Get("rowSource").Is("hook"), touchedBy(line.Get("toolUseResult"))
		for result := range m.Get("content").Items() {
			r.loaded = append(r.loaded, blockIDs(result, "tool_reference", "tool_name")...)
		}
	case "assistant":
		r.kind, r.calls, r.reply = reply, blockIDs(m, "tool_use", "id"), m.Get("id").Text()
		r.model, r.usage = model(line.Value), usage(m.Get("usage"))
	case "attachment":
		r.kind = silent
		if attached(line.Value).Exists() {
			r.kind = aside
		}
	case "system":
		switch line.Get("subtype").Text() {
		case "local_command":
			r.kind = prompt
		case "compact_boundary":
			r.kind, r.cut = boundary, readCut(line.Value)
			for name := range line.Get("compactMetadata", "preCompactDiscoveredTools").Items() {
				r.loaded = append(r.loaded, name.Text())
			}
		default:
			r.kind = silent
		}
	}
	if line.Get("isVirtual").IsTrue() && r.kind != boundary || line.Get("isApiErrorMessage").IsTrue() {
		*r = record{
			line: r.line, offset: r.offset, kind: silent, sidechain: r.sidechain, id: r.id, parent: r.parent, at: r.at,
			original: r.original, failure: agent{}.Failure(line.Value),
		}
	}
	return r
}

func blockIDs(message jsontree.Value, kind, member string) (ids []string) {
	for block := range message.Get("content").Items() {
		if block.Get("type").Is(kind) {
			ids = append(ids, block.Get(member).Text())
		}
	}
	return ids
}

func readCut(r jsontree.Value) *cut {
	list, segment := r.Get("compactMetadata", "preservedMessages"), r.Get("compactMetadata", "preservedSegment")
	c := &cut{oldLeaf: r.Get("logicalParentUuid").Text(), anchor: list.Or(segment).Get("anchorUuid").Text()}
	for id := range list.Get("uuids").Items() {
		c.preserved = append(c.preserved, id.Text())
	}
	if !list.Exists() {
		c.head, c.tail = segment.Get("headUuid").Text(), segment.Get("tailUuid").Text()
	}
	return c
}
