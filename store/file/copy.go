package file

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

// Copy writes the input to the output as it is, for when there is nothing to
// compact. In place it does nothing.
func (s *Source) Copy(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stream != nil:
		return s.read(ctx, func(f *opened, _ *content) error {
			if due, err := s.stream.awaits(history.Replacement{ID: uuid.New()}); !due {
				return err
			}
			return s.stream.write(uuid.New(), f.from(0))
		})
	case s.InPlace():
		return nil
	}
	return s.change(ctx, func(f *opened, c *content) error {
		if err := s.checkOutput(ctx, f, c); err != nil {
			return err
		}
		return s.writeOutput(f, agentlog.Edit{Keep: f.Size})
	})
}
