// Package file makes a file a source for the engine: a request body, an array
// or JSON Lines of messages, or the session log of a coding agent. It tells
// which from the content.
//
// Every change is written to a new file that then takes the old one's name, so
// a crash leaves one or the other. A log's new file is the old one's bytes
// followed by the agent's own kind of compaction records.
package file

import (
	"context"
	"io"
	"sync"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/txn"
)

// Standard is the path that stands for standard input or output.
const Standard = "-"

// Options say where a [Source] writes. The zero value changes the file in
// place and keeps nothing for undo.
type Options struct {
	// Output is the path to write the result to, leaving the input alone. Only
	// its owner can read the file.
	Output string
	// Overwrite lets Output be any file. Without it, one that exists must be empty, a
	// copy of the input, or an earlier result that has not changed since.
	Overwrite bool
	// Stdin and Stdout are what [Standard] stands for; by default, the process's.
	Stdin  io.Reader
	Stdout io.Writer
	// KeepDir is the folder that keeps what each compaction removed from its
	// file. Restore and Replaced need it, unless the file is a log.
	KeepDir string
	// Closed says that no agent has the session open. It matters only for
	// agents that give no sign of that themselves.
	Closed bool
}

// A Source is a file that holds a history. It is safe for concurrent use.
type Source struct {
	id                string
	in                input
	target            string // the file to write; empty if that is a stream, or there is none
	stream            *stream
	closed, overwrite bool
	keep              keep
	fs                atomicfile.FS

	mu     sync.Mutex
	last   *content     // the latest that was read
	unlock func() error // of the agent's lock, while it is held
}

var _ txn.Archive = (*Source)(nil)

// Open returns the source at path. It reads only a stream at once; a file's
// content is first looked at by Snapshot.
func Open(path string, opts Options) (*Source, error) {
	in, err := openInput(path, opts.Stdin)
	if err != nil {
		return nil, err
	}
	s := &Source{in: in, target: in.path, closed: opts.Closed, overwrite: opts.Overwrite, keep: keep(opts.KeepDir), fs: atomicfile.OS}
	if opts.Output != "" {
		if s.target, s.stream, err = openOutput(opts.Output, opts.Stdout); err != nil {
			return nil, err
		}
	}
	s.id = s.target
	if s.id == "" {
		s.id, err = in.digest()
	}
	return s, err
}

// ID implements [txn.Source]. It is the absolute path of the file that Apply
// writes, or else a digest of the input.
func (s *Source) ID() string { return s.id }

// InPlace reports whether Apply changes the file that was opened.
func (s *Source) InPlace() bool { return s.target != "" && s.target == s.in.path }

// Snapshot implements [txn.Source]. It parses the file only if a byte of it
// has changed since the last time.
func (s *Source) Snapshot(ctx context.Context) (snapshot txn.Snapshot, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.read(ctx, func(_ *opened, c *content) error {
		snapshot = txn.Snapshot{History: c.history, Generation: s.stream.tag() + c.stamp.String()}
		if !s.InPlace() {
			snapshot.ReadFrom = s.in.path
		}
		return nil
	})
	return snapshot, err
}

// Sent returns the history as its agent sends it. That is the snapshot's, unless
// the snapshot has raw messages in place of an encrypted summary of them.
func (s *Source) Sent(ctx context.Context) (sent history.History, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.read(ctx, func(_ *opened, c *content) error {
		sent = c.history
		if c.log != nil {
			sent = agentlog.Sent(c.log)
		}
		return nil
	})
	return sent, err
}

// Kind names the agent whose log the file is, or else the format of its
// messages. It is empty until the file has been read.
func (s *Source) Kind() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		return ""
	}
	return s.last.kind
}

// KeepsOriginals reports whether the file itself holds the messages that were
// replaced, as an agent's log does. It is false until the file has been read.
func (s *Source) KeepsOriginals() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last != nil && s.last.log != nil
}

// Close releases the agent's lock, if [Source.Claim] took it.
func (s *Source) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlock == nil {
		return nil
	}
	unlock := s.unlock
	s.unlock = nil
	return unlock()
}

// read calls use with the input as it is now.
func (s *Source) read(ctx context.Context, use func(*opened, *content) error) error {
	f, err := s.in.open()
	if err != nil {
		return err
	}
	defer f.close()
	c, err := load(ctx, f.File, s.last)
	if err != nil {
		return err
	}
	s.last = c
	return use(f, c)
}
