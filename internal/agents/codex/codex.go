// Package codex reads the rollout files of Codex, and writes its compacted records.
//
// A rollout is a straight log. What Codex sends is the replacement history of
// the last compacted record, then every later item. A fork or a revert starts
// a new rollout, which continues from a place in an older one.
package codex

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/zframe"
)

// Agent is Codex.
var Agent agentlog.Agent = agent{}

// A rollout is sessions/YEAR/MONTH/DAY/FILE.
var root = agentlog.Root{Variable: "CODEX_HOME", Default: ".codex", Logs: []string{"sessions", "archived_sessions"}, Depth: 4}

type agent struct{}

func (agent) Name() string { return "codex" }

// Recognise also takes the first layout and a compressed rollout, so that Read
// can refuse them by name.
func (agent) Recognise(o agentlog.Opening) bool {
	o = o.Inflated()
	return o.Text("type") == "session_meta" ||
		o.Has("id") && o.Has("timestamp") && o.Has("instructions") && !o.Has("type") && !o.Has("input")
}

func (agent) Find(home agentlog.Home) []string {
	paths := rolloutsIn(root.In(home), "sessions/*/*/*")
	files := current(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		thread, _ := named(path)
		return files[thread] != path
	})
}

func (agent) Peek(_ context.Context, f agentlog.File) (agentlog.Info, error) {
	meta := header(f.Data, f.Size)
	info := agentlog.Info{ID: meta.Get("id").Text(), Project: meta.Get("cwd").Text(), Subagent: meta.Get("source", "subagent").Exists()}
	if zframe.Starts(f.Data) {
		return info, nil
	}
	tail, err := jsonl.Tail(f.Data, f.Size)
	settled, latest := false, agentlog.Usage{}
	for r := range jsonl.Backward(tail) {
		e := outline(jsonl.Line{Value: r})
		info.Model, info.Window = cmp.Or(info.Model, e.model), cmp.Or(info.Window, e.window)
		switch {
		case settled, e.kind == silent, e.kind == started:
		case e.kind == counted && e.usage.Total() > 0:
			latest = cmp.Or(latest, e.usage)
		case e.kind == added && e.items[0].class == produced:
			settled, info.Tokens = true, latest.Total()
		default:
			settled = true
		}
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
