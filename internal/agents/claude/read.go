package claude

import (
	"cmp"
	"context"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/msgjson"
)

type log struct {
	path     string
	project  string
	session  string
	version  string // of the release that wrote the last record
	subagent bool
	end      jsonl.End
	titles   [len(titleTypes)]int // the line that last gives each, or 0

	tree    *tree
	chain   []*record // that is resumed, with its strays
	leaf    *record
	history history.History
	shown   [][]*record // of each message
}

func (l *log) History() history.History { return l.history }

// A reading is what the first pass gathers of the main conversation, or of
// the sidechains in its file.
type reading struct {
	records       []*record
	prompt, tools int // the lines that last hold these
}

func (agent) Read(ctx context.Context, f agentlog.File) (agentlog.Log, error) {
	var (
		l          = &log{path: f.Path}
		main, side reading
		chosen     choice
		err        error
	)
	l.end, err = jsonl.Sift(ctx, f.Reader(), outline, func(line jsonl.Line, r *record) error {
		var damage error
		if !wellFormed(line, r) { // its children keep their places
			*r, damage = record{line: r.line, sidechain: r.sidechain, id: r.id, parent: r.parent}, jsonl.ErrSkip
		}
		switch leaf, explicit := line.Get("leafUuid"), line.Get("explicit").IsTrue(); {
		case line.Get("type").Is("last-prompt") && (leaf.IsString() || explicit):
			chosen = choice{line.Number, leaf.Text(), explicit}
		case r.id == "":
			if i := slices.IndexFunc(titleTypes[:], line.Get("type").Is); i >= 0 {
				l.titles[i] = line.Number
			}
		case r.sidechain:
			side.add(line, r)
		default:
			main.add(line, r)
		}
		if r.kind != link {
			l.project = cmp.Or(l.project, line.Get("cwd").Text())
			l.session, l.version = cmp.Or(line.Get("sessionId").Text(), l.session), cmp.Or(line.Get("version").Text(), l.version)
		}
		return damage
	})
	if err != nil {
		return nil, err
	}
	l.subagent = len(main.records) == 0 && len(side.records) > 0
	if l.subagent {
		main = side
	}
	if len(main.records) == 0 && len(l.end.Damaged) > 0 {
		return nil, diag.New(diag.InputMalformed, "line %d is damaged, and no line holds a message", l.end.Damaged[0].Number)
	}
	l.history.Dir, l.history.Skipped = l.project, l.end.Skipped()
	l.tree = newTree(main.records)
	chain, err := l.tree.chain(chosen)
	if err != nil || len(chain) == 0 {
		return l, err
	}
	l.leaf = chain[len(chain)-1]
	pruned := 0
	if chain[0].kind == boundary {
		pruned = chain[0].line
	}
	l.chain = l.tree.withStrays(chain, pruned)
	if err := l.load(ctx, f, l.tree.summaryFirst(spoken(slices.Clone(l.chain))), main); err != nil {
		return nil, err
	}
	l.account(ctx, f)
	return l, nil
}

// wellFormed reports whether a record has a type and, if it is a message, an ID,
// a role and content.
func wellFormed(line jsonl.Line, r *record) bool {
	kind := line.Get("type")
	if !kind.Is("user") && !kind.Is("assistant") {
		return kind.IsString()
	}
	role, err := msgjson.Speaker(line.Get("message"))
	return r.id != "" && err == nil && kind.Is(string(role))
}

func (g *reading) add(line jsonl.Line, r *record) {
	g.records = append(g.records, r)
	if a := line.Get("attachment"); a.Get("type").Is("prompt_snapshot") {
		g.prompt = line.Number
		if a.Get("tools").IsArray() {
			g.tools = line.Number
		}
	}
}

func spoken(records []*record) []*record {
	return slices.DeleteFunc(records, func(r *record) bool { return r.kind != prompt && r.kind != reply && r.kind != aside })
}

func lines(records []*record) []int {
	numbers := make([]int, len(records))
	for i, r := range records {
		numbers[i] = r.line
	}
	return numbers
}

func (t *tree) decode(line jsonl.Line) history.Message {
	return message(line.Value, t.supplied[line.Number])
}

// load reads the content of the visible records. The head is the last that was
// sent: after a boundary, Claude Code makes much the same one again.
func (l *log) load(ctx context.Context, f agentlog.File, visible []*record, g reading) error {
	content := make(map[int]history.Message, len(visible))
	err := jsonl.Hold(ctx, f.Reader(), append(lines(visible), g.prompt, g.tools), l.tree.decode, func(line jsonl.Line, m history.Message) error {
		content[line.Number] = m
		if line.Number == g.tools {
			l.history.Tools = line.Get("attachment", "tools").AppendCompact(nil)
		}
		if line.Number == g.prompt {
			head := history.Message{Role: history.System}
			for text := range line.Get("attachment", "systemPrompt").Items() {
				head.Parts = append(head.Parts, injected(text.Text())...)
			}
			l.history.Head = []history.Message{head}
		}
		return nil
	})
	for _, t := range arrange(visible, content) {
		l.history.Messages, l.shown = append(l.history.Messages, l.tree.numbered(t)), append(l.shown, t.records)
	}
	return err
}

// Replaced holds only one exchange at a time.
func (l *log) Replaced(ctx context.Context, f agentlog.File, visit func(history.Message)) error {
	if l.tree.last == nil {
		return nil
	}
	visible := map[*record]bool{}
	for _, r := range slices.Concat(l.shown...) {
		for ; r != nil && !visible[r]; r = l.tree.byID[r.original] {
			visible[r] = true
		}
	}
	copied := func(r *record) bool { return r.original != "" }
	originals := slices.DeleteFunc(l.tree.ancestry(l.leaf), copied)
	replaced := slices.DeleteFunc(spoken(l.tree.withStrays(originals, 0)), func(r *record) bool {
		return r.line > l.tree.last.line || visible[r] || l.tree.supersedes(r) || copied(r)
	})
	a, pending := newArrangement(replaced, map[int]history.Message{}), exchanges(replaced)
	return jsonl.Pick(ctx, f.Reader(), lines(replaced), l.tree.decode, func(line jsonl.Line, m history.Message) error {
		a.content[line.Number] = m
		for ; len(pending) > 0 && a.has(pending[0]); pending = pending[1:] {
			for _, t := range a.take(pending[0]) {
				visit(l.tree.numbered(t))
			}
		}
		return nil
	})
}
