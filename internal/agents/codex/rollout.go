package codex

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/zframe"
)

// A kind is what a record means for the history.
type kind uint8

const (
	silent     kind = iota
	started         // a turn
	added           // an item
	compacted       // everything before it
	rolledBack      // some turns
	counted         // the tokens in use
)

// An event is a record without its content.
type event struct {
	kind  kind
	items []item // the one that is added, or those that replace the history
	early bool   // the compaction has a summary and no replacement history
	turns int    // that are rolled back

	model  string
	window int
	err    error
}

func outline(line jsonl.Line) (e event) {
	payload := line.Get("payload")
	switch line.Get("type").Text() {
	case "":
		e.err = line.Malformed("a record without a type")
	case "response_item":
		e.kind = added
		e.outlineItems(line)
	case "compacted":
		e.kind, e.early = compacted, !payload.Get("replacement_history").IsArray()
		e.outlineItems(line)
		first := payload.Get("replacement_history").First().Get("content").First()
		if id, ok := history.CheckpointID(first.Get("text").Text()); ok && payload.Get(transactionMember).Is(id.String()) {
			e.items[0].ours = true
		}
	case "turn_context":
		e.model = payload.Get("model").Text()
	case "event_msg":
		switch payload.Get("type").Text() {
		case "task_started", "turn_started":
			e.kind = started
		case "thread_rolled_back":
			e.kind, e.turns = rolledBack, jsonl.Int(payload.Get("num_turns"))
		case "token_count":
			if payload.Get("info").IsObject() {
				e.kind = counted
			}
		}
		e.model = payload.Get("thread_settings", "model").Text()
		e.window = max(0, jsonl.Int(payload.Get("info").Or(payload).Get("model_context_window")))
	}
	return e
}

func (e *event) outlineItems(line jsonl.Line) {
	for i, v := range itemsOf(line.Value) {
		it, err := outlineItem(line.Number, i, v)
		e.items = append(e.items, it)
		if err != nil {
			e.err = line.Malformed("an item without its type, role or content")
		}
	}
}

// A rollout is one file of a thread's history, or as much of it as belongs.
type rollout struct {
	path string // empty for the file that is being read
	size int64

	meta    jsontree.Value // the payload of its header
	events  []event
	end     jsonl.End
	next    int  // the ordinal of a further record
	ordered bool // its records have ordinals

	model  string
	window int
	usage  jsontree.Value // the last that was counted
}

func (r *rollout) open(f agentlog.File, use func(io.Reader) error) error {
	if r.path == "" {
		return use(f.Reader())
	}
	base, err := os.Open(r.path)
	if err != nil {
		return diag.Wrap(err, diag.SourceUnreadable, "%s", r.path)
	}
	defer base.Close()
	// Codex compresses a rollout that has been idle, which may still be the base of another.
	err = zframe.Lines(base, jsonl.MaxBytes, func(lines io.Reader) error { return use(io.LimitReader(lines, r.size)) })
	if e := diag.Of(err); e != nil {
		return diag.Wrap(e, e.Code, "%s: %s", r.path, e.Detail)
	}
	return nil
}

func (r *rollout) scan(ctx context.Context, f agentlog.File) error {
	return r.open(f, func(data io.Reader) (err error) {
		r.end, err = jsonl.Scan(ctx, data, outline, r.add)
		if err == nil && !r.meta.Exists() {
			err = diag.New(diag.InputMalformed, "line 1: the header is cut short")
		}
		return err
	})
}

func (r *rollout) add(line jsonl.Line, e event) error {
	if !r.meta.Exists() {
		if err := r.begin(line); err != nil {
			return err
		}
	}
	if ordinal, ok := jsonl.Whole(line.Get("ordinal")); ok {
		r.next, r.ordered = max(r.next, ordinal+1), true
	}
	r.model, r.window = cmp.Or(e.model, r.model), cmp.Or(e.window, r.window)
	for i := range e.items {
		e.items[i].file = r
	}
	if e.kind == counted {
		r.usage = jsonl.Detach(line.Get("payload", "info"))
	} else if e.kind != silent {
		r.events = append(r.events, e)
	}
	return e.err
}

func (r *rollout) begin(line jsonl.Line) error {
	r.meta = jsonl.Detach(line.Get("payload"))
	switch mode := r.meta.Get("history_mode"); {
	case !line.Get("type").Exists() && line.Get("id").Exists():
		return diag.New(diag.VersionUnsupported, "Codex's first layout, which has no compacted record").
			WithHint("Codex itself no longer resumes this session.")
	case !line.Get("type").Is("session_meta") || uuid.Validate(r.meta.Get("id").Text()) != nil:
		return line.Malformed("expected the session's header")
	case mode.Exists() && !mode.Is("paginated") && !mode.Is("legacy"):
		return diag.New(diag.VersionUnsupported, "Codex's history mode %.32q", mode.Text())
	}
	return nil
}

var errNoBase = errors.New("the older rollout is gone")

// base reads the part of an older file that r continues from. It looks in
// Codex's folder and, for files that were copied out of it, beside f.
func (r *rollout) base(ctx context.Context, f agentlog.File) (*rollout, error) {
	place := r.meta.Get("history_base")
	id, size := place.Get("thread_id").Text(), int64(jsonl.Int(place.Get("end_byte_offset")))
	if f.Path == "" {
		return nil, errNoBase
	}
	beside := agentlog.Glob(filepath.Dir(f.Path), "*.jsonl")
	for _, path := range slices.Concat(rollouts(root.Of(f.Path)), beside, rollouts(root.Current())) {
		if _, name := named(path); name != id && (name != "" || !headerAt(path).Get("id").Is(id)) || path == f.Path {
			continue
		}
		base := &rollout{path: path, size: size}
		if err := base.scan(ctx, f); err != nil {
			return nil, err
		}
		if base.end.Size == size && !base.end.Unterminated && base.next <= jsonl.Int(place.Get("end_ordinal_exclusive")) {
			return base, nil
		}
	}
	return nil, errNoBase
}
