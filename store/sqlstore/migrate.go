package sqlstore

import (
	"context"
	"database/sql"
	_ "embed" // for the migrations
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/compactx/compactx/diag"
)

const versionTable = "compactx_migrations"

var (
	//go:embed migrations/1_journal.sql
	journalSchema string
	//go:embed migrations/2_sessions.sql
	sessionSchema string
	//go:embed migrations/3_subagents.sql
	subagentSchema string

	// migrations are the steps from an empty database to each version of the
	// schema. One that has been released never changes.
	migrations = []string{journalSchema, sessionSchema, subagentSchema}
)

// migrate brings the schema up to date. The caller keeps other processes from
// doing so at the same time.
func (db *DB) migrate(ctx context.Context) error {
	version, err := db.version(ctx)
	switch readOnly := db.base.Owners == nil; {
	case err != nil:
		return err
	case version > len(migrations):
		return diag.New(diag.JournalTooNew, "its schema has version %d, and this release reads up to %d", version, len(migrations))
	case version == 0 && readOnly:
		return diag.New(diag.StoreMissing, "")
	case version == len(migrations) || readOnly:
		return nil
	}

	steps := make([]*goose.Migration, len(migrations))
	for i, script := range migrations {
		steps[i] = goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, strings.ReplaceAll(script, "{{serial}}", db.base.SerialID))
			return err
		}}, nil)
	}
	provider, err := goose.NewProvider(db.base.Kind, db.base.Pool, nil,
		goose.WithTableName(versionTable), goose.WithGoMigrations(steps...), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// version reads the schema's version. Unlike goose, it creates nothing.
func (db *DB) version(ctx context.Context) (version int, err error) {
	var exists bool
	if err := db.base.Pool.QueryRowContext(ctx, db.base.HasTable, versionTable).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = db.base.Pool.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version)
	return version, err
}
