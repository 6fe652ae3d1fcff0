package sqlstore

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// A subject is something that one owner at a time may claim.
type subject struct{ kind, name string }

func (s subject) key() history.Digest { return history.Sum(s.kind, s.name) }

func (s subject) column() []byte {
	key := s.key()
	return key[:]
}

// A claim is one owner's hold on a subject.
//
// Whether its owner is alive decides only when the subject may be claimed
// again. Safety rests on the epoch, which each write checks as it commits.
type claim struct {
	db       *DB
	key      history.Digest
	epoch    uint64
	owner    uuid.UUID
	released atomic.Bool
}

// claim takes a subject, or returns [diag.Busy] while its owner is alive.
func (db *DB) claim(ctx context.Context, s subject) (*claim, error) {
	if db.base.Owners == nil {
		return nil, errReadOnly()
	}
	last, held, err := db.holder(ctx, s)
	if err != nil {
		return nil, err
	}
	if held {
		return nil, diag.New(diag.Busy, "")
	}
	c := &claim{db: db, key: s.key(), epoch: last + 1, owner: uuid.New()}
	err = db.update(ctx, func(tx *sql.Tx) error {
		won, err := exec(ctx, tx, `
			INSERT INTO compactx_claims (key, name, epoch, owner) VALUES ($1, $2, $3, $4)
			ON CONFLICT (key) DO UPDATE SET epoch = excluded.epoch, owner = excluded.owner
			WHERE compactx_claims.epoch = excluded.epoch - 1`,
			c.key[:], []byte(s.name), c.epoch, c.owner[:])
		if err != nil {
			return err
		}
		if won == 0 {
			return diag.New(diag.Busy, "")
		}
		return db.base.Owners.Start(ctx, tx, c.owner)
	})
	if err == nil {
		err = db.remember(c)
	}
	if err != nil {
		_ = c.Release(ctx) // the commit may have happened all the same
		return nil, err
	}
	return c, nil
}

// holder returns the epoch of the last claim on s, and whether its owner is alive.
func (db *DB) holder(ctx context.Context, s subject) (epoch uint64, alive bool, err error) {
	var owner uuid.UUID
	err = db.base.Pool.QueryRowContext(ctx, `SELECT epoch, owner FROM compactx_claims WHERE key = $1`, s.column()).Scan(&epoch, &owner)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, false, nil
	}
	if err == nil {
		alive, err = db.base.Alive(ctx, owner)
	}
	return epoch, alive, db.named(ctx, err)
}

func (db *DB) remember(c *claim) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.claims == nil {
		return diag.New(diag.JournalFailed, "the store is closed")
	}
	db.claims[c.key] = c
	return nil
}

// Epoch implements txn.Lease.
func (c *claim) Epoch() uint64 { return c.epoch }

// Release implements txn.Lease. It works even if ctx is done, as a claim that
// is left behind keeps others waiting.
func (c *claim) Release(ctx context.Context) error {
	if c.released.Swap(true) {
		return nil
	}
	c.db.mu.Lock()
	if c.db.claims[c.key] == c {
		delete(c.db.claims, c.key)
	}
	c.db.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := c.db.base.Owners.Stop(ctx, c.owner); err != nil {
		return c.db.base.Explain(err)
	}
	return nil
}

// fence keeps tx from committing unless c is still the latest claim.
func (c *claim) fence(ctx context.Context, tx *sql.Tx) error {
	return c.fenced(exec(ctx, tx, `UPDATE compactx_claims SET epoch = epoch WHERE key = $1 AND epoch = $2`, c.key[:], c.epoch))
}

// fence keeps tx from committing if this process believes that it holds one of
// the subjects, and does not.
func (db *DB) fence(ctx context.Context, tx *sql.Tx, subjects ...subject) error {
	for _, s := range subjects {
		db.mu.Lock()
		c := db.claims[s.key()]
		db.mu.Unlock()
		if c == nil {
			continue
		}
		if err := c.fence(ctx, tx); err != nil && !c.released.Load() {
			return err
		}
	}
	return nil
}

// fenced returns [diag.Fenced] unless c is held, and a statement that depends
// on its epoch changed a row.
func (c *claim) fenced(changed int, err error) error {
	if err == nil && (changed == 0 || c.released.Load()) {
		return diag.New(diag.Fenced, "")
	}
	return err
}
