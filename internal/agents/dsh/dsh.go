// Package dsh reads the session logs of DeepSeek Harness, formats 0 to 4, and
// writes its compaction brackets.
//
// A log is a header and then numbered events, usually in zstd frames. Each
// event that carries a message is appended to the surface, which is what DSH
// sends, or replaces a run of it.
package dsh

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// The formats in which something that matters here changed.
const (
	formatSeqNames = 3 // a replacement has startSeq and endSeq
	formatLocked   = 3 // every release that writes it takes session.lock
	formatToolRole = 4 // results have their own role, and sources their own kinds
	latestFormat   = 4
)

// Agent is DeepSeek Harness.
var Agent agentlog.Agent = agent{}

type agent struct{}

func (agent) Name() string { return "dsh" }

func (agent) Recognise(o agentlog.Opening) bool {
	o = o.Inflated()
	return o.Text("type") == "session" && o.Has("createdAt")
}

var logName = regexp.MustCompile(`^session(?:\.v(\d+))?\.jsonl(?:\.zstd)?$`)

// formatOf returns the format that a file's name gives, if DSH would read a
// file of that name.
func formatOf(path string) (format int, ok bool) {
	match := logName.FindStringSubmatch(filepath.Base(path))
	if match == nil {
		return 0, false
	}
	format, _ = strconv.Atoi(match[1])
	return format, true
}

// Logs returns the log that DSH uses for each session in a project's folder.
func Logs(project string) (paths []string) {
	for _, dir := range agentlog.Glob(project, "*") {
		if path, _ := live(dir); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// live returns the log that DSH uses in a session's folder. An upgrade leaves
// the older ones behind.
func live(dir string) (path string, format int) {
	for _, candidate := range agentlog.Glob(dir, "session*") {
		if n, ok := formatOf(candidate); ok && (path == "" || n > format) {
			path, format = candidate, n
		}
	}
	return path, format
}

func (agent) Find(home agentlog.Home) []string {
	var paths []string
	for _, project := range agentlog.Glob(home.Folder("DSH_HOME", ".dsh"), "sessions/*") {
		paths = append(paths, Logs(project)...)
	}
	return paths
}

func (agent) Peek(_ context.Context, f agentlog.File) (agentlog.Info, error) {
	head, tail, err := ends(f)
	if err != nil {
		return agentlog.Info{}, err
	}
	first, _, _ := bytes.Cut(head, []byte("\n"))
	header, err := jsontree.Parse(jsonl.Trim(first))
	if err != nil {
		return agentlog.Info{}, err
	}
	info := agentlog.Info{ID: header.Get("id").Text(), Project: header.Get("cwd").Text(), Subagent: header.Get("origin").Is("subagent")}
	for e := range jsonl.Backward(tail) {
		if failure(e.Get("data")) != "" {
			break
		}
		if e.Get("surfaceOp").Exists() {
			info.Model, info.Tokens = e.Get("data", "message", "source", "model").Text(), usage(e.Get("data")).Total()
			break
		}
	}
	info.Window = cmp.Or(window(tail, info.Model), window(head, info.Model))
	if info.Window == 0 {
		info.Tokens = 0 // the window may be given in between
	}
	return info, nil
}

func (agent) FailureMark() string { return `"error"` }

func (agent) Failure(r jsontree.Value) string { return failure(r.Get("data")) }

// window returns the latest window that text gives for a model.
func window(text []byte, model string) (tokens int) {
	for line := range bytes.Lines(text) {
		if !bytes.Contains(line, []byte(`"request/context"`)) {
			continue
		}
		if e, _ := jsontree.Parse(line); e.Get("type").Is("request/context") && e.Get("data", "model").Is(model) {
			tokens = jsonl.Int(e.Get("data", "contextWindow"))
		}
	}
	return tokens
}

// Resume opens DSH's web app, which lists the session. It cannot be given a
// file, so a copy has no command.
func (l *log) Resume(path string) agentlog.Command {
	if _, named := formatOf(path); !named || path != l.path {
		return agentlog.Command{}
	}
	return agentlog.Command{Dir: l.cwd, Args: []string{"dsh", "web"}}
}

func (l *log) Guard() (agentlog.Guard, error) {
	var guard agentlog.Guard
	named, ok := formatOf(l.path)
	if !ok {
		return guard, nil
	}
	dir := filepath.Dir(l.path)
	if path, format := live(dir); format > named {
		return guard, diag.New(diag.SessionSuperseded, "%s", path)
	}
	if store := filepath.Join(dir, "..", "..", ".segments", "sessions.sqlite"); exists(store) {
		return guard, diag.New(diag.SessionSuperseded, "%s", store).WithHint("compactx cannot write DSH's SQLite store; use its proxy instead.")
	}
	if lock := filepath.Join(dir, "session.lock"); l.format >= formatLocked || exists(lock) {
		guard.Lock = lock
	}
	if l.format < formatLocked || runtime.GOOS == "windows" { // where its lock is not a file
		guard.Runs = agentlog.NodeProgram("dsh", "@deepseek-ai/dsh")
	}
	return guard, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
