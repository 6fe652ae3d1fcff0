// Package sqlite keeps a store in a file, which the processes of one machine
// may share.
package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3/database"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/store/internal/backend"
	"github.com/compactx/compactx/store/sqlstore"
)

const (
	// busyTimeout is how long one process waits for another to finish writing.
	busyTimeout = 30 * time.Second

	// Secure deletion is always on: a page that is split leaves copies of text
	// behind it, which a later purge could not find. Only fullfsync makes macOS
	// write through the drive's cache; other systems ignore it.
	readWrite = "mode=rw&_txlock=immediate&_journal_mode=WAL&_synchronous=FULL&_pragma=secure_delete(ON)&_pragma=fullfsync(ON)"
)

// Open opens the store at path. If there is none it creates one, and its
// folder, for the current user alone.
func Open(ctx context.Context, path string) (*sqlstore.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, explain(err)
	}
	path, info, err := locate(path)
	switch {
	case err != nil:
		return nil, explain(err)
	case info != nil && !writable(info):
		return nil, diag.New(diag.StoreReadOnly, "%s", path)
	}

	// Opens take turns, because SQLite does not wait for a rival while it
	// turns on its log, and goose does not while it migrates.
	locks := locksOf(path)
	if err := os.MkdirAll(string(locks), 0o700); err != nil {
		return nil, explain(err)
	}
	turn := flock.New(filepath.Join(string(locks), "open"))
	defer turn.Close()
	wait, cancel := context.WithTimeoutCause(ctx, busyTimeout, errLocked())
	defer cancel()
	if _, err := turn.TryLockContext(wait, time.Millisecond); wait.Err() != nil {
		return nil, diag.Stopped(wait)
	} else if err != nil {
		return nil, explain(err)
	}

	if err := create(path); err != nil {
		return nil, explain(err)
	}
	return open(ctx, path, readWrite, newLockFiles(locks))
}

// OpenReadOnly opens the store at path to be read. It leaves no file behind,
// migrates nothing and repairs nothing. It returns [diag.StoreMissing] if
// there is no store.
func OpenReadOnly(ctx context.Context, path string) (*sqlstore.DB, error) {
	path, info, err := locate(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info == nil {
		return nil, diag.Wrap(fs.ErrNotExist, diag.StoreMissing, "%s", path)
	} else if err != nil {
		return nil, explain(err)
	}
	if _, err := os.Stat(path + "-wal"); err == nil {
		return open(ctx, path, "mode=ro", nil)
	}
	// A reader needs side files, in case a writer comes. With mode=ro SQLite
	// would make them and be unable to remove them.
	if writable(info) {
		if db, err := open(ctx, path, "mode=rw&_query_only=1", nil); !errors.Is(err, diag.StoreReadOnly) {
			return db, err
		}
	}
	return open(ctx, path, "mode=ro&immutable=1", nil)
}

// locate returns the one name that every process finds for a store, and the
// file if it exists.
func locate(path string) (string, fs.FileInfo, error) {
	resolved, err := filepath.Abs(path)
	if err != nil {
		return path, nil, err
	}
	if _, err := os.Lstat(resolved); errors.Is(err, fs.ErrNotExist) {
		return resolved, nil, nil
	}
	if resolved, err = filepath.EvalSymlinks(resolved); err != nil {
		return path, nil, err
	}
	info, err := os.Stat(resolved)
	if err == nil && !info.Mode().IsRegular() {
		err = diag.New(diag.InvalidOption, "the store %s is not a file", resolved).WithHint("Set " + term.Store + " to the name of a file.")
	}
	return resolved, info, err
}

func writable(info fs.FileInfo) bool { return info.Mode()&0o222 != 0 }

// create makes a new store private before SQLite writes to it. The side files
// take its mode.
func create(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return os.WriteFile(path, nil, 0o600)
	case info.Size() == 0:
		return os.Chmod(path, 0o600)
	}
	return nil // closing the file here would drop SQLite's locks on it, in all of this process
}

func open(ctx context.Context, path, options string, owners backend.Owners) (*sqlstore.DB, error) {
	uri := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf("%s&_busy_timeout=%d", options, busyTimeout.Milliseconds()),
	}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return nil, explain(err)
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxIdleConns(8)
	return sqlstore.New(ctx, backend.Database{
		Pool:      pool,
		Owners:    owners,
		Kind:      database.DialectSQLite3,
		SerialID:  "INTEGER PRIMARY KEY",
		HasTable:  `SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1`,
		OneWriter: true,
		Alive:     locksOf(path).alive,
		Explain:   explain,
		Scrub:     func(ctx context.Context) error { return emptyLog(ctx, pool) },
	})
}

// emptyLog moves the write-ahead log into the store and cuts it to nothing.
func emptyLog(ctx context.Context, pool *sql.DB) error {
	var blocked bool
	var frames, moved int
	if err := pool.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&blocked, &frames, &moved); err != nil {
		return err
	}
	if blocked {
		return diag.New(diag.JournalFailed, "the text is deleted, but another process keeps a copy in the store's log").
			WithHint("Purge again when that process is done.")
	}
	return nil
}

func errLocked() *diag.Error {
	return diag.New(diag.JournalFailed, "another process has kept the store locked for %s", busyTimeout)
}

func explain(err error) *diag.Error {
	var failure *sqlite.Error
	if !errors.As(err, &failure) {
		switch {
		case errors.IsAny(err, syscall.ENOSPC, syscall.EDQUOT):
			return diag.Wrap(err, diag.StoreFull, "")
		case errors.IsAny(err, fs.ErrPermission, syscall.EROFS):
			return diag.Wrap(err, diag.StoreReadOnly, "")
		}
		return diag.Or(err, diag.JournalFailed)
	}
	switch code := failure.Code(); {
	case code&0xff == sqlite3.SQLITE_FULL, code == sqlite3.SQLITE_IOERR_SHMSIZE:
		return diag.Wrap(err, diag.StoreFull, "")
	case code&0xff == sqlite3.SQLITE_READONLY, code&0xff == sqlite3.SQLITE_PERM, code&0xff == sqlite3.SQLITE_CANTOPEN:
		return diag.Wrap(err, diag.StoreReadOnly, "")
	case code&0xff == sqlite3.SQLITE_CORRUPT:
		return diag.Wrap(err, diag.JournalCorrupt, "")
	case code == sqlite3.SQLITE_NOTADB:
		return diag.Wrap(err, diag.JournalCorrupt, "the file is not an SQLite database")
	case code&0xff == sqlite3.SQLITE_BUSY:
		return errLocked()
	default:
		return diag.Wrap(err, diag.JournalFailed, "SQLite error %d", code)
	}
}
