//go:build linux

package crashtest

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/compactx/compactx/diag"
)

// refused checks that a run fails with the code and leaves the history alone.
func (r *rig) refused(code diag.Code) {
	r.Helper()
	if o := r.compact(); o.Code != code || r.compacted() {
		r.Fatalf("want %s and the old history, got %+v", string(code), o)
	}
}

// shrink puts a disk of the given size in the place of a folder, and returns a
// function that makes it large.
func (r *rig) shrink(dir string, size int) (grow func()) {
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)); err != nil {
		r.Skip("a tmpfs cannot be mounted here:", err)
	}
	r.Cleanup(func() { r.must(syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return func() { r.must(syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, "size=64m")) }
}

func TestFullDiskUnderTheHistory(t *testing.T) {
	r := newRig(t, nil)
	grow := r.shrink(filepath.Dir(r.file), len(r.original))
	r.must(os.WriteFile(r.file, r.original, 0o600))
	r.refused(diag.WriteFailed)
	grow()
	r.finishes()
}

func TestFullDiskUnderTheStore(t *testing.T) {
	starve(t, func(r *rig, size int) func() { return r.shrink(filepath.Dir(r.store), size) }, diag.StoreFull, diag.WriteFailed)
}

// A limit on the size of files needs no privilege.
func TestFileSizeLimit(t *testing.T) {
	starve(t, func(r *rig, size int) func() {
		r.shell = fmt.Sprint("ulimit -f ", size/512)
		return func() { r.shell = "" }
	}, diag.StoreFull, diag.WriteFailed, diag.JournalFailed)
}

// starve gives the store more room each time until a run succeeds, so that it
// runs out at one write after another.
func starve(t *testing.T, limit func(r *rig, size int) (lift func()), codes ...diag.Code) {
	const step, most = 128 << 10, 4 << 20
	for size, enough := 4<<10, false; !enough && !t.Failed(); size += step {
		skipped := false
		t.Run(fmt.Sprint(size>>10, "KB"), func(t *testing.T) {
			defer func() { skipped = t.Skipped() }()
			r := newRig(t, nil)
			lift := limit(r, size)
			o := r.compact()
			switch enough = o.Code == ""; {
			case enough && size < step, size > most:
				t.Fatalf("the limit decides nothing: %+v", o)
			case enough, o.Code == diag.CommitUnknown:
				r.compacted()
			case !slices.Contains(codes, o.Code) || r.compacted():
				t.Fatalf("want a full disk and the old history, got %+v", o)
			}
			t.Log("the run ended with", o.State, string(o.Code))
			lift()
			r.finishes()
		})
		if skipped {
			t.SkipNow()
		}
	}
}

// unprivileged makes permissions count, as they do not for root.
func (r *rig) unprivileged() {
	const nobody = 65534
	if os.Getuid() != 0 {
		return
	}
	r.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	r.must(filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, nobody, nobody) }))
}

// used gives the rig a store that holds a transaction of another file.
func (r *rig) used() {
	other := filepath.Join(r.dir, "other.jsonl")
	r.must(os.WriteFile(other, bytes.ReplaceAll(r.original, []byte("Deploy"), []byte("Revert")), 0o600))
	r.must(r.command("compact", other, "--target-window", fmt.Sprint(window)).Run())
}

func TestReadOnly(t *testing.T) {
	for name, c := range map[string]struct {
		path func(*rig) string
		code diag.Code
	}{
		"store":            {func(r *rig) string { return r.store }, diag.StoreReadOnly},
		"store's folder":   {func(r *rig) string { return filepath.Dir(r.store) }, diag.StoreReadOnly},
		"history's folder": {func(r *rig) string { return filepath.Dir(r.file) }, diag.WriteFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.used()
			r.unprivileged()
			r.must(os.Chmod(c.path(r), 0o500))
			r.refused(c.code)
			if calls := len(r.provider.Requests()); calls > 0 {
				t.Errorf("%d calls were paid for", calls)
			}
			r.must(os.Chmod(c.path(r), 0o700))
			if o := r.compact(); !r.compacted() {
				t.Errorf("with the permission back: %+v", o)
			}
		})
	}
}

func TestCorruptStore(t *testing.T) {
	const page = 4096
	for name, damage := range map[string]func([]byte) []byte{
		"not a database": func([]byte) []byte { return []byte("these are somebody's notes\n") },
		"cut short":      func(db []byte) []byte { return db[:2*page] },
		"overwritten":    func(db []byte) []byte { return append(db[:page], bytes.Repeat([]byte{0xa5}, len(db)-page)...) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.used()
			db, err := os.ReadFile(r.store)
			r.must(err)
			db = damage(db)
			r.must(os.WriteFile(r.store, db, 0o600))
			r.refused(diag.JournalCorrupt)
			if r.command("audit", "--verify").Run() == nil {
				t.Error("audit --verify passed")
			}
			if now, _ := os.ReadFile(r.store); !bytes.Equal(now, db) {
				t.Error("the damaged store was written to")
			}
		})
	}
}
