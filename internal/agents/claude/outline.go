package claude

import (
	"strings"
	"time"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/overflow"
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
		line: line.Number, id: line.Get("uuid").Text(), parent: line.Get("parentUuid").Text(),
		sidechain: line.Get("isSidechain").IsTrue(), original: line.Get(originalMember).Or(line.Get("copyOf")).Text(),
	}
	if at, err := time.Parse(time.RFC3339, line.Get("timestamp").Text()); err == nil {
		r.at = at.UnixMilli()
	}
	switch m := line.Get("message"); line.Get("type").Text() {
	case "user":
		r.kind, r.calls, r.summary = prompt, blockIDs(m, "tool_result", "tool_use_id"), line.Get("isCompactSummary").IsTrue()
		r.hooked = line.Get("rowSource").Is("hook")
	case "assistant":
		r.kind, r.calls, r.reply = reply, blockIDs(m, "tool_use", "id"), m.Get("id").Text()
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
		default:
			r.kind = silent
		}
	}
	if line.Get("isVirtual").IsTrue() && r.kind != boundary || line.Get("isApiErrorMessage").IsTrue() {
		*r = record{line: r.line, kind: silent, sidechain: r.sidechain, id: r.id, parent: r.parent, at: r.at}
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

// model returns the model that a record names, as it was asked for.
func model(r jsontree.Value) string {
	if name := r.Get("message", "model"); name.Is("<synthetic>") || r.Get(originalMember).Exists() {
		return ""
	}
	return r.Get("requestedModel").Or(r.Get("message", "model")).Text()
}

// window parts a model's name from the suffix that asks for the long window.
func window(model string) (name string, tokens int) {
	if name, long := strings.CutSuffix(model, "[1m]"); long {
		return name, 1_000_000
	}
	return model, 0
}

// refusedAt returns the window that a provider named when it refused a request.
func refusedAt(r jsontree.Value) int {
	if !r.Get("isApiErrorMessage").IsTrue() {
		return 0
	}
	return overflow.Window(string(r.Raw()))
}
