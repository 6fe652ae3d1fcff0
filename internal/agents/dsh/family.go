package dsh

import (
	"bytes"
	"context"
	"io"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Session is what a log says of its place among others. A fork begins with a
// copy of its parent's events, of which only the preset counts here.
type Session struct {
	ID     string
	Parent string // the session that started it, or that it was forked from
	Origin string // "subagent" if it is one
	Preset string // the latest that was selected

	// Lock is the file on which DSH holds a flock while it has the session
	// loaded. It is empty where DSH gives no such sign.
	Lock string

	// Descriptors are as many as the log holds. A sound subagent has one.
	Descriptors []Descriptor

	// Pending counts the messages that wait in its inbox. It means nothing if
	// InboxUnknown: an edit of the inbox does not fit the ones before it, or a
	// fork does not say where its own events begin.
	Pending      int
	InboxUnknown bool
}

// A Descriptor says how a subagent was started.
type Descriptor struct {
	Version int
	Mode    string // "continuable" or "one-shot"
	Label   string
	Spawner string // what started it, such as "spawn" or "fork"

	// The route of a continuable subagent.
	Provider, Model, Effort string
}

// Describe reads a log for its [Session], and holds none of its messages.
func Describe(ctx context.Context, f agentlog.File) (Session, error) {
	l, err := replay(ctx, f, jsonl.MaxBytes+1, false)
	if err != nil {
		return Session{}, err
	}
	s := l.family.Session
	s.Pending = l.family.queued["next-turn"] + l.family.queued["next-step"]
	s.InboxUnknown = s.InboxUnknown || l.family.seeded || l.next < l.family.inherited
	if guard, _ := l.Guard(); guard.Runs == nil { // a log that is superseded has none
		s.Lock = guard.Lock
	}
	return s, nil
}

// Identify returns as much of a [Session] as the log's first line says,
// whatever is wrong with the rest.
func Identify(f agentlog.File) (Session, error) {
	opening, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return Session{}, err
	}
	if !Agent.Recognise(opening) {
		return Session{}, diag.New(diag.FormatUnknown, "%s does not start as a log of DSH's does", f.Path).WithHint("Restore the log's first line.")
	}
	first, _, _ := bytes.Cut(jsonl.Trim(opening.Inflated().Bytes), []byte("\n"))
	header, err := jsontree.Parse(first)
	if err != nil {
		return Session{}, err
	}
	return newFamily(header).Session, nil
}

// SummarySeq returns the seq of a compaction's summary event, which is what DSH
// reports of its own compactions, or 0 if the log has none.
func SummarySeq(ctx context.Context, f agentlog.File, compaction string) (seq int, err error) {
	framing, err := readFraming(f)
	if err != nil {
		return 0, err
	}
	err = framing.lines(f, func(r io.Reader) error {
		_, err := jsonl.Scan(ctx, r, func(e jsonl.Line) bool {
			return e.Get("type").Is("compaction/summary") && e.Get("data", "compactionId").Is(compaction)
		}, func(e jsonl.Line, found bool) error {
			if found {
				seq = jsonl.Int(e.Get("seq"))
			}
			return nil
		})
		return err
	})
	return seq, err
}

// A family builds a Session from events.
type family struct {
	Session
	inherited int  // events, as formats 0 and 1 count them
	seeded    bool // in later ones, the event that ends them is still to come
	queued    map[string]int
}

func newFamily(header jsontree.Value) family {
	return family{
		Session: Session{
			ID: header.Get("id").Text(), Parent: header.Get("parentSession").Text(),
			Origin: header.Get("origin").Text(), Preset: header.Get("agentPreset").Text(),
		},
		inherited: jsonl.Int(header.Get("seedLength")),
		seeded:    header.Get("isSeeded").IsTrue(),
		queued:    map[string]int{},
	}
}

func (f *family) apply(kind string, seq int, data jsontree.Value) {
	switch {
	case kind == "agent-preset/selected":
		f.Preset = data.Get("agentPreset").Text()
	case seq < f.inherited:
	case kind == "session/end-seed" && data.Get("inherited").IsTrue():
		f.seeded, f.Descriptors, f.InboxUnknown = false, nil, false
		clear(f.queued)
	case kind == "subagent/descriptor":
		f.Descriptors = append(f.Descriptors, Descriptor{
			Version: jsonl.Int(data.Get("version")), Mode: data.Get("mode").Text(),
			Label: data.Get("label").Text(), Spawner: data.Get("provider").Text(),
			Provider: data.Get("agentProvider").Text(), Model: data.Get("agentModel").Text(),
			Effort: data.Get("agentReasoningEffort").Text(),
		})
	case kind == "agent/inbox/spliced":
		f.InboxUnknown = !f.splice(data) || f.InboxUnknown
	}
}

// splice edits a queue of the inbox, and reports whether the edit fits it.
func (f *family) splice(data jsontree.Value) bool {
	target := data.Get("target").Text()
	start, placed := jsonl.Whole(data.Get("start"))
	removed, counted := jsonl.Whole(data.Get("removedCount"))
	if target != "next-turn" && target != "next-step" || !data.Get("inserted").IsArray() ||
		!placed || !counted && data.Get("removedCount").Exists() ||
		start < 0 || removed < 0 || removed > f.queued[target]-start {
		return false
	}
	f.queued[target] -= removed
	for range data.Get("inserted").Items() {
		f.queued[target]++
	}
	return true
}
