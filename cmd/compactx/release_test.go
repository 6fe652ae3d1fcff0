package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// releaseShell returns a shell on a copy of what release ed79027 stored.
func releaseShell(t *testing.T) *shell {
	s := newShell(t)
	if err := os.CopyFS(s.path("state"), os.DirFS("../../testdata/release-1")); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFirstReleaseStillOpens(t *testing.T) {
	const rule = "Never touch billing/."
	originals := map[string]string{
		"chat.json":    "9e72ddf3448d3b4ba5e86a0ac2410e4d3044405844fb218d854054f133dc9ba0",
		"pi.jsonl":     "c571f59a3e29717aa704ff159fb14372acc8690b48316b209a4a3abafec52ebc",
		"session:done": "",
	}
	for name, sum := range originals {
		t.Run(name, func(t *testing.T) {
			s := releaseShell(t)
			if sum != "" {
				name = s.path("state/" + name)
			}
			s.expect(0, []string{"audit"}, "4 transactions, 3 committed, 1 committing")
			s.run(0, "audit", "--verify")
			s.expect(0, []string{"recall", name, "checksum-3-ok"}, "row 3 copied")

			s.expect(0, []string{"compact", name, "--in-place", "--closed", "--keep-tokens", "100"}, "Committed")
			s.expect(0, []string{"show", name}, rule)
			s.expect(0, []string{"recall", name, "checksum-3-ok"}, "row 3 copied")

			s.run(0, "undo", name, "--closed")
			s.run(0, "undo", name, "--closed")
			if shown, _ := s.run(0, "show", name); strings.Contains(shown, "<checkpoint") || !strings.Contains(shown, "checksum-3-ok") {
				t.Errorf("after both were undone:\n%s", shown)
			}
			if sum != "" && fmt.Sprintf("%x", sha256.Sum256([]byte(s.read(name)))) != sum {
				t.Error("the original bytes did not come back")
			}
			s.run(0, "audit", "--verify")
		})
	}
}

// The decision names its span by a digest, so this also holds digests as they were.
func TestFirstReleasesDecisionIsStillApplied(t *testing.T) {
	s := releaseShell(t)
	s.run(0, "compact", "session:committing", "--in-place", "--keep-tokens", "2000")
	s.expect(0, []string{"audit"}, "4 transactions, 4 committed")
	s.expect(0, []string{"show", "session:committing"}, `id="3d22476a-`)
}

func TestFirstReleasesPinsOutlastItsOriginals(t *testing.T) {
	s := releaseShell(t)
	chat := s.path("state/chat.json")
	s.run(0, "purge", "--all")
	s.run(0, "compact", chat, "--in-place", "--keep-tokens", "100")
	s.expect(0, []string{"show", chat}, "Never touch billing/.", "importer/table0.go", "importer/table20.go")
}
