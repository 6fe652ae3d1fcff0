package proof

import "sync"

// A Selection tracks the account that one session has selected, and revokes
// the proof of the last account when it changes. The zero value has selected
// nothing. It is safe for concurrent use.
type Selection struct {
	mu      sync.Mutex
	current *Proof
}

// Select returns the proof of the claim. A proof of any other claim that this
// selection handed out has been revoked by the time it returns.
func (s *Selection) Select(claim Claim) *Proof {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && s.current.claim != claim {
		s.current.Revoke()
		s.current = nil
	}
	if s.current == nil {
		s.current = New(claim)
	}
	return s.current
}
