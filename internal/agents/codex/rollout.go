package codex

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json/jsontext"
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
	failed          // a turn
)

// An event is a record without its content.
type event struct {
	kind  kind
	items []item // the one that is added, or those that replace the history
	early bool   // the compaction has a summary and no replacement history
	turns int    // that are rolled back

	offset  int64 // in the file that was opened; 0 in an older one
	usage   agentlog.Usage
	failure string // the error's words
	model   string
	window  int
	damaged bool
}

func outline(line jsonl.Line) (e event) {
	payload := line.Get("payload")
	e.damaged = line.Joined || hasLoneSurrogate(line.Raw())
	switch line.Get("type").Text() {
	case "":
		e.damaged = true
	case "response_item":
		e.kind = added
		e.outlineItems(line)
	case "compacted":
		e.kind, e.early = compacted, !payload.Get("replacement_history").IsArray()
		e.outlineItems(line)
		if at := headLength(e.items); at < len(e.items) {
			id, ok := history.CheckpointID(itemsOf(line.Value)[at].Get("content").First().Get("text").Text())
			e.items[at].ours = ok && payload.Get(transactionMember).Is(id.String())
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
				last := payload.Get("info", "last_token_usage") // after an overflow it is made up, and has no input
				e.kind, e.usage = counted, agentlog.Usage{Input: jsonl.Int(last.Get("input_tokens")), Output: jsonl.Int(last.Get("output_tokens"))}
			}
		case "task_complete", "turn_complete":
			e.fail(payload.Get("error"))
		case "error":
			e.fail(payload)
		}
		e.model = payload.Get("thread_settings", "model").Text()
		e.window = max(0, jsonl.Int(payload.Get("info").Or(payload).Get("model_context_window")))
	}
	return e
}

// hasLoneSurrogate finds half of an escaped character, which Codex's parser rejects.
func hasLoneSurrogate(record []byte) bool {
	return bytes.Contains(record, []byte(`\ud`)) && !jsontext.Value(record).IsValid(jsontext.AllowDuplicateNames(true))
}

func (agent) FailureMark() string { return `"error"` }

func (agent) Failure(r jsontree.Value) string { return outline(jsonl.Line{Value: r}).failure }

func (e *event) fail(cause jsontree.Value) {
	if cause.IsObject() {
		e.kind, e.failure = failed, cause.Get("codex_error_info").Text()+" "+cause.Get("message").Text()
	}
}

func (e *event) outlineItems(line jsonl.Line) {
	for i, v := range itemsOf(line.Value) {
		it, err := outlineItem(line.Number, i, v)
		e.items = append(e.items, it)
		e.damaged = e.damaged || err != nil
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
	input  int            // that it counted
	reply  *item          // the last that the model has produced since

	baseline baseline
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
		r.end, err = jsonl.Sift(ctx, data, outline, r.add)
		switch line := r.end.NotUTF8; {
		case err != nil:
			return err
		case !r.meta.Exists():
			return diag.New(diag.InputMalformed, "line 1: the header is damaged")
		case line > 0: // nothing that we could append would help
			return diag.New(diag.InputMalformed, "line %d is not UTF-8, so Codex refuses the whole file", line).
				WithHint(`Replace its bad bytes, keeping the file's length: perl -i.bak -pe 's/[\x80-\xff]/?/g if $. == %d' FILE`, line)
		}
		return nil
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
	if e.damaged {
		return jsonl.ErrSkip
	}
	r.model, r.window = cmp.Or(e.model, r.model), cmp.Or(e.window, r.window)
	for i := range e.items {
		e.items[i].file = r
	}
	e.model = r.model
	r.baseline.note(line.Value)
	if r.path == "" {
		e.offset = line.Offset
	}
	if e.kind == compacted {
		r.reply = nil
	} else if e.kind == added && e.items[0].class == produced {
		r.reply = &e.items[0]
	}
	if e.kind == counted {
		r.usage = jsonl.Detach(line.Get("payload", "info"))
		r.count(e.usage)
	} else if e.kind != silent {
		r.events = append(r.events, e)
	}
	return nil
}

// count gives a usage to its reply. Codex writes it after the reply or after the
// tools' output, and again whenever it hears of a rate limit.
func (r *rollout) count(u agentlog.Usage) {
	if u.Total() > 0 && u.Input != r.input && r.reply != nil {
		r.reply.usage, r.reply, r.input = u, nil, u.Input
	}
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
