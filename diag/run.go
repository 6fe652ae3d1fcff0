package diag

import (
	"context"

	"github.com/cockroachdb/errors"
)

// Stopped returns why ctx is done: the diagnostic that it was cancelled with,
// or else [Cancelled].
func Stopped(ctx context.Context) error { return Or(context.Cause(ctx), Cancelled) }

// Survive runs work and turns a panic into [Internal], so that a host's own
// code cannot leave a bracket open or end the process from a goroutine of ours.
func Survive(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Wrap(errors.AssertionFailedf("panic: %v", value), Internal, "a panic was recovered")
		}
	}()
	return work()
}
