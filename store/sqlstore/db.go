// Package sqlstore keeps a journal, and a log of sessions for hosts that have
// no storage, in an SQL database. Packages sqlite and postgres open one.
package sqlstore

import (
	"context"
	"database/sql"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/store/internal/backend"
)

// These bound the steps that a caller's context does not.
const (
	commitTimeout  = 30 * time.Second
	cleanupTimeout = 5 * time.Second // giving up claims
)

// A DB is an open store, and a txn.Journal. It is safe for concurrent use, and
// any number of processes may have the same store open.
//
// A write that returns [diag.JournalFailed] may have been stored, as when a
// connection is lost. After any other error it was not.
type DB struct {
	base backend.Database
	// writer queues this process's transactions where the database takes one
	// at a time, and would otherwise have them poll for their turn.
	writer chan struct{}

	mu     sync.Mutex
	claims map[history.Digest]*claim // the latest that is held on each key; nil once closed
}

// New is for packages sqlite and postgres. It brings the schema up to date,
// unless the database is only to be read, and closes the database if it fails.
func New(ctx context.Context, base backend.Database) (*DB, error) {
	db := &DB{base: base, claims: map[history.Digest]*claim{}}
	if base.OneWriter {
		db.writer = make(chan struct{}, 1)
	}
	if err := db.migrate(ctx); err != nil {
		_ = db.Close() // the first error says more
		return nil, db.named(ctx, err)
	}
	return db, nil
}

// SQL returns the pool of connections, for a host that keeps its own tables in
// the same database. [DB.Close] closes it.
func (db *DB) SQL() *sql.DB { return db.base.Pool }

// Close gives up every lease and turn that is still held, and closes the store.
func (db *DB) Close() error {
	db.mu.Lock()
	held := slices.Collect(maps.Values(db.claims))
	db.claims = nil
	db.mu.Unlock()

	for _, c := range held {
		c.released.Store(true)
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	var err error
	if db.base.Owners != nil {
		err = db.base.Owners.Close(ctx)
	}
	return db.named(context.Background(), errors.CombineErrors(err, db.base.Pool.Close()))
}

// named turns any error into a diagnostic.
func (db *DB) named(ctx context.Context, err error) error {
	var known *diag.Error
	switch {
	case err == nil:
		return nil
	case errors.As(err, &known):
		return known
	case ctx.Err() != nil:
		return diag.Wrap(ctx.Err(), diag.Cancelled, "")
	}
	return db.base.Explain(err)
}

// update runs write in a transaction, which is durable if update returns nil.
func (db *DB) update(ctx context.Context, write func(*sql.Tx) error) error {
	if db.base.Owners == nil {
		return errReadOnly()
	}
	if db.writer != nil {
		select {
		case db.writer <- struct{}{}:
			defer func() { <-db.writer }()
		case <-ctx.Done():
			return db.named(ctx, ctx.Err())
		}
	}
	return db.transact(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, write)
}

// view runs read on the store as it is at one moment.
func (db *DB) view(ctx context.Context, read func(*sql.Tx) error) error {
	return db.transact(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, read)
}

// change runs one statement that writes.
func (db *DB) change(ctx context.Context, statement string, args ...any) error {
	return db.update(ctx, func(tx *sql.Tx) error {
		_, err := exec(ctx, tx, statement, args...)
		return err
	})
}

func errReadOnly() error { return diag.New(diag.StoreReadOnly, "it was opened only to be read") }

// transact heeds ctx only until it starts to commit, so that [diag.Cancelled]
// always means that nothing was written.
func (db *DB) transact(ctx context.Context, options *sql.TxOptions, body func(*sql.Tx) error) error {
	detached, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	ignoreCancel := context.AfterFunc(ctx, abort)
	defer ignoreCancel()

	tx, err := db.base.Pool.BeginTx(detached, options)
	if err != nil {
		return db.named(ctx, err)
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := body(tx); err != nil {
		return db.named(ctx, err)
	}
	if !ignoreCancel() {
		return db.named(ctx, ctx.Err())
	}
	defer time.AfterFunc(commitTimeout, abort).Stop()
	if err := tx.Commit(); err != nil {
		return db.base.Explain(err)
	}
	return nil
}

// A querier is a pool or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// exec runs a statement, and returns how many rows it changed.
func exec(ctx context.Context, q querier, statement string, args ...any) (int, error) {
	result, err := q.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// A record is a pointer to a T that a row can be scanned into.
type record[T any] interface {
	*T
	columns() []any
}

// stream yields the rows of a query. An error is the last thing that it yields.
func stream[T any, R record[T]](ctx context.Context, q querier, query string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var row T
		rows, err := q.QueryContext(ctx, query, args...)
		if err != nil {
			yield(row, err)
			return
		}
		defer rows.Close()
		for columns := R(&row).columns(); rows.Next(); {
			if err := rows.Scan(columns...); !yield(row, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(row, err)
		}
	}
}

// collect returns the rows of a query.
func collect[T any, R record[T]](ctx context.Context, q querier, query string, args ...any) ([]T, error) {
	var rows []T
	for row, err := range stream[T, R](ctx, q, query, args...) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
