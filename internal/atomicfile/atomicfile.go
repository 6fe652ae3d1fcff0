// Package atomicfile replaces a file so that, even after a power cut, it holds
// either all of the old content or all of the new.
package atomicfile

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
)

// ErrUnsure marks a failure after which the file may hold either content.
// After any other, it certainly holds the old.
var ErrUnsure = errors.New("the file may have been replaced")

// An FS makes the changes that replace a file. Tests put faults in through it.
type FS interface {
	// Create makes a file that does not exist, which only its owner can read.
	Create(path string) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(path string) error
}

// A File is a file being written.
type File interface {
	io.WriteCloser
	Chmod(mode fs.FileMode) error
	Chown(uid, gid int) error
	Sync() error
}

// OS is the operating system's [FS].
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(path string) (File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (osFS) Remove(path string) error { return os.Remove(path) }

// Rename goes through an [os.Root], which on Windows too can replace an open file.
func (osFS) Rename(from, to string) error {
	dir, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Rename(filepath.Base(from), filepath.Base(to))
}

// DraftSuffix ends the name of a file that [Write] has not finished.
const DraftSuffix = ".compactx-draft"

// Write replaces the file at path with what fill writes. Given like, which
// describes the old file, the new one has the same owner and is open to the same
// people or fewer. If like is nil, only its owner can read it.
//
// The draft always has the same name, so that each write clears what a killed
// one left. Writers that may race must therefore hold [Exclude].
func Write(fsys FS, path string, like fs.FileInfo, fill func(File) error) error {
	draft := beside(path, DraftSuffix)
	_ = fsys.Remove(draft) // if it is there and stays, Create says so
	f, err := fsys.Create(draft)
	if err != nil {
		return err
	}
	if like != nil {
		err = inherit(f, draft, path, like)
	}
	if err == nil {
		err = fill(f)
	}
	if err == nil {
		err = f.Sync()
	}
	if err := errors.CombineErrors(err, f.Close()); err != nil {
		_ = fsys.Remove(draft)
		return err
	}
	if err := fsys.Rename(draft, path); err != nil {
		if fsys.Remove(draft) != nil { // so it may have been renamed after all
			return errors.Mark(err, ErrUnsure)
		}
		return err
	}
	return Settle(fsys, path)
}

// Settle makes durable a [Write] to path that ended in [ErrUnsure] or was killed.
func Settle(fsys FS, path string) error {
	return errors.Mark(fsys.SyncDir(filepath.Dir(path)), ErrUnsure)
}

// inherit gives a draft the owner and the access of the file at path. Under
// another group or access list the same mode would admit other people, so if
// either cannot be kept, only the owner is admitted.
func inherit(f File, draft, path string, like fs.FileInfo) error {
	sameGroup, err := chown(f, like)
	if err != nil {
		return err
	}
	mode := like.Mode().Perm()
	if !sameGroup || copyAccessList(path, draft) != nil {
		mode &= 0o700
	}
	return f.Chmod(mode)
}

// beside names a hidden neighbour of path, within the 255 bytes of a name.
func beside(path, suffix string) string {
	dir, name := filepath.Split(path)
	name = string([]rune(name)[:min(len([]rune(name)), 58)])
	return filepath.Join(dir, "."+name+suffix)
}
