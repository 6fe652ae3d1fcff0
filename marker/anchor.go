package marker

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// An Anchor is a digest of a journal's oldest markers. Whoever can write a store
// can remove a whole chain, or rewrite its hashes, and leave no trace in it. An
// anchor that was kept elsewhere shows that, however the journal has grown since.
// Purging does not disturb it.
type Anchor struct {
	Markers int
	Digest  history.Digest
}

// with returns the anchor of one more marker.
func (a Anchor) with(m Marker) Anchor {
	return Anchor{a.Markers + 1, sha256.Sum256(slices.Concat(a.Digest[:], m.Hash[:]))}
}

func (a Anchor) String() string { return fmt.Sprintf("%d-%s", a.Markers, a.Digest) }

// MarshalText implements [encoding.TextMarshaler].
func (a Anchor) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Anchor) UnmarshalText(text []byte) (err error) {
	count, digest, _ := strings.Cut(strings.TrimSpace(string(text)), "-")
	if a.Markers, err = strconv.Atoi(count); err != nil || a.Digest.UnmarshalText([]byte(digest)) != nil {
		return diag.New(diag.InvalidOption, "a journal's digest is a count, a dash and 64 hexadecimal digits")
	}
	return nil
}
