package sqlstore

import "context"

// VisibleHistory returns the session's standing consent to be summarised
// without its encrypted reasoning.
func (s *Session) VisibleHistory(ctx context.Context) (bool, error) {
	status, err := s.Status(ctx)
	return status.VisibleHistory, err
}

// SetVisibleHistory gives or withdraws the session's standing consent. Show
// proof.PolicyDisclosure before giving it. A turn that has begun is not affected.
func (s *Session) SetVisibleHistory(ctx context.Context, on bool) error {
	return s.db.change(ctx, `UPDATE compactx_sessions SET visible_history = $1 WHERE key = $2`, on, s.key)
}

// VisibleHistoryDefault returns the consent that a new session starts with.
func (db *DB) VisibleHistoryDefault(ctx context.Context) (on bool, err error) {
	err = db.base.Pool.QueryRowContext(ctx, `SELECT visible_history FROM compactx_defaults`).Scan(&on)
	return on, db.named(ctx, err)
}

// SetVisibleHistoryDefault sets the consent that new sessions start with.
// Those that exist keep theirs.
func (db *DB) SetVisibleHistoryDefault(ctx context.Context, on bool) error {
	return db.change(ctx, `UPDATE compactx_defaults SET visible_history = $1`, on)
}
