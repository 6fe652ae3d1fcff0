// Package proof holds the permissions that a compaction runs under: a
// revocable [Proof] that an account may be charged, and a one-time [Consent]
// to leave encrypted reasoning out of a summary.
package proof

import (
	"context"
	"sync"
	"time"

	"github.com/compactx/compactx/diag"
)

// A Claim is what a proof vouches for.
type Claim struct {
	Source  string    // the ID of the source whose agent asked for the compaction
	Account string    // the account to charge, as the summariser's route names it; "" for any
	Expires time.Time // zero for never
}

// A Standing is a proof's state at one moment.
type Standing struct {
	Claim
	Revoked bool
}

// A Proof lets compactions of one source spend on one account until it is
// revoked. It is safe for concurrent use.
type Proof struct {
	claim Claim

	mu      sync.Mutex
	revoked bool
	bound   map[*context.CancelCauseFunc]struct{}
}

// New returns a proof of the claim.
func New(claim Claim) *Proof {
	return &Proof{claim: claim, bound: map[*context.CancelCauseFunc]struct{}{}}
}

// Revoke withdraws the proof for good. Once it returns, no call is charged and
// no commit is decided under the proof, and the context of every call that was
// charged has been cancelled. It waits for a journal write that is under way,
// so a Journal must not call it.
func (p *Proof) Revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked = true
	for cancel := range p.bound {
		(*cancel)(diag.New(diag.ProofRevoked, ""))
	}
}

// Hold calls step with the proof's standing, which cannot change until step
// returns.
func (p *Proof) Hold(step func(Standing) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return step(Standing{Claim: p.claim, Revoked: p.revoked})
}

// Bind returns a context that a later Revoke cancels before it returns, and a
// function that releases it.
func (p *Proof) Bind(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bound[&cancel] = struct{}{}
	return ctx, func(cause error) {
		cancel(cause)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.bound, &cancel)
	}
}
