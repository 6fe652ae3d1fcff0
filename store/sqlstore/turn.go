package sqlstore

import (
	"context"

	"github.com/compactx/compactx/history"
)

// floor is the right to work on the session: a turn has it, or maintenance does.
func (s *Session) floor() subject { return subject{"floor", s.name} }

// A Turn is an agent at work on a session, from a request to the last reply.
// It ends with End, or when its process dies.
type Turn struct {
	session        *Session
	floor          *claim
	visibleHistory bool
}

// BeginTurn begins a turn. It returns diag.Busy, without waiting, during
// another turn or [Session.WhileIdle].
func (s *Session) BeginTurn(ctx context.Context) (*Turn, error) {
	floor, err := s.db.claim(ctx, s.floor())
	if err != nil {
		return nil, err
	}
	status, err := s.Status(ctx)
	if err != nil {
		_ = floor.Release(ctx) // the first error says more
		return nil, err
	}
	return &Turn{s, floor, status.VisibleHistory}, nil
}

// Session returns the session that the turn is in.
func (t *Turn) Session() *Session { return t.session }

// VisibleHistory returns the session's standing consent as it was when the turn began.
func (t *Turn) VisibleHistory() bool { return t.visibleHistory }

// Append is [Session.Append], but returns diag.Fenced if the turn has ended,
// or if its process was given up for dead and another has taken over.
func (t *Turn) Append(ctx context.Context, messages ...history.Message) error {
	return t.Deliver(ctx, nil, messages...)
}

// End ends the turn, even if ctx is done. It may be called more than once.
func (t *Turn) End(ctx context.Context) error { return t.floor.Release(ctx) }

// WhileIdle runs work, such as a manual compaction, and lets no turn begin
// until it returns. It returns diag.Busy, without waiting, during a turn or
// other such work. Otherwise it returns what work does.
func (s *Session) WhileIdle(ctx context.Context, work func() error) error {
	floor, err := s.db.claim(ctx, s.floor())
	if err != nil {
		return err
	}
	defer floor.Release(ctx) //nolint:errcheck // it lapses anyway, and must not make finished work look failed
	return work()
}
