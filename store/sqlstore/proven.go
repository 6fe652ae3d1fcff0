package sqlstore

import (
	"context"

	"github.com/google/uuid"
)

// proofOf is a subject that nobody holds. That it was ever claimed says that
// the source has had a proof.
func proofOf(source string) subject { return subject{"proof", source} }

// MarkProven implements host.ProofLedger.
func (db *DB) MarkProven(ctx context.Context, source string) error {
	if proven, err := db.Proven(ctx, source); proven || err != nil {
		return err
	}
	return db.change(ctx, `INSERT INTO compactx_claims (key, name, epoch, owner) VALUES ($1, $2, 1, $3) ON CONFLICT DO NOTHING`,
		proofOf(source).column(), []byte(source), uuid.Nil[:])
}

// Proven implements host.ProofLedger.
func (db *DB) Proven(ctx context.Context, source string) (proven bool, err error) {
	err = db.base.Pool.QueryRowContext(ctx, `SELECT count(*) > 0 FROM compactx_claims WHERE key = $1`, proofOf(source).column()).Scan(&proven)
	return proven, db.named(ctx, err)
}
