package txn

import (
	"context"

	"github.com/compactx/compactx/marker"
)

// A Journal durably keeps the markers of any number of sources. It is safe for
// concurrent use.
type Journal interface {
	marker.Reader

	// Acquire makes the caller the source's one owner. It returns diag.Busy,
	// without waiting, while another owner is alive. An owner is gone only
	// when its OS lock or its lease on the database's clock is.
	Acquire(ctx context.Context, source string) (Lease, error)
}

// A Lease is the right to append to one source's markers.
type Lease interface {
	// Epoch is higher than that of every earlier lease on the source.
	Epoch() uint64

	// Append stores m and its Text, durably, before it returns nil. It stores
	// nothing, and returns diag.Fenced, if the lease was released, if a later
	// one exists, or if m.Seq is not one more than the source's last.
	// diag.StoreFull and diag.StoreReadOnly also mean that nothing was stored.
	// After any other error the marker may or may not have been.
	Append(ctx context.Context, m marker.Marker) error

	// Release gives the source up. It may be called more than once.
	Release(ctx context.Context) error
}
