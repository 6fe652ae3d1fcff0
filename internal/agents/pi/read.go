package pi

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	treeVersion   = 2 // before it, entries have no IDs and each follows the last
	latestVersion = 3
)

type log struct {
	version int
	cwd     string
	end     jsonl.End
	entries []entry // the header is the first
	path    []entry // from the root to the leaf

	history history.History
	shown   []entry // of each message; the zero entry for a result that pi makes up
}

func (l *log) History() history.History { return l.history }

func (agent) Read(ctx context.Context, f agentlog.File) (agentlog.Log, error) {
	l := new(log)
	var err error
	if l.end, err = jsonl.Sift(ctx, f.Reader(), outline, l.add); err != nil {
		return nil, err
	}
	l.history.Skipped = l.end.Skipped()
	if err := l.findPath(); err != nil {
		return nil, err
	}
	if err := l.readPrompt(ctx, f); err != nil {
		return nil, err
	}
	if err := l.readMessages(ctx, f); err != nil {
		return nil, err
	}
	l.account(ctx, f)
	return l, nil
}

func (l *log) add(line jsonl.Line, e entry) error {
	index := len(l.entries)
	var damage error
	switch {
	case line.Joined:
		return jsonl.ErrSkip
	case index == 0:
		version, ok := jsonl.Whole(line.Get("version"))
		if !line.Get("type").Is("session") || e.id == "" || !ok && line.Get("version").Exists() {
			return line.Malformed("expected the session's header, with a number for its version")
		}
		l.cwd, l.version = line.Get("cwd").Text(), cmp.Or(version, 1)
		l.history.Dir = l.cwd
		if l.version < 1 || l.version > latestVersion {
			return diag.New(diag.VersionUnsupported, "pi session version %d", l.version)
		}
		e = entry{line: e.line}
	case line.Get("type").Is("session"):
		return line.Malformed("a second header")
	case line.Get("type").Is("message") && !line.Get("message", "role").IsString():
		damage = jsonl.ErrSkip // though it keeps its place in the tree
	}
	if index > 0 && l.version < treeVersion {
		e.id, e.parent = strconv.Itoa(index), l.entries[index-1].id
		e.target = strconv.Itoa(jsonl.Int(line.Get("firstKeptEntryIndex")))
	}
	l.entries = append(l.entries, e)
	return damage
}

func (l *log) findPath() error {
	if len(l.entries) == 0 {
		return diag.New(diag.InputMalformed, "line 1: the header is damaged")
	}
	if len(l.entries) == 1 {
		return nil
	}
	byID := make(map[string]int, len(l.entries))
	for i, e := range l.entries {
		byID[e.id] = i
	}
	delete(byID, "")
	at := len(l.entries) - 1
	if leaf := l.entries[at]; leaf.id == "" {
		return diag.New(diag.InputMalformed, "line %d: an entry without an id, which hides the whole history from pi", leaf.line)
	}
	for found := true; found; {
		e := l.entries[at]
		l.path = append(l.path, e)
		if len(l.path) > len(l.entries) {
			return diag.New(diag.InputMalformed, "line %d: an entry that is its own ancestor", e.line)
		}
		at, found = byID[e.parent]
	}
	slices.Reverse(l.path)
	return nil
}

// usualHead is about the size of pi's system prompt and tools, with a project's instructions.
const usualHead = 3000

// account gives the history what the provider has said of it.
func (l *log) account(ctx context.Context, f agentlog.File) {
	var standing agentlog.Standing
	rewritten := 0
	for _, e := range l.path {
		standing.Uses(e.model)
		l.history.Model = cmp.Or(e.model, l.history.Model)
		switch {
		case e.kind == compaction, e.kind == edit:
			standing.Rewritten(e.offset)
			rewritten = e.line
		case e.original != "":
		case e.kind == spoken && e.model != "":
			standing.Answered(e.usage, e.offset)
		case e.failure != "":
			standing.Failed(e.failure, e.offset)
		}
	}
	usages := make([]agentlog.Usage, len(l.shown))
	for i, e := range l.shown {
		if e.line > rewritten {
			usages[i] = e.usage
		}
	}
	standing.Describe(&l.history, usages)
	if last, _ := l.cut(); last < 0 && len(l.path) > 0 && l.path[0].parent != "" && l.version >= treeVersion {
		l.history.Counts.UsualHead = usualHead
	}
	standing.Inherit(ctx, &l.history, Agent, f)
}

// cut returns where on the path the last compaction is, or -1, and where the
// entries that are still sent begin.
func (l *log) cut() (last, kept int) {
	for last, c := range slices.Backward(l.path) {
		if c.kind != compaction {
			continue
		}
		if kept := slices.IndexFunc(l.path[:last], func(e entry) bool { return e.id == c.target }); kept >= 0 {
			return last, kept
		}
		return last, last
	}
	return -1, 0
}

// edits returns the content that later entries give to earlier ones, by their
// IDs. It is missing for one that they hide.
func (l *log) edits(ctx context.Context, f agentlog.File) (map[string]jsontree.Value, error) {
	_, kept := l.cut()
	edits := map[string]jsontree.Value{}
	return edits, jsonl.Hold(ctx, f.Reader(), lines(l.path[kept:], edit), func(line jsonl.Line) jsontree.Value {
		return jsonl.Detach(line.Get("replacement", "content"))
	}, func(line jsonl.Line, content jsontree.Value) error {
		edits[line.Get("targetId").Text()] = content
		return nil
	})
}

func lines(entries []entry, k kind) []int {
	var numbers []int
	for _, e := range entries {
		if e.kind == k {
			numbers = append(numbers, e.line)
		}
	}
	return numbers
}

// numbers returns, by its line, the number of each message on the path: the line
// on which it was first written.
func (l *log) numbers() map[int]int {
	byID, byLine := map[string]int{}, map[int]int{}
	for _, e := range l.path {
		if e.kind == spoken {
			byID[e.id] = cmp.Or(byID[e.original], e.line)
			byLine[e.line] = byID[e.id]
		}
	}
	return byLine
}

func (l *log) readMessages(ctx context.Context, f agentlog.File) error {
	edits, err := l.edits(ctx, f)
	if err != nil {
		return err
	}
	last, kept := l.cut()
	var visible []entry
	if last >= 0 {
		visible = append(visible, l.path[last])
	}
	for _, e := range l.path[kept:] {
		if content, edited := edits[e.id]; e.kind == spoken && (!edited || content.Exists()) {
			visible = append(visible, e)
		}
	}
	messages := make(map[int]history.Message, len(visible))
	err = jsonl.Hold(ctx, f.Reader(), append(lines(visible, spoken), lines(visible, compaction)...), func(line jsonl.Line) history.Message {
		return message(line.Value, edits[line.Get("id").Text()])
	}, func(line jsonl.Line, m history.Message) error {
		messages[line.Number] = m
		return nil
	})
	var waiting []history.Part
	numbers := l.numbers()
	for _, e := range visible {
		if m := messages[e.line]; len(m.Parts) > 0 {
			m.Number = numbers[e.line]
			waiting = l.show(e, m, waiting)
		}
	}
	l.abandon(waiting)
	return err
}

// show adds a message after the calls that are waiting, and returns those that
// wait after it.
func (l *log) show(e entry, m history.Message, waiting []history.Part) []history.Part {
	if m.Role == history.Tool {
		waiting = slices.DeleteFunc(waiting, func(call history.Part) bool { return call.CallID == m.Parts[0].CallID })
	} else {
		l.abandon(waiting)
		waiting = slices.DeleteFunc(slices.Clone(m.Parts), func(p history.Part) bool { return p.Kind != history.Call })
	}
	l.shown, l.history.Messages = append(l.shown, e), append(l.history.Messages, m)
	return waiting
}

// abandon answers calls that have no result, as pi does each time it sends them.
func (l *log) abandon(calls []history.Part) {
	for _, call := range calls {
		result := history.Part{Kind: history.Result, CallID: call.CallID, Text: "No result provided", Failed: true}
		l.shown = append(l.shown, entry{})
		l.history.Messages = append(l.history.Messages, history.Message{Role: history.Tool, Parts: []history.Part{result}})
	}
}

func (l *log) Replaced(ctx context.Context, f agentlog.File, visit func(history.Message)) error {
	copied := map[string]bool{}
	for _, e := range l.path {
		copied[e.original] = true
	}
	_, kept := l.cut()
	numbers := l.numbers()
	replaced := slices.DeleteFunc(slices.Clone(l.path[:kept]), func(e entry) bool { return copied[e.id] })
	return jsonl.Pick(ctx, f.Reader(), lines(replaced, spoken), func(line jsonl.Line) history.Message {
		return message(line.Value, jsontree.Value{})
	}, func(line jsonl.Line, m history.Message) error {
		if len(m.Parts) > 0 {
			m.Number = numbers[line.Number]
			visit(m)
		}
		return nil
	})
}
