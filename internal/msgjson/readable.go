package msgjson

import (
	"bytes"
	"regexp"

	"github.com/compactx/compactx/internal/jsontree"
)

// Readable returns a string's text, or the JSON of any other value that exists.
func Readable(v jsontree.Value) string {
	if v.IsString() || !v.Exists() {
		return v.Text()
	}
	return string(v.AppendCompact(nil))
}

// A scrubber writes JSON without the strings that hold binary data.
type scrubber struct {
	text    []byte
	omitted int // bytes
	// unsigned also leaves out signatures, which are no content and so are not counted.
	unsigned bool
}

func (s *scrubber) member(name, value jsontree.Value) {
	if s.unsigned && (name.Is("signature") || name.Is("thought_signature") || name.Is("encrypted_index")) {
		return
	}
	s.text = append(name.AppendCompact(s.text), ':')
	s.write(value)
	s.text = append(s.text, ',')
}

func (s *scrubber) write(v jsontree.Value) {
	switch {
	case v.IsObject():
		s.text = append(s.text, '{')
		for name, member := range v.Members() {
			s.member(name, member)
		}
		s.close('}')
	case v.IsArray():
		s.text = append(s.text, '[')
		for item := range v.Items() {
			s.write(item)
			s.text = append(s.text, ',')
		}
		s.close(']')
	case isBinary(v.Raw()):
		s.omitted += len(v.Raw())
		s.text = append(s.text, `"(binary)"`...)
	default:
		s.text = v.AppendCompact(s.text)
	}
}

func (s *scrubber) close(bracket byte) {
	s.text = append(bytes.TrimSuffix(s.text, []byte{','}), bracket)
}

// minBinary is longer than any identifier or hash that a reader might need.
const minBinary = 256

var dataURL = regexp.MustCompile(`^"data:[^,"]{0,100};base64,`)

// isBinary reports whether raw is a long JSON string that is all base64.
func isBinary(raw []byte) bool {
	if len(raw) < minBinary || raw[0] != '"' {
		return false
	}
	encoded := raw[max(1, len(dataURL.Find(raw[:minBinary]))) : len(raw)-1]
	return !bytes.ContainsFunc(encoded, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && r != '+' && r != '/' && r != '=' && r != '-' && r != '_'
	})
}
