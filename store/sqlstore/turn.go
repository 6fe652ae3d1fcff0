package sqlstore

import (
	"context"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

// floor is the right to work on the session: a turn has it, or maintenance does.
func (s *Session) floor() subject { return subject{"floor", s.name} }

// A Turn is an agent at work on a session, from a request to the last reply.
// It ends with End, or when its process dies.
//
// As a [txn.Source] it is its session, under the policy that the turn began with.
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
	visibleHistory, err := s.VisibleHistory(ctx)
	if err != nil {
		_ = floor.Release(ctx) // the first error says more
		return nil, err
	}
	return &Turn{s, floor, visibleHistory}, nil
}

// VisibleHistory returns the session's standing consent as it was when the turn
// began. Once the turn has ended, it returns that consent as it is.
func (t *Turn) VisibleHistory(ctx context.Context) (bool, error) {
	if t.floor.released.Load() {
		return t.session.VisibleHistory(ctx)
	}
	return t.visibleHistory, nil
}

// ID implements [txn.Source].
func (t *Turn) ID() string { return t.session.ID() }

// Snapshot implements [txn.Source].
func (t *Turn) Snapshot(ctx context.Context) (txn.Snapshot, error) { return t.session.Snapshot(ctx) }

// Apply implements [txn.Source].
func (t *Turn) Apply(ctx context.Context, r history.Replacement) error {
	return t.session.Apply(ctx, r)
}

// Prune is [Session.Prune].
func (t *Turn) Prune(ctx context.Context, keep int, shorten func(text string) string) (int, error) {
	return t.session.Prune(ctx, keep, shorten)
}

// WhileIdle is [Session.WhileIdle], so it returns diag.Busy until the turn ends.
func (t *Turn) WhileIdle(ctx context.Context, work func() error) error {
	return t.session.WhileIdle(ctx, work)
}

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

// InUse reports whether any process has a turn, or other work, open on the
// session. It keeps neither from beginning.
func (s *Session) InUse(ctx context.Context) (bool, error) {
	_, alive, err := s.db.holder(ctx, s.floor())
	return alive, err
}
