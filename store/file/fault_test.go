package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/testkit/logtest"
)

// A disk is the real file system with a hook before each change, and a record
// of what a power cut could still take back.
type disk struct {
	before  func(op, path string) error
	files   []*diskFile
	renames []rename // that no sync of their folder has followed
}

type rename struct {
	from, to string
	replaced []byte // nil if there was no such file
}

type diskFile struct {
	atomicfile.File
	disk            *disk
	path            string
	written, synced int64
}

func (d *disk) Create(path string) (atomicfile.File, error) {
	if err := d.before("create", path); err != nil {
		return nil, err
	}
	f, err := atomicfile.OS.Create(path)
	if err != nil {
		return nil, err
	}
	d.files = append(d.files, &diskFile{File: f, disk: d, path: path})
	return d.files[len(d.files)-1], nil
}

func (d *disk) Remove(path string) error {
	if err := d.before("remove", path); err != nil {
		return err
	}
	return os.Remove(path)
}

func (d *disk) Rename(from, to string) error {
	if err := d.before("rename", to); err != nil {
		return err
	}
	replaced, _ := os.ReadFile(to)
	d.renames = append(d.renames, rename{from, to, replaced})
	d.files[len(d.files)-1].path = to
	if err := atomicfile.OS.Rename(from, to); err != nil {
		return err
	}
	return d.before("acknowledge", to)
}

func (d *disk) SyncDir(dir string) error {
	if err := d.before("syncdir", dir); err != nil {
		return err
	}
	var pending []rename
	for _, r := range d.renames {
		if filepath.Dir(r.to) != dir {
			pending = append(pending, r)
		}
	}
	d.renames = pending
	return nil
}

func (f *diskFile) Write(p []byte) (int, error) {
	failure := f.disk.before("write", f.path)
	if failure != nil {
		p = p[:len(p)/2]
	}
	n, err := f.File.Write(p)
	if f.written += int64(n); failure != nil {
		return n, failure
	}
	return n, err
}

func (f *diskFile) Chmod(mode fs.FileMode) error {
	if err := f.disk.before("chmod", f.path); err != nil {
		return err
	}
	return f.File.Chmod(mode)
}

func (f *diskFile) Sync() error {
	err := f.disk.before("sync", f.path)
	if err == nil {
		f.synced = f.written
	}
	return err
}

// cutPower loses half of what was not synced to each file, and the renames
// that were not synced in the given folder.
func (d *disk) cutPower(t *testing.T, dir string) {
	for _, f := range d.files {
		if f.synced < f.written {
			_ = os.Truncate(f.path, (f.synced+f.written)/2) // it may have been removed
		}
	}
	for _, r := range d.renames {
		if filepath.Dir(r.to) != dir {
			continue
		}
		if _ = os.Rename(r.to, r.from); r.replaced != nil { // as above
			write(t, r.to, string(r.replaced))
		}
	}
}

// failing returns a disk whose nth change fails, and if it is dead, every later one.
func failing(n int, dead bool) (d *disk, struck *bool) {
	struck = new(bool)
	return &disk{before: func(string, string) error {
		if n--; n == -1 || dead && n < 0 {
			*struck = true
			return syscall.ENOSPC
		}
		return nil
	}}, struck
}

func TestEachWriteFailsOrIsLost(t *testing.T) {
	eachSample(t, func(t *testing.T, model *fixture) {
		outcomes := map[diag.Code]bool{}
		for _, fault := range []string{"error", "power cut", "power cut in the file's folder", "power cut in the keep"} {
			for n, more := 0, true; more; n++ {
				f := newFixture(t, model.sample)
				s := f.source()
				r := f.replacement(s, 2)
				d, struck := failing(n, fault != "error")
				s.fs = d
				err := s.Apply(t.Context(), r)
				check(t, s.Close())
				if more = *struck; fault != "error" {
					d.cutPower(t, map[string]string{"power cut in the file's folder": filepath.Dir(f.path), "power cut in the keep": f.keep}[fault])
				}

				s = f.source()
				code, intact := diag.CodeOf(err), read(t, f.path) == f.original
				if outcomes[code] = true; err == nil && intact || err != nil && fsm.Refused(code) && !intact {
					t.Fatalf("%s at change %d: intact is %t after %v", fault, n, intact, err)
				}
				if !intact {
					logtest.Expect(t, f.messages(s), said(2, 6, checkpoint)...)
				}
				check(t, s.Apply(t.Context(), r))
				logtest.Expect(t, f.messages(s), said(2, 6, checkpoint)...)
				f.expectNoLitter()
				check(t, s.Restore(t.Context(), r.ID))
				f.expectFile(f.original)
			}
		}
		if len(outcomes) != 3 || !outcomes[""] || !outcomes[diag.WriteFailed] || !outcomes[diag.Internal] {
			t.Errorf("outcomes: %v", outcomes)
		}
	})
}

// racing returns a source whose file is changed just before one kind of change.
func (f *fixture) racing(op string, race func()) *Source {
	s, done := f.source(), false
	s.fs = &disk{before: func(now, path string) error {
		if !done && now == op && filepath.Dir(path) == filepath.Dir(f.path) {
			done = true
			race()
		}
		return nil
	}}
	return s
}

func TestARacingAppendIsKept(t *testing.T) {
	for _, op := range []string{"create", "sync", "rename"} {
		for _, sample := range []sample{lines, dshLog} {
			f := newFixture(t, sample)
			s := f.racing(op, func() { check(t, appendTo(f.path, []byte(f.line(6)))) })
			err := s.Apply(t.Context(), f.replacement(s, 2))
			if op == "rename" && f.kind == "dsh" { // too late to number our events after it
				expectCode(t, err, diag.SessionOpen)
				f.expectFile(f.original + f.line(6))
				continue
			}
			check(t, err)
			logtest.Expect(t, f.messages(s), said(2, 7, checkpoint)...)
		}
	}
}

func TestARacingEditIsKept(t *testing.T) {
	eachSample(t, func(t *testing.T, f *fixture) {
		edited := strings.Replace(f.original, "m1", "M1", 1)
		s := f.racing("sync", func() { write(t, f.path, edited) })
		expectCode(t, s.Apply(t.Context(), f.replacement(s, 2)), diag.SourceChanged)
		f.expectFile(edited)
		f.expectNoLitter()
	})
}
