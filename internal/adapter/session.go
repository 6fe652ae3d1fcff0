package adapter

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/agents/claude"
)

// Path returns the log that a request is about.
func (r Request) Path() (string, error) {
	path := r.Log
	if path != "" && r.Subagent != "" {
		path = claude.SubagentLog(path, r.Subagent)
	}
	if !filepath.IsAbs(path) {
		return "", diag.New(diag.SourceUnreadable, "the agent keeps no log of this session").WithHint("compactx works from the log, so let the agent save its sessions.")
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	return resolved, nil
}

// A session is the log of a running agent. Only the agent writes to it.
type session struct {
	agent agentlog.Agent
	path  string

	// These are of the last reading.
	handle *os.File
	stat   fs.FileInfo
	log    agentlog.Log
}

func openSession(req Request) (*session, error) {
	i := slices.IndexFunc(agents.All, func(a agentlog.Agent) bool { return a.Name() == req.Agent })
	if i < 0 {
		return nil, diag.New(diag.InvalidOption, "the agent %q is not known", req.Agent)
	}
	path, err := req.Path()
	return &session{agent: agents.All[i], path: path}, err
}

func (s *session) close() {
	if s.handle != nil {
		_ = s.handle.Close() // it was only read
	}
}

func (s *session) file() agentlog.File {
	return agentlog.File{Path: s.path, Data: s.handle, Size: s.stat.Size()}
}

// read brings s up to date with the log.
func (s *session) read(ctx context.Context) error {
	handle, err := os.Open(s.path)
	if err != nil {
		return diag.Wrap(err, diag.SourceUnreadable, "%s", s.path)
	}
	next := session{agent: s.agent, path: s.path, handle: handle}
	defer next.close()
	if next.stat, err = handle.Stat(); err != nil {
		return diag.Wrap(err, diag.SourceUnreadable, "%s", s.path)
	}
	if s.log != nil && next.stat.Size() == s.stat.Size() && next.stat.ModTime().Equal(s.stat.ModTime()) {
		return nil
	}
	if next.log, err = s.agent.Read(ctx, next.file()); err != nil {
		return err
	}
	*s, next = next, *s
	return nil
}

// holds reports whether the history that was last read has a transaction's checkpoint
// ahead of any reply. It goes by the text, as agents put words of their own around that.
func (s *session) holds(id uuid.UUID) bool {
	for _, m := range s.log.History().Messages {
		if m.Role == history.Assistant {
			break
		}
		for _, part := range m.Parts {
			if found, ok := history.CheckpointID(part.Text); ok && found == id {
				return true
			}
		}
	}
	return false
}

// replies counts those of the model in the history that was last read.
func (s *session) replies() (n int) {
	for _, m := range s.log.History().Messages {
		if m.Role == history.Assistant {
			n++
		}
	}
	return n
}
