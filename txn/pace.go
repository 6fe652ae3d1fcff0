package txn

import (
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn/internal/pace"
)

// A Pacer keeps compactions that share an account within its limits on rate, as
// the provider tells them. The zero value is ready to use, and is safe for
// concurrent use.
type Pacer struct{ accounts pace.Registry }

// account returns the pace of a route's calls. p may be nil.
func (p *Pacer) account(route Route) *pace.Account {
	if p == nil {
		p = new(Pacer)
	}
	return p.accounts.For(route)
}

// A Wait is a pause before the next call.
type Wait struct {
	Reason diag.Code // diag.RateLimited, or how the last call failed
	Until  time.Time
}
