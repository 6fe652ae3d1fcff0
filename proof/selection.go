package proof

import "sync"

// A Selection tracks the account that one session has selected, and revokes
// the proof of the last account when it changes. The zero value has selected
// nothing. It is safe for concurrent use.
type Selection struct {
	mu      sync.Mutex
	current *Proof
}

// Select returns a proof of the claim that has not been revoked. It is the one
// that Select last returned, if that is of the same claim and still stands. Any
// other that this selection handed out has been revoked by the time it returns.
func (s *Selection) Select(claim Claim) *Proof {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		if s.current.standsFor(claim) {
			return s.current
		}
		s.current.Revoke()
	}
	s.current = New(claim)
	return s.current
}

func (p *Proof) standsFor(claim Claim) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Two values of one instant need not be ==, as each may have its own Location.
	return !p.revoked && p.claim.Source == claim.Source && p.claim.Account == claim.Account && p.claim.Expires.Equal(claim.Expires)
}
