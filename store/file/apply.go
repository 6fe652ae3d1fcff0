package file

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
)

const (
	maxAttempts = 5                // at a file that changes while it is rewritten
	lockWait    = 30 * time.Second // for another compactx to finish writing
	writerWait  = time.Second      // for another program to close the file
)

var errRaced = errors.New("the file changed while it was being rewritten")

// Apply implements [txn.Source].
func (s *Source) Apply(ctx context.Context, r history.Replacement) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != nil {
		return s.read(ctx, func(f *opened, c *content) error {
			edit, err := c.edit(ctx, f.File, r)
			if err != nil {
				return err
			}
			return s.stream.write(r, edited(f.File, edit))
		})
	}
	if id, _ := s.written(ctx); id == r.ID && id != uuid.Nil || s.keep.retired(r.ID) {
		return s.settle(ctx)
	}
	return s.change(ctx, func(f *opened, c *content) error {
		if s.InPlace() && c.history.Holds(r) { // while we waited our turn
			return atomicfile.Settle(s.fs, s.target)
		}
		edit, err := c.edit(ctx, f.File, r)
		if err != nil {
			return err
		}
		if err := s.claim(ctx, c); err != nil {
			return err
		}
		if err := s.keep.save(s.fs, s.id, r, f.File, c, edit); err != nil {
			return err
		}
		if s.InPlace() {
			err = s.rewrite(f, c, edit)
		} else {
			err = atomicfile.Write(s.fs, s.target, nil, copying(edited(f.File, edit)))
		}
		if err != nil && !errors.Is(err, atomicfile.ErrUnsure) {
			s.keep.drop(s.fs, r.ID)
		}
		return err
	})
}

// written returns the transaction whose checkpoint the target starts with, and
// whether the target could be read.
func (s *Source) written(ctx context.Context) (id uuid.UUID, known bool) {
	f, err := input{path: s.target}.open()
	if err != nil {
		return uuid.Nil, false
	}
	defer f.close()
	c, err := load(ctx, f.File, s.last)
	if err != nil {
		return uuid.Nil, false
	}
	if s.InPlace() {
		s.last = c
	}
	id, _ = c.history.Checkpoint()
	return id, true
}

// settle finishes a change that an earlier run made. That is so even if this
// one could not have made it: the folder may since have filled up.
func (s *Source) settle(ctx context.Context) error {
	if release, err := s.exclude(ctx); err == nil {
		release() // which clears what that run left behind
	}
	return atomicfile.Settle(s.fs, s.target)
}

// change calls write with the input as it is now, while no other compactx can
// write the target, and names the outcome as [txn.Source] asks.
func (s *Source) change(ctx context.Context, write func(*opened, *content) error) error {
	release, err := s.exclude(ctx)
	if err != nil {
		return err
	}
	defer release()
	for range maxAttempts {
		if err = s.read(ctx, write); !errors.Is(err, errRaced) {
			break
		}
	}
	switch {
	case err == nil, errors.Is(err, atomicfile.ErrUnsure):
		return err
	case errors.Is(err, errRaced):
		return diag.New(diag.SessionOpen, "%s keeps changing", s.target)
	case diag.CodeOf(err) == diag.Internal:
		return diag.Wrap(err, diag.WriteFailed, "%s", s.target)
	}
	return err
}

func (s *Source) exclude(ctx context.Context) (release func(), err error) {
	if s.target == "" {
		return nil, diag.New(diag.InvalidOption, "a stream cannot be changed in place").WithHint("Name an output with -o.")
	}
	wait, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	switch release, err = atomicfile.Exclude(wait, s.target); {
	case err == nil:
		return release, nil
	case ctx.Err() != nil:
		return nil, diag.Stopped(ctx)
	case wait.Err() != nil:
		return nil, diag.New(diag.Busy, "another process is writing %s", s.target)
	}
	return nil, diag.Wrap(err, diag.WriteFailed, "the folder of %s", s.target)
}

func copying(r io.Reader) func(atomicfile.File) error {
	return func(draft atomicfile.File) error {
		_, err := io.Copy(draft, r)
		return err
	}
}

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
