package dshlogs

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/agents/dsh"
	"github.com/compactx/compactx/internal/atomicfile"
)

// A log is a session's file, and what its header says.
type log struct {
	path, id string
	parent   string // empty unless it is a subagent: a user's own fork has a parent too
	err      error  // why its header cannot be read
}

func (l log) childOf(parent string) bool { return l.parent != "" && l.parent == parent }

// read returns what use makes of the file at path.
func read[T any](path string, use func(agentlog.File) (T, error)) (none T, err error) {
	// Opened in its folder, a file can be replaced on Windows while it is open.
	handle, err := os.OpenInRoot(filepath.Split(path))
	if err != nil {
		return none, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return none, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	return use(agentlog.File{Path: path, Data: handle, Size: info.Size()})
}

func readHeader(path string) log {
	s, err := read(path, dsh.Identify)
	if err != nil { // DSH names the folder after the session
		return log{path: path, id: filepath.Base(filepath.Dir(path)), err: err}
	}
	if s.Origin != "subagent" {
		s.Parent = ""
	}
	return log{path: path, id: s.ID, parent: s.Parent}
}

func (l log) describe(ctx context.Context) (dsh.Session, error) {
	return read(l.path, func(f agentlog.File) (dsh.Session, error) { return dsh.Describe(ctx, f) })
}

// listing returns the log's line in a list of children.
func (l log) listing(ctx context.Context) subagent.Child {
	s, err := l.describe(ctx)
	if err != nil || l.err != nil {
		return subagent.Child{ID: l.id, State: subagent.Damaged}
	}
	descriptor, _ := recordOf(s).Own()
	return subagent.Child{ID: l.id, Mode: descriptor.Mode, Label: descriptor.Label, State: stateOf(s)}
}

func stateOf(s dsh.Session) subagent.State {
	if s.Lock == "" {
		return subagent.Unknown
	}
	switch locked, err := atomicfile.Locked(s.Lock); {
	case err != nil:
		return subagent.Unknown
	case locked:
		return subagent.Live
	}
	return subagent.Persisted
}

// survey returns the sessions of a project, until ctx is done.
func survey(ctx context.Context, project string) (logs []log) {
	for _, path := range dsh.Logs(project) {
		if ctx.Err() == nil {
			logs = append(logs, readHeader(path))
		}
	}
	return logs
}

// find compares id with the headers. It may be a model's, so it is never part of a path.
func find(ctx context.Context, project, id string) (log, error) {
	logs := slices.DeleteFunc(survey(ctx, project), func(l log) bool { return l.id != id })
	switch {
	case ctx.Err() != nil:
		return log{}, diag.Stopped(ctx)
	case len(logs) == 0:
		return log{}, diag.New(diag.UnknownSession, "").WithHint("List this session's children, and name one of them.")
	case len(logs) > 1:
		return log{}, diag.New(diag.SessionAmbiguous, "%s and %s", logs[0].path, logs[1].path).WithHint("Move the copy out of DSH's folder.")
	}
	return logs[0], logs[0].err
}
