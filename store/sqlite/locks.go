package sqlite

import (
	"context"
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
	"github.com/google/uuid"
)

// lockFiles gives each owner a file of its own, and keeps it locked. The owner
// is alive exactly while the operating system holds that lock. No name is used
// twice, so whoever finds a file unlocked may remove it.
type lockFiles struct {
	folder string
	swept  sync.Once

	mu   sync.Mutex
	held map[uuid.UUID]*flock.Flock
}

func newLockFiles(folder string) *lockFiles {
	return &lockFiles{folder: folder, held: map[uuid.UUID]*flock.Flock{}}
}

func (l *lockFiles) path(owner uuid.UUID) string { return filepath.Join(l.folder, owner.String()) }

func (l *lockFiles) Start(ctx context.Context, _ *sql.Tx, owner uuid.UUID) error {
	// This is the store's only writer, so no file is between being made and locked.
	l.swept.Do(func() { l.sweep(ctx) })
	lock := flock.New(l.path(owner))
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
	entries, _ := os.ReadDir(l.folder)
	for _, entry := range entries {
		if owner, err := uuid.Parse(entry.Name()); err == nil {
			_, _ = l.Alive(ctx, owner)
		}
	}
}

func (l *lockFiles) Alive(_ context.Context, owner uuid.UUID) (bool, error) {
	// The probe is shared, so that two of them do not take each other for the owner.
	probe := flock.New(l.path(owner), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil || !free:
		return true, err
	}
	return false, discard(probe)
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
