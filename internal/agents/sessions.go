package agents

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/zframe"
)

const (
	// minIDPrefix keeps a mistyped file name from being taken for a session.
	minIDPrefix = 8
	// measureTime is how long a list waits for the size of one session.
	measureTime = 10 * time.Second
	// readBytes bounds the logs that are being read whole at once. A larger one is read
	// alone, and so is one that may inflate to that.
	readBytes = 64 << 20
)

// A Session is a log in the place where its agent keeps them.
type Session struct {
	Agent string `json:"agent"`
	ID    string `json:"id"`
	// ShortID is the shortest start of the ID that [Find] takes for it.
	ShortID string `json:"short_id"`
	// About is its title, or the start of the first thing that the person typed.
	About    string    `json:"about,omitzero"`
	Path     string    `json:"path"`
	Project  string    `json:"project"`
	Modified time.Time `json:"modified"`
	Model    string    `json:"model,omitzero"`
	// Tokens is the size of the history: as its provider last reported it or,
	// if it has changed since, as a plan gives it.
	Tokens int `json:"tokens"`
	Window int `json:"window,omitzero"` // if the log says
	// Stuck says why its provider refuses it, if the log ends so.
	Stuck history.Refusal `json:"stuck,omitzero"`
	// Problem says why the log could not be read, if it could not.
	Problem *diag.Error `json:"problem,omitzero"`

	agent    agentlog.Agent
	subagent bool
	counts   history.Counts
}

// WindowOr is [history.History.WindowOr] for the session.
func (s Session) WindowOr(listed int) int {
	return history.History{Window: s.Window, Counts: s.counts}.WindowOr(listed)
}

// Sessions lists the sessions of every agent, the latest first, without those
// of subagents. It reads only the two ends of each log, and leaves the rest to [Describe].
func Sessions(ctx context.Context, home agentlog.Home) ([]Session, error) {
	sessions, err := survey(ctx, home)
	abbreviate(sessions)
	return slices.DeleteFunc(sessions, func(s Session) bool { return s.subagent }), err
}

// abbreviate gives each session its ShortID.
func abbreviate(sessions []Session) {
	ids := make([]string, len(sessions))
	for i, s := range sessions {
		ids[i] = s.ID
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for i, s := range sessions {
		at, _ := slices.BinarySearch(ids, s.ID)
		// DSH starts every ID with the same word.
		length := len(s.ID) - len(strings.TrimPrefix(s.ID, "session-")) + minIDPrefix
		if len(s.ID) <= 2*minIDPrefix { // a name, rather than a random ID
			length = len(s.ID)
		}
		for _, other := range ids[max(0, at-1):min(len(ids), at+2)] {
			for other != s.ID && length < len(s.ID) && strings.HasPrefix(other, s.ID[:length]) {
				length++
			}
		}
		sessions[i].ShortID = strings.ToValidUTF8(s.ID[:min(length, len(s.ID))], "")
	}
}

// Find returns the path of the session whose ID is id, or starts with it. It
// returns "" if there is none.
func Find(ctx context.Context, home agentlog.Home, id string) (string, error) {
	sessions, err := survey(ctx, home)
	if err != nil || id == "" {
		return "", err
	}
	matches := slices.DeleteFunc(slices.Clone(sessions), func(s Session) bool { return s.ID != id })
	if len(matches) == 0 && len(id) >= minIDPrefix {
		matches = slices.DeleteFunc(sessions, func(s Session) bool { return !strings.HasPrefix(s.ID, id) })
	}
	switch len(matches) {
	case 0:
		return "", nil
	case 1:
		return matches[0].Path, nil
	}
	return "", diag.New(diag.SessionAmbiguous, "%s and %s", matches[0].Path, matches[1].Path)
}

func survey(ctx context.Context, home agentlog.Home) (sessions []Session, _ error) {
	for _, agent := range All {
		for _, path := range agent.Find(home) {
			sessions = append(sessions, Session{Agent: agent.Name(), Path: path, agent: agent})
		}
	}
	if err := readEach(ctx, sessions, func(s *Session, f agentlog.File) error { return s.peek(ctx, f) }); err != nil {
		return nil, err
	}
	slices.SortFunc(sessions, func(a, b Session) int { return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path)) })
	return slices.CompactFunc(sessions, func(a, b Session) bool { return a.Path == b.Path }), nil
}

// Describe gives each session its About, and its size, window and refusal where the
// ends of its log do not tell them. That may take all of the log.
func Describe(ctx context.Context, sessions []Session) error {
	room := semaphore.NewWeighted(readBytes)
	return readEach(ctx, sessions, func(s *Session, f agentlog.File) error { return s.describe(ctx, f, room) })
}

// readEach calls read with the log of each session, several at once. The first error
// for a session is its Problem.
func readEach(ctx context.Context, sessions []Session, read func(*Session, agentlog.File) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range sessions {
		group.Go(func() error {
			if s := &sessions[i]; ctx.Err() == nil {
				s.Problem = cmp.Or(s.Problem, diag.Of(s.open(read)))
			}
			return nil
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return diag.Of(err)
	}
	return nil
}

func (s *Session) open(read func(*Session, agentlog.File) error) error {
	stat, err := os.Stat(s.Path)
	if err != nil || !stat.Mode().IsRegular() { // opening a pipe would wait for its writer
		return diag.Wrap(err, diag.SourceUnreadable, "%s", s.Path)
	}
	handle, err := os.Open(s.Path)
	if err != nil {
		return diag.Wrap(err, diag.SourceUnreadable, "%s", s.Path)
	}
	defer handle.Close()
	s.Modified = stat.ModTime()
	return read(s, agentlog.File{Path: s.Path, Data: handle, Size: stat.Size()})
}

func (s *Session) peek(ctx context.Context, f agentlog.File) error {
	info, err := s.agent.Peek(ctx, f)
	s.ID, s.Project, s.Model, s.Tokens, s.Window, s.subagent = info.ID, info.Project, info.Model, info.Tokens, info.Window, info.Subagent
	s.counts.Accepted = info.Tokens
	return err
}

func (s *Session) describe(ctx context.Context, f agentlog.File, room *semaphore.Weighted) error {
	s.About = agentlog.Topic(s.agent, f)
	if s.Problem != nil || s.Tokens > 0 && !agentlog.WasTooLong(s.agent, f) {
		return nil
	}
	weight := min(f.Size, readBytes)
	if zframe.Starts(f.Data) {
		weight = readBytes
	}
	if err := room.Acquire(ctx, weight); err != nil {
		return err
	}
	defer room.Release(weight)
	err := s.measure(ctx, f)
	if diag.CodeOf(err) == diag.InputOversize {
		runtime.GC() // or the next such log would take as much again
	}
	return err
}

// measure reads a log whole.
func (s *Session) measure(ctx context.Context, f agentlog.File) error {
	ctx, cancel := context.WithTimeout(ctx, measureTime)
	defer cancel()
	log, err := s.agent.Read(ctx, f)
	if ctx.Err() != nil {
		return diag.New(diag.InputOversize, "not measured within %s", measureTime).WithHint("Name the session to any other command, which reads it all.")
	} else if err != nil {
		return err
	}
	h := log.History()
	s.Model, s.Tokens, s.Window, s.Stuck = cmp.Or(h.Model, s.Model), h.Tokens(), cmp.Or(h.Window, s.Window), h.Stuck
	s.counts = history.Counts{Accepted: h.Counts.Accepted, Refused: h.Counts.Refused}
	return nil
}
