package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/file"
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

// openStore opens the store, and creates it if need be.
func (a *app) openStore(ctx context.Context) (*sqlstore.DB, error) {
	if postgres.IsURL(a.store) {
		return postgres.Open(ctx, a.store)
	}
	return sqlite.Open(ctx, a.storePath())
}

// readStore opens the store to be read, and leaves it as it is.
func (a *app) readStore(ctx context.Context) (*sqlstore.DB, error) {
	if postgres.IsURL(a.store) {
		return postgres.OpenReadOnly(ctx, a.store)
	}
	return sqlite.OpenReadOnly(ctx, a.storePath())
}

// readJournal is readStore where a store that was never made is an empty one.
func (a *app) readJournal(ctx context.Context) (journal txn.Journal, closeJournal func() error, err error) {
	db, err := a.readStore(ctx)
	switch {
	case errors.Is(err, diag.StoreMissing):
		return new(store.Memory), func() error { return nil }, nil
	case err != nil:
		return nil, nil, err
	}
	return db, db.Close, nil
}

// A source is what FILE names.
type source interface {
	txn.Archive
	// Kind names the agent or the format, once the source has been read.
	Kind() string
	// Resume returns the command that carries the session on, or "".
	Resume() string
	// Claim fails if Apply would, before anything is spent.
	Claim(ctx context.Context) error
	// Copy writes the history, unchanged, to where Apply would.
	Copy(ctx context.Context) error
	Close() error
}

// openSource opens FILE.
func (a *app) openSource(_ context.Context, name string, opts file.Options) (source, error) {
	opts.Stdin, opts.Stdout, opts.KeepDir = a.stdin, a.stdout, a.keepDir()
	src, err := file.Open(name, opts)
	if err != nil {
		return nil, err
	}
	return src, nil
}

// sourceID returns the journal's name for a file. Anything else is taken to be that name.
func sourceID(name string) string {
	if _, err := os.Stat(name); err != nil {
		if name != "" && !strings.Contains(name, ":") { // a file that is gone
			name, _ = filepath.Abs(name)
		}
		return name
	}
	src, err := file.Open(name, file.Options{})
	if err != nil {
		return name
	}
	return src.ID()
}
