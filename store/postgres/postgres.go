// Package postgres keeps a store in PostgreSQL, which the processes of many
// machines may share.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3/database"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/store/internal/backend"
	"github.com/compactx/compactx/store/sqlstore"
)

const (
	defaultLease   = 15 * time.Second
	shortestLease  = 100 * time.Millisecond
	connectTimeout = 10 * time.Second
	maxConnections = 8

	// migrationLock is the advisory lock under which the schema changes.
	migrationLock = 0x636f6d7061637478 // "compactx"
)

// IsURL reports whether a store's name is a PostgreSQL URL, and not a path.
func IsURL(name string) bool {
	return strings.HasPrefix(name, "postgres://") || strings.HasPrefix(name, "postgresql://")
}

// Open opens the store in the database at url, and creates its tables in the
// first schema of the search path if they are missing.
//
// The URL takes libpq's parameters, and one of ours: lease=15s is how long a
// process may be silent before others take over what it held. With a shorter
// one, a slow process loses its work. With a longer one, the sessions of a
// dead process stay busy for longer.
func Open(ctx context.Context, url string) (*sqlstore.DB, error) {
	base, settings, err := connect(url)
	if err != nil {
		return nil, err
	}
	// A transaction holds the lock, so that the server ends it if this process stalls.
	turn, err := base.Pool.BeginTx(ctx, nil)
	if err == nil {
		defer turn.Rollback() //nolint:errcheck // the lock goes with the connection too
		_, err = turn.ExecContext(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '1min'; SELECT pg_advisory_xact_lock(%d)`, migrationLock))
	}
	if err != nil {
		_ = base.Pool.Close() // the first error says more
		if ctx.Err() != nil {
			return nil, diag.Stopped(ctx)
		}
		return nil, explain(err)
	}
	owners := startLeases(base.Pool, settings.pool(1), settings.lease)
	base.Owners, base.Alive = owners, owners.alive
	return sqlstore.New(ctx, base)
}

// OpenReadOnly opens the store at url to be read. It creates, migrates and
// repairs nothing. It returns [diag.StoreMissing] if the database has no store.
func OpenReadOnly(ctx context.Context, url string) (*sqlstore.DB, error) {
	base, _, err := connect(url)
	if err != nil {
		return nil, err
	}
	return sqlstore.New(ctx, base)
}

func connect(url string) (backend.Database, settings, error) {
	s, err := parse(url)
	if err != nil {
		return backend.Database{}, s, err
	}
	pool := s.pool(maxConnections)
	return backend.Database{
		Pool:         pool,
		Kind:         database.DialectPostgres,
		SerialID:     "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
		HasTable:     `SELECT count(*) > 0 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1`,
		Alive:        func(ctx context.Context, owner uuid.UUID) (bool, error) { return unexpired(ctx, pool, owner) },
		Explain:      explain,
		AwaitAppends: func(ctx context.Context) error { return awaitAppends(ctx, pool) },
		Scrub: func(ctx context.Context) error {
			_, err := pool.ExecContext(ctx, `VACUUM compactx_texts`)
			return err
		},
	}, s, nil
}

type settings struct {
	config *pgx.ConnConfig
	lease  time.Duration
}

func parse(url string) (settings, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // which may quote the password, so it is not kept as the cause
		return settings{}, diag.New(diag.InvalidOption, "the store's URL, or a file that it names, cannot be read").
			WithHint("Write it as postgres://user:password@host:port/database, with any other sign percent-encoded.")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	lease, err := time.ParseDuration(cmp.Or(config.RuntimeParams["lease"], defaultLease.String()))
	if err != nil || lease < shortestLease {
		return settings{}, diag.New(diag.InvalidOption, "the lease in the store's URL is not a duration of at least %s", shortestLease)
	}
	delete(config.RuntimeParams, "lease")
	return settings{config, lease}, nil
}

func (s settings) pool(size int) *sql.DB {
	// A process that stalls inside a transaction must lose its row locks no
	// later than its lease. And a call must not leave before its marker is on
	// disk, whatever the server's default.
	setup := fmt.Sprintf(`
		SET idle_in_transaction_session_timeout = %d;
		SET tcp_user_timeout = %[1]d;
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`,
		s.lease.Milliseconds())
	pool := stdlib.OpenDB(*s.config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, setup)
		return err
	}))
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool
}

// explain names a failure by its SQLSTATE. The server's words may quote a row.
func explain(err error) *diag.Error {
	var failure *pgconn.PgError
	if !errors.As(err, &failure) {
		return diag.Wrap(err, diag.JournalFailed, "no answer from PostgreSQL")
	}
	switch failure.Code {
	case "53100": // disk_full
		return diag.Wrap(err, diag.StoreFull, "")
	case "25006", "42501": // read_only_sql_transaction, insufficient_privilege
		return diag.Wrap(err, diag.StoreReadOnly, "")
	case "XX001", "XX002": // data_corrupted, index_corrupted
		return diag.Wrap(err, diag.JournalCorrupt, "")
	case "28000", "28P01": // invalid_authorization_specification, invalid_password
		return diag.Wrap(err, diag.JournalFailed, "PostgreSQL refused the user or the password")
	case "3D000", "3F000": // invalid_catalog_name, invalid_schema_name
		return diag.Wrap(err, diag.JournalFailed, "PostgreSQL has no such database or schema")
	}
	return diag.Wrap(err, diag.JournalFailed, "PostgreSQL error %s", failure.Code)
}
