package file

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
)

// Restore implements [txn.Archive]. A file that has not changed since gets its bytes
// back. Any other keeps the messages that were added. The source must be in place.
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
		edit, err := s.reverse(ctx, id, f, c)
		if err != nil {
			return err
		}
		if err := s.claim(ctx, f, c); err != nil {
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
func (s *Source) reverse(ctx context.Context, id uuid.UUID, f *opened, c *content) (agentlog.Edit, error) {
	kept, removed, err := s.keep.load(id)
	if log, ok := c.log.(agentlog.Withdrawable); ok && (err != nil || kept.Result != c.stamp) {
		return log.Withdraw(ctx, f.File)
	}
	if err != nil {
		return agentlog.Edit{}, err
	}
	if kept.Result == c.stamp {
		edit := agentlog.Edit{Keep: kept.Shared, Add: removed}
		if original, err := stampOf(edited(f.File, edit)); err != nil || original != kept.Original {
			return edit, errDamaged()
		}
		return edit, nil
	}
	original, err := kept.parse(ctx, removed)
	if err != nil {
		return agentlog.Edit{}, err
	}
	if c.document == nil || original.document == nil {
		return agentlog.Edit{}, diag.New(diag.UndoRefused, "the file is no longer of the kind that was compacted")
	}
	data, err := c.document.Restore(original.document, kept.Count)
	return agentlog.Edit{Add: data}, err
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
		if id, ok := c.history.Checkpoint(); ok {
			return s.keep.visitLineage(ctx, id, visit)
		}
		return nil
	})
}

// visitLineage visits what a transaction, and each before it, took out of a document.
func (k keep) visitLineage(ctx context.Context, id uuid.UUID, visit func(history.Message)) error {
	for i, id := range k.lineage(id) {
		kept, removed, err := k.load(id)
		if err != nil {
			return err
		}
		original, err := kept.parse(ctx, removed)
		if err != nil {
			return err
		}
		for j, m := range original.history.Messages[:kept.Count] {
			if i == 0 || j > 0 || slices.ContainsFunc(m.Parts, notCheckpoint) {
				visit(m)
			}
		}
	}
	return nil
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

// parse reads the bytes of an original that was kept whole.
func (r receipt) parse(ctx context.Context, original []byte) (*content, error) {
	c, err := load(ctx, inMemory(original), nil)
	if ctx.Err() != nil {
		return nil, diag.Stopped(ctx)
	}
	if err != nil || c.stamp != r.Original || r.Count < 0 || r.Count > len(c.history.Messages) {
		return nil, errDamaged()
	}
	return c, nil
}
