package history

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"

	"github.com/cockroachdb/errors"
)

// A Digest identifies content. It is a SHA-256 sum, written in hexadecimal.
type Digest [sha256.Size]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return errors.Newf("a digest of %d digits", len(text))
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// Sum returns the digest of a list of strings.
func Sum(fields ...string) Digest {
	h := newHasher()
	h.strings(fields...)
	return h.sum()
}

// Digests returns the digest of each message.
func Digests(messages []Message) []Digest {
	h := newHasher()
	digests := make([]Digest, len(messages))
	for i, m := range messages {
		h.message(m)
		digests[i] = h.sum()
	}
	return digests
}

// Digest returns the digest of the head, the tools and the first count
// messages: of all that a compaction of those messages relies on.
func (h History) Digest(count int) Digest { return h.DigestOf(Digests(h.Messages[:count])) }

// DigestOf is [History.Digest] for a caller that has the [Digests] of those messages.
func (h History) DigestOf(messages []Digest) Digest {
	sum := newHasher()
	sum.bytes(h.Tools)
	sum.number(len(h.Head))
	for _, d := range append(Digests(h.Head), messages...) {
		sum.bytes(d[:])
	}
	return sum.sum()
}

// A hasher prefixes each field with its length, so that no two lists of fields
// read alike. Digests are journaled: what is hashed must not change.
type hasher struct {
	hash hash.Hash
	w    *bufio.Writer // takes strings without copying them to the heap
}

func newHasher() hasher {
	h := sha256.New()
	return hasher{h, bufio.NewWriter(h)}
}

func (h hasher) message(m Message) {
	h.strings(string(m.Role))
	h.bytes(m.Raw)
	h.number(len(m.Parts))
	for _, p := range m.Parts {
		h.strings(string(p.Kind), p.Text, p.CallID, p.Name, p.URL)
		h.number(p.OpaqueBytes)
		for _, flag := range [...]bool{p.Failed, p.Bound, p.Unfinished} {
			if flag {
				h.number(1)
			} else {
				h.number(0)
			}
		}
	}
}

// Writing to a hash cannot fail, so the errors below are dropped.

func (h hasher) number(n int) {
	_, _ = h.w.Write(binary.AppendVarint(h.w.AvailableBuffer(), int64(n)))
}

func (h hasher) bytes(field []byte) {
	h.number(len(field))
	_, _ = h.w.Write(field)
}

func (h hasher) strings(fields ...string) {
	for _, field := range fields {
		h.number(len(field))
		_, _ = h.w.WriteString(field)
	}
}

// sum returns the digest of what was written, and starts afresh.
func (h hasher) sum() (d Digest) {
	_ = h.w.Flush()
	h.hash.Sum(d[:0])
	h.hash.Reset()
	return d
}
