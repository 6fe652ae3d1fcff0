package atomicfile

import (
	"context"
	"os"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
)

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("the file is locked")

const lockPoll = 5 * time.Millisecond

// TryLock takes an exclusive flock on the file at path, which it creates if
// need be, or returns [ErrLocked].
func TryLock(path string) (unlock func() error, err error) {
	for {
		lock := flock.New(path, flock.SetPermissions(0o600))
		if ok, err := lock.TryLock(); err != nil {
			return nil, err
		} else if !ok {
			return nil, ErrLocked
		}
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.CombineErrors(err, lock.Unlock())
		}
		// A holder may remove the file as it leaves. A lock on that one excludes nobody.
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			return lock.Unlock, nil
		}
		_ = lock.Unlock()
	}
}

// Exclude waits until no other caller, in any process, is between Exclude and
// release for the file at path.
func Exclude(ctx context.Context, path string) (release func(), err error) {
	name := beside(path, ".compactx-lock")
	unlock, err := TryLock(name)
	for errors.Is(err, ErrLocked) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockPoll):
		}
		unlock, err = TryLock(name)
	}
	if err != nil {
		return nil, err
	}
	_ = os.Remove(beside(path, DraftSuffix)) // of a writer that was killed
	return func() {
		err := os.Remove(name)
		_ = unlock()
		if err != nil { // Windows removes only a file that nobody has open
			_ = os.Remove(name)
		}
	}, nil
}
