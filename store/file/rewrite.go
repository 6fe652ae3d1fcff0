package file

import (
	"io"
	"os"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
)

const writerWait = time.Second // for another program to close the file

var errRaced = errors.New("the file changed while it was being rewritten")

// rewrite makes an edit to the input. Other programs take no lock of ours, so
// it looks for their writes just before the new file takes the name, and again
// just after.
func (s *Source) rewrite(f *opened, c *content, edit agentlog.Edit) error {
	seen := f.Size // how much of the old file the new one accounts for
	err := atomicfile.Write(s.fs, s.target, f.info, func(draft atomicfile.File) error {
		if err := errors.CombineErrors(copying(edited(f.File, edit))(draft), draft.Sync()); err != nil {
			return err
		}
		if !writersLeave(f.handle, writerWait) {
			return f.heldOpen()
		}
		intact, err := c.stamp.starts(f.Data)
		if err != nil {
			return err
		}
		named, err := os.Stat(f.Path)
		if err != nil || !intact || !os.SameFile(named, f.info) || c.log != nil && named.Size() != f.Size {
			return errRaced
		}
		appended, err := io.Copy(draft, f.from(seen)) // lines of a document stand on their own
		seen += appended
		return err
	})
	if err != nil && !errors.Is(err, atomicfile.ErrUnsure) {
		return err
	}
	writersLeave(f.handle, writerWait)
	late, readErr := io.ReadAll(f.from(seen))
	switch {
	case readErr != nil || len(late) == 0:
		return errors.CombineErrors(err, errors.Mark(readErr, atomicfile.ErrUnsure))
	case c.log != nil:
		return s.putBack(f, edit)
	}
	return errors.CombineErrors(err, errors.Mark(appendTo(s.target, late), atomicfile.ErrUnsure))
}

// putBack withdraws an edit to a log that its agent turned out to be writing.
// The agent's records follow on from the old end, not from ours.
func (s *Source) putBack(old *opened, edit agentlog.Edit) error {
	current, err := s.in.open()
	if err == nil {
		defer current.close()
		since := current.from(edit.Keep + int64(len(edit.Add)))
		err = atomicfile.Write(s.fs, s.target, old.info, copying(io.MultiReader(old.from(0), since)))
	}
	if err != nil {
		return errors.Mark(errors.Handled(err), atomicfile.ErrUnsure)
	}
	return old.heldOpen()
}

func appendTo(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}

// from reads from an offset to wherever the file ends by then.
func (f *opened) from(offset int64) io.Reader {
	return io.NewSectionReader(f.Data, offset, MaxLogBytes)
}

func (f *opened) heldOpen() error {
	return diag.New(diag.SessionOpen, "another process is writing %s", f.Path)
}
