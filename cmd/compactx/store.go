package main

import (
	"context"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/postgres"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// storePath returns the SQLite store. With PostgreSQL, kept originals still go beside this path.
func (a *app) storePath() string {
	if a.store != "" && !postgres.IsURL(a.store) {
		return a.store
	}
	return filepath.Join(xdg.StateHome, "compactx", "journal.db")
}

// keepDir returns the folder of originals that undo and recall read.
func (a *app) keepDir() string { return a.storePath() + ".kept" }

// openStore opens the store, and creates it if need be. A command has one
// store, which is closed when it ends, so one that writes calls this first.
func (a *app) openStore(ctx context.Context) (*sqlstore.DB, error) {
	return a.connect(ctx, sqlite.Open, postgres.Open)
}

// readStore opens the store to be read, and leaves it as it is.
func (a *app) readStore(ctx context.Context) (*sqlstore.DB, error) {
	return a.connect(ctx, sqlite.OpenReadOnly, postgres.OpenReadOnly)
}

type opener func(ctx context.Context, name string) (*sqlstore.DB, error)

func (a *app) connect(ctx context.Context, path, url opener) (_ *sqlstore.DB, err error) {
	switch {
	case a.db != nil:
	case postgres.IsURL(a.store):
		a.db, err = url(ctx, a.store)
	default:
		a.db, err = path(ctx, a.storePath())
	}
	return a.db, err
}

// readJournal is readStore where a store that was never made is an empty one.
func (a *app) readJournal(ctx context.Context) (txn.Journal, error) {
	db, err := a.readStore(ctx)
	if errors.Is(err, diag.StoreMissing) {
		return new(store.Memory), nil
	}
	return db, err
}
