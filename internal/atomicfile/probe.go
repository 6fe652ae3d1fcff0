package atomicfile

import (
	"io/fs"
	"os"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
)

// Locked reports whether anyone holds an exclusive flock on the file at path,
// which it does not create. It finds out by holding a shared one for an instant,
// so that two callers do not take each other for the holder.
func Locked(path string) (bool, error) {
	probe := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	}
	return !free, probe.Unlock()
}
