package sqlstore

import (
	"context"
	"database/sql"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// chainOf is the right to append to a source's markers.
func chainOf(source string) subject { return subject{"chain", source} }

// Acquire implements [txn.Journal].
func (db *DB) Acquire(ctx context.Context, source string) (txn.Lease, error) {
	c, err := db.claim(ctx, chainOf(source))
	if err != nil {
		return nil, err
	}
	return lease{c}, nil
}

// Owned implements [marker.Owners].
func (db *DB) Owned(ctx context.Context, source string) (bool, error) {
	_, alive, err := db.holder(ctx, chainOf(source))
	return alive, err
}

type lease struct{ *claim }

func (l lease) Append(ctx context.Context, m marker.Marker) error {
	if l.released.Load() {
		return l.fenced(0, nil)
	}
	body, err := marker.Encode(m)
	if err != nil {
		return err
	}
	var source []byte
	index := indexOf(m, l.key[:])
	if !utf8.ValidString(m.Source) {
		source = []byte(m.Source)
	}
	return l.db.update(ctx, func(tx *sql.Tx) error {
		var id int64
		err := tx.QueryRowContext(ctx, `
			INSERT INTO compactx_markers (chain, txn, family, ends, source, body)
			VALUES ($1, $2, $3, $4, $5, $6) RETURNING id`,
			index.chain, index.txn, index.family, index.ends, source, body).Scan(&id)
		if err == nil && m.Text != "" {
			_, err = exec(ctx, tx, `INSERT INTO compactx_texts (marker, chain, written, decides, body) VALUES ($1, $2, $3, $4, $5)`,
				id, l.key[:], nanos(m.Time), m.Event == fsm.Decide, []byte(m.Text))
		}
		if err != nil {
			return err
		}
		// The fence comes last, so that an owner who stalls has locked the claim
		// for as short a time as can be.
		return l.fenced(exec(ctx, tx, `
			UPDATE compactx_claims SET seq = seq + 1, unclosed = $1 WHERE key = $2 AND epoch = $3 AND seq + 1 = $4`,
			sql.NullInt64{Int64: id, Valid: !m.State.Closed()}, l.key[:], l.epoch, int64(m.Seq)))
	})
}

// nanos is [time.Time.UnixNano], but keeps the order of times beyond its range.
func nanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// Purge deletes the text that p selects, and returns how many markers lost
// theirs. It leaves session logs alone.
//
// On SQLite the text is then in none of the store's files. On PostgreSQL its
// space is freed for reuse, and the server's log and backups may still hold it.
func (db *DB) Purge(ctx context.Context, p marker.Purge) (purged int, err error) {
	var where conditions
	where.add(`NOT (decides AND marker IN (` + unclosedMarkers + `))`)
	if p.Source != "" {
		where.add(`chain = ` + where.arg(chainOf(p.Source).column()))
	}
	if p.Txn != uuid.Nil {
		where.add(`marker IN (SELECT id FROM compactx_markers WHERE txn = ` + where.arg(p.Txn[:]) + `)`)
	}
	if !p.Before.IsZero() {
		where.add(`written < ` + where.arg(nanos(p.Before)))
	}
	err = db.update(ctx, func(tx *sql.Tx) (err error) {
		purged, err = exec(ctx, tx, `DELETE FROM compactx_texts`+where.sql, where.args...)
		return err
	})
	if err != nil {
		return 0, err
	}
	return purged, db.named(ctx, db.base.Scrub(ctx))
}

// Heads returns where each source's chain ends, ordered by source. To compare
// them with the markers of a store that is in use, read the heads first.
func (db *DB) Heads(ctx context.Context) ([]marker.Head, error) {
	var heads []marker.Head
	for row, err := range stream[headRow](ctx, db.base.Pool, `SELECT name, seq FROM compactx_claims WHERE seq > 0 ORDER BY name`) {
		if err != nil {
			return nil, db.named(ctx, err)
		}
		heads = append(heads, marker.Head(row))
	}
	return heads, nil
}

type headRow marker.Head

func (r *headRow) columns() []any { return []any{&r.Source, &r.Seq} }
