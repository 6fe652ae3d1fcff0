package proxy

import (
	"sync/atomic"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/term"
)

// A budget is the memory that all requests share. A request claims its part before
// it allocates that much, and is refused if there is none: to wait would be to hold
// the part that it has.
type budget struct {
	limit int64
	used  atomic.Int64
}

// ceiling returns how much of the budget may be in use for a claim to reach a size.
// The last quarter is kept for small claims, so that chat goes on beside the largest requests.
func (b *budget) ceiling(size int64) int64 {
	if size <= b.limit/64 {
		return b.limit
	}
	return b.limit / 4 * 3
}

// A claim is one holder's part of a budget. Any goroutine may release it.
type claim struct {
	budget *budget
	held   atomic.Int64
}

func (b *budget) claim() *claim { return &claim{budget: b} }

// grow claims so many more bytes. Its error says whether another try could succeed.
func (c *claim) grow(bytes int) error {
	n, b := int64(bytes), c.budget
	size := c.held.Load() + n
	ceiling := b.ceiling(size)
	if size > ceiling {
		return diag.New(diag.InputOversize, "the request needs over %d bytes of memory, and one may have %d", size, ceiling).
			WithHint("Raise " + term.MemoryLimit + ".")
	}
	for used := b.used.Load(); used+n <= ceiling; used = b.used.Load() {
		if b.used.CompareAndSwap(used, used+n) {
			c.held.Add(n)
			return nil
		}
	}
	return diag.New(diag.ProxyBusy, "other requests hold its %d bytes of memory", b.limit).
		WithHint("Send the request again later, or raise " + term.MemoryLimit + ".")
}

// shrink gives back bytes that grow has claimed.
func (c *claim) shrink(bytes int) {
	c.held.Add(-int64(bytes))
	c.budget.used.Add(-int64(bytes))
}

func (c *claim) release() { c.budget.used.Add(-c.held.Swap(0)) }
