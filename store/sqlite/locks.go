package sqlite

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"github.com/compactx/compactx/internal/atomicfile"
)

// A lockFolder lies beside a store, and has a file for each owner.
type lockFolder string

func locksOf(store string) lockFolder { return lockFolder(store + "-locks") }

func (f lockFolder) path(owner uuid.UUID) string { return filepath.Join(string(f), owner.String()) }

func (f lockFolder) alive(_ context.Context, owner uuid.UUID) (bool, error) {
	return atomicfile.Locked(f.path(owner))
}

// lockFiles gives each owner a file of its own, and keeps it locked. The owner
// is alive exactly while the operating system holds that lock. No name is used
// twice, so whoever finds a file unlocked may remove it.
type lockFiles struct {
	folder lockFolder
	swept  sync.Once

	mu   sync.Mutex
	held map[uuid.UUID]*flock.Flock
}

func newLockFiles(folder lockFolder) *lockFiles {
	return &lockFiles{folder: folder, held: map[uuid.UUID]*flock.Flock{}}
}

func (l *lockFiles) Start(ctx context.Context, _ *sql.Tx, owner uuid.UUID) error {
	// This is the store's only writer, so no file is between being made and locked.
	l.swept.Do(func() { l.sweep(ctx) })
	lock := flock.New(l.folder.path(owner))
	if err := lock.Lock(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[owner] = lock
	return nil
}

// sweep removes the files of owners that died. One that it misses does no harm.
func (l *lockFiles) sweep(ctx context.Context) {
	entries, _ := os.ReadDir(string(l.folder))
	for _, entry := range entries {
		owner, err := uuid.Parse(entry.Name())
		if err != nil {
			continue
		}
		if alive, err := l.folder.alive(ctx, owner); !alive && err == nil {
			_ = os.Remove(l.folder.path(owner))
		}
	}
}

func (l *lockFiles) Stop(_ context.Context, owner uuid.UUID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock, ok := l.held[owner]
	if !ok {
		return nil
	}
	delete(l.held, owner)
	return discard(lock)
}

func (l *lockFiles) Close(context.Context) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lock := range l.held {
		err = errors.CombineErrors(err, discard(lock))
	}
	clear(l.held)
	return err
}

func discard(lock *flock.Flock) error {
	err := lock.Unlock()
	_ = os.Remove(lock.Path()) // someone else may be first, or a later sweep will do it
	return err
}
