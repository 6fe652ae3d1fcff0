package marker

import (
	"crypto/sha256"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// Encode returns m as it is stored, without its Text.
func Encode(m Marker) ([]byte, error) {
	data, err := json.Marshal(&m, jsontext.AllowInvalidUTF8(true)) // a file's name may be any bytes
	if err != nil {
		return nil, diag.Wrap(err, diag.Internal, "marker %d cannot be encoded", m.Seq)
	}
	return data, nil
}

// Decode reads what [Encode] wrote in this release or an earlier one.
func Decode(data []byte) (Marker, error) {
	var m Marker
	err := json.Unmarshal(data, &m)
	switch {
	case m.Version > Version:
		return Marker{}, diag.New(diag.JournalTooNew, "a marker has format %d, and this release reads up to %d", m.Version, Version)
	case err != nil || m.Version < 1:
		return Marker{}, diag.Wrap(err, diag.JournalCorrupt, "a marker cannot be decoded")
	}
	return m, nil
}

// Seal returns m as the marker that follows prev in its source's chain. The
// first marker of a source follows the zero Marker.
func Seal(m, prev Marker) (Marker, error) {
	m.Version, m.Seq, m.Prev = Version, prev.Seq+1, prev.Hash
	if m.Text != "" {
		m.TextDigest = history.Sum(m.Text)
	}
	var err error
	m.Hash, err = m.sum()
	return m, err
}

// Intact reports whether m, and its Text if that was read, are as they were sealed.
func (m Marker) Intact() bool {
	sum, err := m.sum()
	return err == nil && sum == m.Hash && (m.Text == "" || history.Sum(m.Text) == m.TextDigest)
}

func (m Marker) sum() (history.Digest, error) {
	m.Hash = history.Digest{}
	data, err := Encode(m)
	return sha256.Sum256(data), err
}
