package codex

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/zframe"
)

type log struct {
	path     string
	thread   string
	project  string
	files    []*rollout // the oldest first; the last is the one that was opened
	usage    jsontree.Value
	baseline baseline
	state

	head       []item
	history    history.History
	shown      []item // of each message
	visible    []history.Message
	sentCounts history.Counts // of visible
}

var _ agentlog.Unsealed = (*log)(nil)

func (l *log) History() history.History { return l.history }

func (l *log) Sent() history.History {
	h := l.history
	h.Messages, h.Counts = l.visible, l.sentCounts
	return h
}

func (agent) Read(ctx context.Context, f agentlog.File) (agentlog.Log, error) {
	if zframe.Starts(f.Data) {
		return nil, diag.New(diag.InputBinary, "a rollout that Codex has compressed").
			WithHint("Unpack it in its folder with `zstd -d FILE`, then run again. Codex prefers the unpacked file.")
	}
	own := new(rollout)
	if err := own.scan(ctx, f); err != nil {
		return nil, err
	}
	l := &log{path: f.Path, thread: own.meta.Get("id").Text(), project: own.meta.Get("cwd").Text(), files: []*rollout{own}}
	if err := l.findBases(ctx, f); err != nil {
		return nil, err
	}
	var events []event
	for _, r := range l.files {
		events, r.events = append(events, r.events...), nil
		l.history.Model, l.history.Window = cmp.Or(r.model, l.history.Model), cmp.Or(r.window, l.history.Window)
		l.usage, l.baseline = r.usage.Or(l.usage), r.baseline.after(l.baseline)
	}
	events = withoutRollbacks(events)
	if !l.whole && !slices.ContainsFunc(events, func(e event) bool { return e.kind == compacted }) {
		return nil, diag.New(diag.InputMalformed, "the session continues rollout %.36q, which is missing or has changed", l.files[0].meta.Get("history_base", "thread_id").Text()).
			WithHint("Put that file in Codex's sessions folder, or beside this one.")
	}
	for _, e := range events {
		l.apply(e)
	}

	var size int64
	for _, it := range l.readable {
		size += int64(it.size)
	}
	if err := jsonl.CanHold(len(l.readable), size); err != nil {
		return nil, err
	}
	content := make(map[item]history.Message, len(l.readable))
	err := load(ctx, f, l.files, slices.Concat(l.readable, l.sent), decode, func(it item, m history.Message) { content[it] = m })
	if err != nil {
		return nil, err
	}
	l.history.Format, l.history.Dir, l.history.Skipped = responses.Format, l.project, own.end.Skipped()
	l.head = l.sent[:headLength(l.sent)]
	for _, it := range l.head {
		m := content[it]
		m.Number = 0
		l.history.Head = append(l.history.Head, m)
	}
	if text := own.meta.Get("base_instructions", "text"); text.IsString() && len(l.head) == 0 {
		head, _ := wire.Decode(jsonl.With(jsontree.Value{}, map[string][]byte{"instructions": text.Raw()}))
		l.history.Head = []history.Message{head}
	}
	l.history.Messages, l.shown = mend(l.readable[headLength(l.readable):], content)
	visible, sent := mend(l.sent[len(l.head):], content)
	l.visible, l.history.KeepFrom = visible, l.unsealedEnd()
	l.account(ctx, f, events, sent)
	return l, nil
}

// unsealedEnd returns the message after the last that Codex does not send. To
// keep such a one would make its requests larger.
func (l *log) unsealedEnd() int {
	sent := make(map[uint64]bool, len(l.sent))
	for _, it := range l.sent {
		sent[it.sum] = true
	}
	for i, it := range slices.Backward(l.shown) {
		if it.file != nil && !sent[it.sum] {
			return i + 1
		}
	}
	return 0
}

// findBases follows forks and reverts back, as far as their files are there.
func (l *log) findBases(ctx context.Context, f agentlog.File) error {
	for l.files[0].meta.Get("history_base").Exists() {
		base, err := l.files[0].base(ctx, f)
		if errors.Is(err, errNoBase) {
			return nil
		} else if err != nil {
			return err
		}
		if slices.ContainsFunc(l.files, func(r *rollout) bool { return r.path == base.path }) {
			return diag.New(diag.InputMalformed, "%s continues itself", base.path)
		}
		l.files = slices.Insert(l.files, 0, base)
	}
	l.whole = true
	return nil
}

func decode(it item, v jsontree.Value) history.Message {
	m := message(v, it.ours)
	m.Number = it.number
	return m
}

// load decodes items, and visits each once, in the order of the files.
func load[T any](ctx context.Context, f agentlog.File, files []*rollout, items []item, decode func(item, jsontree.Value) T, visit func(item, T)) error {
	for _, r := range files {
		wanted := map[int]map[int]item{} // by line and index
		for _, it := range items {
			if it.file == r {
				if wanted[it.line] == nil {
					wanted[it.line] = map[int]item{}
				}
				wanted[it.line][it.index] = it
			}
		}
		err := r.open(f, func(data io.Reader) error {
			return jsonl.Pick(ctx, data, slices.Collect(maps.Keys(wanted)), func(line jsonl.Line) map[item]T {
				decoded := map[item]T{}
				for i, v := range itemsOf(line.Value) {
					if it, ok := wanted[line.Number][i]; ok {
						decoded[it] = decode(it, v)
					}
				}
				return decoded
			}, func(_ jsonl.Line, decoded map[item]T) error {
				for it, v := range decoded {
					visit(it, v)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *log) Replaced(ctx context.Context, f agentlog.File, visit func(history.Message)) error {
	visible := map[uint64]int{}
	for _, it := range l.sent {
		visible[it.sum]++
	}
	var replaced []item
	for _, it := range slices.Backward(l.logged) { // of those that are alike, it is the latest that are kept
		visible[it.sum]--
		if visible[it.sum] < 0 {
			replaced = append(replaced, it)
		}
	}
	return load(ctx, f, l.files, replaced, decode, func(_ item, m history.Message) { visit(m) })
}
