package txn

import (
	"context"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// A Source is a history that its host lets the engine compact.
type Source interface {
	// ID names the source in the journal. Two sources with the same ID are the
	// same history: they share one lease, and one finishes the other's commit.
	ID() string

	// Snapshot returns the history as it is now. The engine does not change
	// it, and neither may the source afterwards.
	Snapshot(ctx context.Context) (Snapshot, error)

	// Apply makes the replacement durable, in one step that is atomic with
	// appends. If the source has applied r.ID before, it does nothing and
	// returns nil. If it no longer holds what r replaces, it returns
	// diag.SourceChanged. [history.History.Replace] does both checks.
	//
	// Return diag.WriteFailed, or another code that [fsm.Refused] accepts,
	// only when the history is certainly as it was. Any other error leaves
	// the transaction committing, and the next run calls Apply again.
	Apply(ctx context.Context, r history.Replacement) error
}

// A Snapshot is a history at one moment.
type Snapshot struct {
	History history.History
	// Generation, unless empty, differs between any two snapshots of a source
	// whose histories differ. It saves comparing their content.
	Generation string
	// PreviewOf is set by [Preview], to the ID of the source that it reads. A
	// type that wraps a preview passes it on.
	PreviewOf string
	// ReadFrom names where the history was read, if Apply writes somewhere else.
	// It is journaled, so that the audit finds the transaction by either name.
	ReadFrom string
}

// An Archive is a source that keeps what its checkpoints replaced.
type Archive interface {
	Source

	// Replaced calls visit with each message that is no longer visible because
	// of a compaction, oldest first.
	Replaced(ctx context.Context, visit func(history.Message)) error

	// Restore puts back what the checkpoint of transaction id replaced, and
	// keeps every message that came after it. If it cannot keep them, it
	// returns diag.UndoRefused. If the history does not start with that
	// checkpoint, it does nothing and returns nil. Its errors mean what those
	// of Apply do.
	Restore(ctx context.Context, id uuid.UUID) error
}

// A Slice is a source that holds its history in memory. It is safe for
// concurrent use.
type Slice struct {
	id string

	mu      sync.Mutex
	history history.History
	applied map[uuid.UUID]bool // all of them, since an owner that stalled may come back at any time
}

// NewSlice returns a source with the given ID that starts as h.
func NewSlice(id string, h history.History) *Slice {
	s := &Slice{id: id, applied: map[uuid.UUID]bool{}}
	s.Set(h)
	return s
}

// ID implements [Source].
func (s *Slice) ID() string { return s.id }

// History returns the history as it is now.
func (s *Slice) History() history.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return clipped(s.history)
}

// Append adds messages to the end of the history.
func (s *Slice) Append(messages ...history.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Messages = append(s.history.Messages, messages...)
}

// Set replaces the whole history.
func (s *Slice) Set(h history.History) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = clipped(h)
}

// clipped keeps whoever appends to the messages of h from writing over ours.
func clipped(h history.History) history.History {
	h.Messages = slices.Clip(h.Messages)
	return h
}

// Snapshot implements [Source].
func (s *Slice) Snapshot(context.Context) (Snapshot, error) {
	return Snapshot{History: s.History()}, nil
}

// Apply implements [Source].
func (s *Slice) Apply(_ context.Context, r history.Replacement) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.applied[r.ID] {
		return nil
	}
	if s.history, err = s.history.Replace(r); err == nil {
		s.applied[r.ID] = true
	}
	return err
}

// absent stands in for a source of which only the ID is known.
type absent string

func (a absent) ID() string { return string(a) }

func (absent) Snapshot(context.Context) (Snapshot, error) { return Snapshot{}, nil }

func (absent) Apply(context.Context, history.Replacement) error { return diag.SourceUnreadable }
