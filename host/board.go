package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	// successLifetime is how long a success is shown, from when it is first read.
	successLifetime = 8 * time.Second
	// maxRecords is how many expiries and dismissals a board remembers. A notice
	// whose record has been pushed out may be shown again.
	maxRecords = 128
)

// A Board decides which notices one UI shows. It starts no timer, writes
// nothing, and has no bearing on any compaction or consent. The zero value is
// ready to use, and safe for concurrent use.
type Board struct {
	// Now is the clock. Nil means time.Now.
	Now func() time.Time

	mu      sync.Mutex
	records []record // oldest first
}

// A record says when to stop showing one status of one operation.
type record struct {
	source    string
	operation uuid.UUID
	status    Status

	expires   time.Time
	dismissed bool
}

// Read returns the notice to show for an agent now, if there is one. A read
// whose ctx is done returns none and starts no lifetime.
func (b *Board) Read(ctx context.Context, a Agent) (Notice, bool) {
	n := a.notice(ctx)
	now := time.Now()
	if b.Now != nil {
		now = b.Now()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() != nil || n == (Notice{}) {
		return Notice{}, false
	}
	r := b.find(n)
	if r == nil && n.Status == Completed {
		r = b.add(n)
		r.expires = now.Add(successLifetime)
	}
	if r == nil {
		return n, true
	}
	if r.dismissed || !now.Before(r.expires) {
		return Notice{}, false
	}
	n.Expires = r.expires
	return n, true
}

// Dismiss hides n, but no later status of its operation. A running notice that
// discloses a loss cannot be hidden.
func (b *Board) Dismiss(n Notice) {
	if n.Status == Running && n.VisibleHistory {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.find(n)
	if r == nil {
		r = b.add(n)
	}
	r.dismissed = true
}

func (b *Board) find(n Notice) *record {
	i := slices.IndexFunc(b.records, func(r record) bool {
		return r.source == n.Source && r.operation == n.Operation && r.status == n.Status
	})
	if i < 0 {
		return nil
	}
	return &b.records[i]
}

func (b *Board) add(n Notice) *record {
	if len(b.records) == maxRecords {
		b.records = slices.Delete(b.records, 0, 1)
	}
	b.records = append(b.records, record{source: n.Source, operation: n.Operation, status: n.Status})
	return &b.records[len(b.records)-1]
}
