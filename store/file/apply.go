package file

import (
	"context"
	"io"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/term"
)

const (
	maxAttempts = 5                // at a file that changes while it is rewritten
	lockWait    = 30 * time.Second // for another compactx to finish writing
)

// Apply implements [txn.Source].
func (s *Source) Apply(ctx context.Context, r history.Replacement) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != nil {
		return s.read(ctx, func(f *opened, c *content) error {
			if due, err := s.stream.awaits(r); !due {
				return err
			}
			edit, err := c.edit(ctx, f.File, r)
			if err != nil {
				return err
			}
			if err := s.keep.save(s.fs, s.id, r, f.File, c, edit); err != nil {
				return err
			}
			return s.stream.write(r.ID, edited(f.File, edit))
		})
	}
	first, _ := s.written(ctx)
	if applied := first != uuid.Nil && first == r.ID; applied || s.keep.retired(r.ID) {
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
		if err := s.claim(ctx, f, c); err != nil {
			return err
		}
		if err := s.keep.save(s.fs, s.id, r, f.File, c, edit); err != nil {
			return err
		}
		if s.InPlace() {
			err = s.rewrite(f, c, edit)
		} else {
			err = s.writeOutput(f, edit)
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
		err = s.read(ctx, write)
		if !errors.Is(err, errRaced) {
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
		return nil, diag.New(diag.InvalidOption, "a stream cannot be changed in place").WithHint("Write the result elsewhere, with " + term.Output + ".")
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
