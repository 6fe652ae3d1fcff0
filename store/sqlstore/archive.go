package sqlstore

import (
	"context"
	"database/sql"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

// SessionPrefix and a session's name make its ID in the journal.
const SessionPrefix = "session:"

var _ txn.Archive = (*Session)(nil)

// ID implements [txn.Source].
func (s *Session) ID() string { return SessionPrefix + s.name }

// Snapshot implements [txn.Source].
func (s *Session) Snapshot(ctx context.Context) (snapshot txn.Snapshot, err error) {
	err = s.db.view(ctx, func(tx *sql.Tx) error {
		status, err := s.status(ctx, tx)
		if err != nil {
			return err
		}
		v, err := s.surface(ctx, tx)
		v.Model, v.Window = status.Route.Model, status.Route.Window
		snapshot = txn.Snapshot{History: v.History, Generation: status.Generation}
		return err
	})
	return snapshot, err
}

// A Compaction is a replacement as the session's log records it.
type Compaction struct {
	Seq      int64 // of the checkpoint, among the log's entries
	Messages int   // that it replaced
	Tokens   int   // in those messages
}

// Compaction returns what transaction id did to the session, and false if the
// session never applied it.
func (s *Session) Compaction(ctx context.Context, id uuid.UUID) (Compaction, bool, error) {
	c, ok, err := s.compaction(ctx, s.db.base.Pool, id)
	return c, ok, s.db.named(ctx, err)
}

func (s *Session) compaction(ctx context.Context, q querier, id uuid.UUID) (c Compaction, ok bool, err error) {
	err = q.QueryRowContext(ctx, `SELECT seq, messages, tokens FROM compactx_compactions WHERE session = $1 AND txn = $2`, s.key, id[:]).
		Scan(&c.Seq, &c.Messages, &c.Tokens)
	if errors.Is(err, sql.ErrNoRows) {
		return c, false, nil
	}
	return c, err == nil, err
}

// Apply implements [txn.Source]. If this process has lost its lease on the
// session, or its turn, it returns [diag.Fenced].
func (s *Session) Apply(ctx context.Context, r history.Replacement) error {
	return s.edit(ctx, func(e *edit) error {
		if _, applied, err := s.compaction(ctx, e.tx, r.ID); err != nil || applied {
			return err
		}
		v, err := s.surface(ctx, e.tx)
		if err != nil || v.Holds(r) {
			return err
		}
		after, err := v.Replace(r)
		if err != nil {
			return err
		}
		// What was restated shares the place of its checkpoint, and a place is hidden
		// whole. So any of that which is kept has to be written again.
		hidden := r.Count
		for 0 < hidden && hidden < len(v.places) && v.places[hidden] == v.places[hidden-1] {
			hidden++
		}
		opening := 1 + len(v.Restated(r.Count)) + hidden - r.Count
		if err := e.checkpoint(ctx, r.ID, v.places[:hidden], after.Messages[:opening]); err != nil {
			return err
		}
		for i := hidden; i < len(v.Messages); i++ {
			if err := e.unbind(ctx, v.places[i], v.Messages[i]); err != nil {
				return err
			}
		}
		return e.fence(ctx)
	})
}

// checkpoint puts a checkpoint, with the state that is restated after it, for the
// messages at the given places, and records that.
func (e *edit) checkpoint(ctx context.Context, id uuid.UUID, places []int64, opening []history.Message) error {
	place := -e.id // before everything, if it replaces nothing
	if len(places) > 0 {
		place = places[len(places)-1]
		if err := e.shadow(ctx, kindMessage, places[0], place, compacted); err != nil {
			return err
		}
	}
	_, err := exec(ctx, e.tx, `INSERT INTO compactx_compactions (session, txn, seq, messages, tokens) VALUES ($1, $2, $3, $4, $5)`,
		e.key, id[:], e.id, len(places), -e.tokens)
	if err != nil {
		return err
	}
	return e.put(ctx, place, place, compacted, opening...)
}

// fence stops an owner that was given up for dead, and has come back.
func (e *edit) fence(ctx context.Context) error {
	return e.db.fence(ctx, e.tx, chainOf(e.ID()), e.floor())
}

// Replaced implements [txn.Archive]. It also visits each message whose results
// were pruned, as it was before.
func (s *Session) Replaced(ctx context.Context, visit func(history.Message)) error {
	for e, err := range stream[entry](ctx, s.db.base.Pool, `
		SELECT `+entryColumns+` FROM compactx_entries
		WHERE session = $1 AND reason IN ($2, $3)
		AND shadowed NOT IN (SELECT seq FROM compactx_compactions WHERE session = $1 AND undone)
		ORDER BY place, seq`, s.key, compacted, pruned) {
		if err != nil {
			return s.db.named(ctx, err)
		}
		m, err := e.message()
		if err != nil {
			return err
		}
		visit(m)
	}
	return nil
}

// Restore implements [txn.Archive]. Reasoning is Bound to all that came before
// it. So the messages that the compaction kept get theirs back, unless a result
// has been pruned since, and those that came later lose theirs.
func (s *Session) Restore(ctx context.Context, id uuid.UUID) error {
	return s.edit(ctx, func(e *edit) error {
		v, err := s.surface(ctx, e.tx)
		if err != nil || !v.Holds(history.Replacement{ID: id}) {
			return err
		}
		c, ok, err := s.compaction(ctx, e.tx, id)
		if err != nil {
			return err
		} else if !ok {
			return diag.New(diag.OriginalMissing, "the checkpoint was made in another session")
		} else if v.places[0] > c.Seq {
			return diag.New(diag.UndoRefused, "the session was cleared, and this is a copy of the checkpoint")
		}
		if err := e.put(ctx, v.places[0], v.places[0], undone); err != nil {
			return err
		}
		if err := e.bringBack(ctx, c); err != nil {
			return err
		}
		for i := 1; i < len(v.Messages); i++ {
			if v.places[i] < c.Seq {
				continue
			}
			if err := e.unbind(ctx, v.places[i], v.Messages[i]); err != nil {
				return err
			}
		}
		if _, err := exec(ctx, e.tx, `UPDATE compactx_compactions SET undone = TRUE WHERE session = $1 AND txn = $2`, s.key, id[:]); err != nil {
			return err
		}
		return e.fence(ctx)
	})
}

// bringBack adds a copy of each entry that c hid.
func (e *edit) bringBack(ctx context.Context, c Compaction) error {
	hidden, err := collect[entry](ctx, e.tx, `
		SELECT `+entryColumns+` FROM compactx_entries WHERE session = $1 AND shadowed = $2
		AND (reason = $3 OR NOT EXISTS (SELECT 1 FROM compactx_entries WHERE session = $1 AND reason = $4 AND shadowed > $2))
		ORDER BY place, seq`, e.key, c.Seq, compacted, pruned)
	if err != nil {
		return err
	}
	for i, row := range hidden {
		if i >= c.Messages { // it was kept, and a copy without its reasoning stands in
			if err := e.put(ctx, row.place, row.place, undone); err != nil {
				return err
			}
		}
		if err := e.add(ctx, row); err != nil {
			return err
		}
	}
	return nil
}
