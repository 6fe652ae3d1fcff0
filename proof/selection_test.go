package proof_test

import (
	"testing"
	"time"

	"github.com/compactx/compactx/proof"
)

func revoked(p *proof.Proof) (revoked bool) {
	_ = p.Hold(func(s proof.Standing) error { revoked = s.Revoked; return nil })
	return revoked
}

func TestSigningInAgainGivesAProofThatStands(t *testing.T) {
	var selection proof.Selection
	claim := proof.Claim{Source: "s", Account: "a"}
	first := selection.Select(claim)
	first.Revoke()
	if second := selection.Select(claim); revoked(second) || !revoked(first) {
		t.Errorf("revoked: the first %t, the second %t", revoked(first), revoked(second))
	}
}

func TestOnlyAnotherClaimRevokes(t *testing.T) {
	claim := func(expires string) proof.Claim {
		at, err := time.Parse(time.RFC3339, expires)
		if err != nil {
			t.Fatal(err)
		}
		return proof.Claim{Source: "s", Account: "a", Expires: at}
	}
	var selection proof.Selection
	first := selection.Select(claim("2030-01-01T12:00:00+05:30"))
	if again := selection.Select(claim("2030-01-01T12:00:00+05:30")); again != first || revoked(first) {
		t.Error("the same expiry, parsed again, revoked the proof")
	}
	if later := selection.Select(claim("2030-01-02T12:00:00+05:30")); revoked(later) || !revoked(first) {
		t.Error("another expiry did not replace the proof")
	}
}
