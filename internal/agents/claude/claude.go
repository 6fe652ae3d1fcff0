// Package claude reads the transcripts of Claude Code, and writes its compact
// boundaries.
//
// The records of a transcript form a tree, with bookkeeping between them. What
// Claude Code sends is the chain from a leaf up to a root or a boundary, with
// the records that the boundary preserves spliced in after its summary.
//
// A history from here has parts and no wire format. The request that Claude
// Code builds around it cannot be reproduced, and a provider would reject
// signed thinking in any other.
package claude

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// Agent is Claude Code.
var Agent agentlog.Agent = agent{}

// A subagent's log is the deepest: projects/PROJECT/SESSION/subagents/FILE.
var root = agentlog.Root{Variable: "CLAUDE_CONFIG_DIR", Default: ".claude", Logs: []string{"projects"}, Depth: 4}

type agent struct{}

func (agent) Name() string { return "claude" }

// Recognise takes any kind of record, as a transcript has no header. Other
// programs note a session's ID too, on a message or beside a list of them.
func (agent) Recognise(o agentlog.Opening) bool {
	if o.Has("role") || o.Has("messages") {
		return false
	}
	switch o.Text("type") {
	case "file-history-snapshot", "queue-operation": // a long prompt may come before the session's ID
		return true
	}
	return o.Has("parentUuid") || o.Has("isSidechain") || o.Has("type") && (o.Has("sessionId") || o.Has("leafUuid"))
}

func (agent) Find(home agentlog.Home) []string {
	return slices.DeleteFunc(agentlog.Glob(root.In(home), "projects/*/*.jsonl"), func(path string) bool { return named(path) == "" })
}

// named returns the session that a file is named after, if any. Claude Code
// goes by that name, and not by what the records say.
func named(path string) string {
	if id, ok := strings.CutSuffix(filepath.Base(path), ".jsonl"); ok && uuid.Validate(id) == nil {
		return id
	}
	return ""
}

func (agent) Peek(_ context.Context, f agentlog.File) (agentlog.Info, error) {
	opening, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return agentlog.Info{}, err
	}
	tail, err := jsonl.Tail(f.Data, f.Size)
	info, settled := agentlog.Info{ID: named(f.Path)}, false
	for r := range jsonl.Backward(tail) {
		info.Project = cmp.Or(r.Get("cwd").Text(), info.Project)
		last := outline(jsonl.Line{Value: r})
		if rewound := r.Get("explicit").IsTrue(); settled || last.sidechain || !rewound && last.kind <= silent && last.failure == "" {
			continue
		}
		settled = true
		info.Model, info.Window = window(last.model)
		if last.original == "" {
			info.Tokens = last.usage.Total()
		}
	}
	for r := range jsonl.Backward(opening.Bytes) { // the first folder is the project; a session may leave it
		info.Project = cmp.Or(r.Get("cwd").Text(), info.Project)
	}
	return info, err
}

// Resume forks a copy. Otherwise Claude Code would write what follows to a file
// beside it that is named after the session, which may be the original.
func (l *log) Resume(path string) agentlog.Command {
	switch folder := root.Of(path); {
	case l.subagent:
		return agentlog.Command{}
	case folder != "" && named(path) != "":
		return root.Command(folder, l.project, "claude", "--resume", named(path))
	}
	return root.Command("", l.project, "claude", "--resume", path, "--fork-session")
}

// Guard reads the file that each running Claude Code keeps about itself.
// Releases that keep none have no folder for them either.
func (l *log) Guard() (agentlog.Guard, error) {
	var guard agentlog.Guard
	folder := root.Of(l.path)
	if folder == "" {
		return guard, nil
	}
	if _, err := os.Stat(filepath.Join(folder, "sessions")); err != nil && !l.preserves() {
		guard.Runs = agentlog.NodeProgram("claude", "claude-code")
	}
	for _, path := range agentlog.Glob(folder, "sessions/*.json") {
		data, _ := os.ReadFile(path) // it goes when its process ends
		note, _ := jsontree.Parse(data)
		info, err := os.Stat(path)
		pid := jsonl.Int(note.Get("pid"))
		if err == nil && note.Get("sessionId").Is(cmp.Or(named(l.path), l.session)) && !reused(pid, note.Get("procStart").Text()) {
			guard.Holders = append(guard.Holders, agentlog.Holder{PID: pid, At: info.ModTime()})
		}
	}
	return guard, nil
}

// reused reports whether Linux says that a process started at another tick.
func reused(pid int, start string) bool {
	const startField = 19 // of those after the program's name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	return start != "" && len(fields) > startField && string(fields[startField]) != start
}
