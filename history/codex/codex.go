// Package codex reads the rollout files of Codex, and writes its compacted records.
//
// A rollout is a straight log. What Codex sends is the replacement history of
// the last compacted record, then every later item. A fork or a revert starts
// a new rollout, which continues from a place in an older one.
package codex

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// Agent is Codex.
var Agent agentlog.Agent = agent{}

// A rollout is sessions/YEAR/MONTH/DAY/FILE.
var root = agentlog.Root{Variable: "CODEX_HOME", Default: ".codex", Logs: []string{"sessions", "archived_sessions"}, Depth: 4}

type agent struct{}

func (agent) Name() string { return "codex" }

// Recognise also takes the first layout, so that Read can refuse it by name.
func (agent) Recognise(o agentlog.Opening) bool {
	return o.Text("type") == "session_meta" ||
		o.Has("id") && o.Has("timestamp") && o.Has("instructions") && !o.Has("type") && !o.Has("input")
}

var fileName = regexp.MustCompile(`^rollout-.*-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?\.jsonl$`)

// named returns the thread that a file is named after, and the file's own ID.
// They differ after a revert. IDs sort by when they were made.
func named(path string) (thread, rollout string) {
	if match := fileName.FindStringSubmatch(filepath.Base(path)); match != nil {
		return match[1], cmp.Or(match[2], match[1])
	}
	return "", ""
}

func rollouts(folder string) []string {
	return slices.Concat(agentlog.Glob(folder, "sessions/*/*/*/rollout-*.jsonl"), agentlog.Glob(folder, "archived_sessions/rollout-*.jsonl"))
}

// current returns the file that each thread goes on in.
func current(paths []string) map[string]string {
	files := map[string]string{}
	for _, path := range paths {
		thread, rollout := named(path)
		if _, other := named(files[thread]); other == "" && thread != "" || rollout != thread && (other == thread || rollout > other) {
			files[thread] = path
		}
	}
	return files
}

func (agent) Find(home agentlog.Home) []string {
	paths := agentlog.Glob(root.In(home), "sessions/*/*/*/rollout-*.jsonl")
	files := current(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		thread, _ := named(path)
		return files[thread] != path
	})
}

// header returns the payload of a rollout's first record, if it has one.
func header(r io.Reader) jsontree.Value {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, jsonl.MaxLineBytes)
	for lines.Scan() {
		if line := jsonl.Trim(lines.Bytes()); len(line) > 0 {
			first, _ := jsontree.Parse(line)
			return first.Get("payload")
		}
	}
	return jsontree.Value{}
}

func headerAt(path string) jsontree.Value {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return jsontree.Value{}
	}
	f, err := os.Open(path)
	if err != nil {
		return jsontree.Value{}
	}
	defer f.Close()
	return header(f)
}

func (agent) Peek(_ context.Context, f agentlog.File) (agentlog.Info, error) {
	meta := header(f.Reader())
	info := agentlog.Info{ID: meta.Get("id").Text(), Project: meta.Get("cwd").Text(), Subagent: meta.Get("source", "subagent").Exists()}
	tail, err := jsonl.Tail(f.Data, f.Size)
	settled := false
	for r := range jsonl.Backward(tail) {
		e := outline(jsonl.Line{Value: r})
		info.Model, info.Window = cmp.Or(info.Model, e.model), cmp.Or(info.Window, e.window)
		// After an overflow, the count is a made-up one without input.
		if last := r.Get("payload", "info", "last_token_usage"); !settled && jsonl.Int(last.Get("input_tokens")) > 0 {
			info.Tokens = jsonl.Int(last.Get("total_tokens"))
		}
		settled = settled || e.kind == counted || e.kind == added || e.kind == compacted || e.kind == rolledBack
	}
	return info, err
}

// Resume has no command for a copy: Codex resumes only from its own folder.
func (l *log) Resume(path string) agentlog.Command {
	folder := root.Of(path)
	if thread, _ := named(path); folder == "" || thread != l.thread {
		return agentlog.Command{}
	}
	return root.Command(folder, l.project, "codex", "resume", l.thread)
}

// Guard names the lock that Codex holds on a thread. Releases that take none
// have no folder for locks either.
func (l *log) Guard() (guard agentlog.Guard, err error) {
	folder := root.Of(l.path)
	thread, rollout := named(l.path)
	if folder == "" || thread == "" {
		return guard, nil
	}
	paths := rollouts(folder)
	if latest := current(paths)[thread]; latest != "" {
		if _, id := named(latest); id != rollout {
			return guard, diag.New(diag.SessionSuperseded, "%s", latest)
		}
	}
	guard.Needed = func() (size int64) {
		for _, path := range paths {
			if base := headerAt(path).Get("history_base"); base.Get("thread_id").Is(rollout) {
				size = max(size, int64(jsonl.Int(base.Get("end_byte_offset"))))
			}
		}
		return size
	}
	locks := filepath.Join(folder, "thread-writer-locks")
	if _, err := os.Stat(locks); err == nil {
		guard.Lock = filepath.Join(locks, thread+".lock")
	} else {
		guard.Runs = agentlog.NodeProgram("codex", "@openai/codex")
	}
	return guard, nil
}
