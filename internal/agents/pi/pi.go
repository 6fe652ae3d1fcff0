// Package pi reads the session files of the pi coding agent, versions 1 to 3,
// and writes its compaction entries.
//
// A file is a header and then entries, which form a tree. What pi sends is the
// path from the root to the last line, cut at the last compaction on it.
package pi

import (
	"context"
	"path/filepath"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
)

// Agent is pi.
var Agent agentlog.Agent = agent{}

type agent struct{}

func (agent) Name() string { return "pi" }

// Recognise tells pi's header from DSH's, which has the same type, by its time.
func (agent) Recognise(o agentlog.Opening) bool {
	return o.Text("type") == "session" && o.Has("id") && !o.Has("createdAt")
}

func (agent) Find(home agentlog.Home) []string {
	paths := agentlog.Glob(home.Folder("PI_CODING_AGENT_DIR", ".pi", "agent"), "sessions/*/*.jsonl")
	if dir := home.Getenv("PI_CODING_AGENT_SESSION_DIR"); dir != "" {
		paths = append(paths, agentlog.Glob(dir, "*.jsonl")...)
	}
	return paths
}

func (agent) Peek(_ context.Context, f agentlog.File) (agentlog.Info, error) {
	header, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return agentlog.Info{}, err
	}
	info := agentlog.Info{ID: header.Text("id"), Project: header.Text("cwd")}
	tail, err := jsonl.Tail(f.Data, f.Size)
	for r := range jsonl.Backward(tail) {
		if t := r.Get("type"); t.Is("thinking_level_change") || t.Is("session_info") || t.Is("label") {
			continue
		}
		if e := outline(jsonl.Line{Value: r}); e.kind == spoken {
			info.Model, info.Tokens = e.model, e.usage.Total()
		}
		break
	}
	return info, err
}

func (l *log) Resume(path string) agentlog.Command {
	command := agentlog.Command{Args: []string{"pi", "--session", path}}
	if filepath.IsAbs(l.cwd) {
		command.Dir = l.cwd
	}
	return command
}

// Guard can only look for pi itself, which keeps no lock and no open file.
func (*log) Guard() (agentlog.Guard, error) {
	return agentlog.Guard{Runs: agentlog.NodeProgram("pi", "pi-coding-agent")}, nil
}
