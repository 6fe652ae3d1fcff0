package file

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
)

// Restore implements [txn.Archive]. It keeps lines that were appended to JSON
// Lines since, and refuses after any other change. The source must be in place.
func (s *Source) Restore(ctx context.Context, id uuid.UUID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.InPlace() {
		return diag.New(diag.InvalidOption, "only a file can be restored, and only in place")
	}
	if first, known := s.written(ctx); known && first != id {
		return s.settle(ctx)
	}
	return s.change(ctx, func(f *opened, c *content) error {
		if first, ok := c.history.Checkpoint(); !ok || first != id { // since the look above
			return atomicfile.Settle(s.fs, s.target)
		}
		edit, err := s.reverse(id, f, c)
		if err != nil {
			return err
		}
		if err := s.claim(ctx, c); err != nil {
			return err
		}
		if err := spares(c.log, edit); err != nil {
			return err
		}
		if err := s.rewrite(f, c, edit); err != nil {
			return err
		}
		s.keep.retire(s.fs, id, s.id)
		return nil
	})
}

// spares refuses an edit that would cut bytes from under another session.
func spares(log agentlog.Log, edit agentlog.Edit) error {
	if log == nil {
		return nil
	}
	guard, err := log.Guard()
	if err == nil && guard.Needed != nil && guard.Needed() > edit.Keep {
		return diag.New(diag.UndoRefused, "another session was forked from this one after the compaction")
	}
	return err
}

// reverse returns the edit that takes transaction id out of f.
func (s *Source) reverse(id uuid.UUID, f *opened, c *content) (agentlog.Edit, error) {
	kept, removed, err := s.keep.load(id)
	if err != nil {
		return agentlog.Edit{}, err
	}
	edit := agentlog.Edit{Keep: kept.Shared, Add: removed}
	if intact, err := kept.Result.starts(f.Data); err != nil {
		return edit, err
	} else if !intact || c.log != nil && f.Size != kept.Result.Size {
		return edit, diag.New(diag.UndoRefused, "the file has changed since the compaction")
	}
	if original, err := stampOf(edited(f.File, edit)); err != nil || original != kept.Original {
		return edit, errDamaged()
	}
	later, err := io.ReadAll(io.NewSectionReader(f.Data, kept.Result.Size, f.Size-kept.Result.Size))
	if err != nil {
		return edit, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	if len(later) > 0 && later[0] != '\n' && !bytes.HasSuffix(removed, []byte("\n")) {
		edit.Add = append(edit.Add, '\n')
	}
	edit.Add = append(edit.Add, later...)
	return edit, nil
}

// Replaced implements [txn.Archive]. Where the original behind an earlier
// checkpoint has been purged, that checkpoint stands in for it.
func (s *Source) Replaced(ctx context.Context, visit func(history.Message)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(ctx, func(f *opened, c *content) error {
		if c.log != nil {
			return c.log.Replaced(ctx, f.File, visit)
		}
		id, ok := c.history.Checkpoint()
		if !ok {
			return nil
		}
		for i, id := range s.keep.lineage(id) {
			replaced, err := s.keep.replaced(ctx, id)
			if err != nil {
				return err
			}
			for j, m := range replaced {
				if i == 0 || j > 0 || slices.ContainsFunc(m.Parts, notCheckpoint) {
					visit(m)
				}
			}
		}
		return nil
	})
}

func notCheckpoint(p history.Part) bool { return p.Kind != history.Checkpoint }

// lineage returns id after those of the earlier compactions that are kept.
func (k keep) lineage(id uuid.UUID) []uuid.UUID {
	ids := []uuid.UUID{id}
	latest, _ := readReceipt(k.path(id)) // reading the original says what is wrong
	for earlier := latest.Previous; !slices.Contains(ids, earlier); {
		r, err := readReceipt(k.path(earlier))
		if err != nil || r.Undone {
			break
		}
		ids, earlier = append(ids, earlier), r.Previous
	}
	slices.Reverse(ids)
	return ids
}

// replaced returns the messages that a transaction took out of a document.
func (k keep) replaced(ctx context.Context, id uuid.UUID) ([]history.Message, error) {
	kept, original, err := k.load(id)
	if err != nil {
		return nil, err
	}
	c, err := load(ctx, inMemory(original), nil)
	if ctx.Err() != nil {
		return nil, diag.Stopped(ctx)
	}
	if err != nil || c.stamp != kept.Original || kept.Count < 0 || kept.Count > len(c.history.Messages) {
		return nil, errDamaged()
	}
	return c.history.Messages[:kept.Count], nil
}
