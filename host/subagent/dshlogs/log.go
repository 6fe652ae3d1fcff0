package dshlogs

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/agentlog"
	"github.com/compactx/compactx/history/dsh"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/jsonl"
)

// headerBytes is how much of a log is read to learn whose it is.
const headerBytes = 16 << 10

// logName matches the names of logs, which sort by their format.
var logName = regexp.MustCompile(`^session(\.v\d)?\.jsonl(\.zstd)?$`)

// A log is a session's file, and what its header says.
type log struct {
	path, id string
	parent   string // empty unless it is a subagent: a user's own fork has a parent too
	err      error  // why its start cannot be read
}

func (l log) childOf(parent string) bool { return l.parent != "" && l.parent == parent }

// describe reads a log, or its first bytes as if a crash had cut it there.
func describe(ctx context.Context, path string, limit int64) (dsh.Session, error) {
	// Opened in its folder, a file can be replaced on Windows while it is open.
	handle, err := os.OpenInRoot(filepath.Split(path))
	if err != nil {
		return dsh.Session{}, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return dsh.Session{}, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	f := agentlog.File{Path: path, Data: handle, Size: min(info.Size(), limit)}
	if opening, err := agentlog.ReadOpening(f.Reader()); err != nil {
		return dsh.Session{}, err
	} else if !dsh.Agent.Recognise(opening) {
		return dsh.Session{}, diag.New(diag.FormatUnknown, "%s does not start as a log of DSH's does", path).
			WithHint("Restore the log's first line.")
	}
	return dsh.Describe(ctx, f)
}

func readHeader(ctx context.Context, path string) log {
	s, err := describe(ctx, path, headerBytes)
	if err != nil { // DSH names the folder after the session
		return log{path: path, id: filepath.Base(filepath.Dir(path)), err: err}
	}
	if s.Origin != "subagent" {
		s.Parent = ""
	}
	return log{path: path, id: s.ID, parent: s.Parent}
}

func (l log) record(ctx context.Context) (subagent.Record, error) {
	s, err := describe(ctx, l.path, jsonl.MaxBytes)
	return recordOf(s), err
}

// survey returns the sessions of a project, until ctx is done.
func survey(ctx context.Context, project string) (logs []log) {
	for _, dir := range agentlog.Glob(project, "*") {
		paths := slices.DeleteFunc(agentlog.Glob(dir, "session*"), func(path string) bool { return !logName.MatchString(filepath.Base(path)) })
		if len(paths) > 0 && ctx.Err() == nil {
			logs = append(logs, readHeader(ctx, slices.Max(paths))) // an upgrade leaves the older ones behind
		}
	}
	return logs
}

// find compares id with the headers. It may be a model's, so it is never part of a path.
func find(ctx context.Context, project, id string) (log, error) {
	logs := slices.DeleteFunc(survey(ctx, project), func(l log) bool { return l.id != id })
	switch {
	case ctx.Err() != nil:
		return log{}, diag.Of(ctx.Err())
	case len(logs) == 0:
		return log{}, diag.New(diag.UnknownSession, "").WithHint("List this session's children, and name one of them.")
	case len(logs) > 1:
		return log{}, diag.New(diag.SessionAmbiguous, "%s and %s", logs[0].path, logs[1].path).WithHint("Move the copy out of DSH's folder.")
	}
	return logs[0], logs[0].err
}

// summarySeq returns the seq of a transaction's compaction/summary event, which
// is what DSH reports of its own compactions.
func summarySeq(ctx context.Context, path string, id uuid.UUID) (seq int64, err error) {
	handle, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer handle.Close()
	var lines io.Reader = handle
	if filepath.Ext(path) == ".zstd" {
		decoder, err := zstd.NewReader(handle)
		if err != nil {
			return 0, err
		}
		defer decoder.Close()
		lines = decoder
	}
	name := id.String()
	_, err = jsonl.Scan(ctx, lines, func(e jsonl.Line) bool {
		return e.Get("type").Is("compaction/summary") && e.Get("data", "compactionId").Is(name)
	}, func(e jsonl.Line, ours bool) error {
		if ours {
			seq = int64(jsonl.Int(e.Get("seq")))
		}
		return nil
	})
	return seq, err
}
