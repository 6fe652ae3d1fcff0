// Package install puts compactx's adapters into agents, and takes them out again.
//
// An installation is a few files of our own, where the agent loads them by itself,
// and for some agents a few lines in a file of the user's. Nothing else is touched,
// and no agent is run.
package install

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/atomicfile"
)

// A Change is what is to be done to one file, or has been.
type Change struct {
	Path   string `json:"path"`
	Action Action `json:"action"`

	content []byte
	within  string // the agent's folder, which stays even if it is left empty
}

// An Action is a kind of change.
type Action string

// The actions.
const (
	Create Action = "created"
	Update Action = "updated"
	Remove Action = "removed"
)

// Install returns the changes that bring the adapter up to date in the agent's
// folder. There are none if it is.
func (a Agent) Install(folder string, s Settings) ([]Change, error) {
	return a.changes(folder, a.parts(folder, s), part.install)
}

// Uninstall returns the changes that take the adapter out. There are none if it is not there.
func (a Agent) Uninstall(folder string) ([]Change, error) {
	parts := a.parts(folder, Settings{})
	slices.Reverse(parts) // so that nothing ever names a file that is gone
	return a.changes(folder, parts, part.uninstall)
}

// A part of an installation is one file. Its methods take the file's content, and
// return what that should be. Nil stands for no file.
type part interface {
	path() string
	install(now []byte) ([]byte, error)
	uninstall(now []byte) ([]byte, error)
}

func (Agent) changes(folder string, parts []part, edit func(part, []byte) ([]byte, error)) (changes []Change, err error) {
	for _, p := range parts {
		now, err := os.ReadFile(p.path())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, diag.Wrap(err, diag.SourceUnreadable, "%s", p.path())
		}
		wanted, err := edit(p, now)
		change := Change{Path: p.path(), Action: Update, content: wanted, within: folder}
		switch {
		case err != nil:
			return nil, err
		case bytes.Equal(now, wanted):
			continue
		case now == nil:
			change.Action = Create
		case wanted == nil:
			change.Action = Remove
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Apply makes the change, all at once.
func (c Change) Apply() error {
	if err := c.apply(); err != nil {
		return diag.Wrap(err, diag.WriteFailed, "%s", c.Path).WithHint("Check that you may write there, and run again.")
	}
	return nil
}

func (c Change) apply() error {
	if c.Action == Remove {
		err := os.Remove(c.Path)
		for dir := filepath.Dir(c.Path); dir != filepath.Clean(c.within) && removeIfEmpty(dir); {
			dir = filepath.Dir(dir)
		}
		return err
	}
	if err := os.MkdirAll(filepath.Dir(c.Path), 0o700); err != nil {
		return err
	}
	path, like := c.Path, fs.FileInfo(nil)
	if target, err := filepath.EvalSymlinks(path); err == nil { // people link their settings into a repository
		path = target
		like, _ = os.Stat(target)
	}
	return atomicfile.Write(atomicfile.OS, path, like, func(f atomicfile.File) error {
		_, err := f.Write(c.content)
		return err
	})
}

// removeIfEmpty leaves a link to a folder, which Remove would take whatever the folder holds.
func removeIfEmpty(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && os.Remove(dir) == nil
}

// signature is in every file that is wholly ours.
const signature = "Written by `compactx install`"

// An ownFile is a part that is wholly ours.
type ownFile struct{ at, content string }

func (f ownFile) path() string { return f.at }

func (f ownFile) install(now []byte) ([]byte, error) {
	if now != nil && !bytes.Contains(now, []byte(signature)) {
		return nil, diag.New(diag.SettingsConflict, "%s was not written by compactx", f.at).WithHint("Move that file away, and run again.")
	}
	return []byte(f.content), nil
}

func (f ownFile) uninstall(now []byte) ([]byte, error) {
	if bytes.Contains(now, []byte(signature)) {
		return nil, nil
	}
	return now, nil
}
