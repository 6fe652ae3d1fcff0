// Package msgjson turns the JSON of a message into parts. It holds what the
// readers of the providers' formats have in common.
package msgjson

import (
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Format is a [history.Format] that also takes JSON that is already parsed,
// so that a whole document is scanned once.
type Format interface {
	history.Format
	// Read takes the parts that the format knows from a parsed message. It is
	// for messages that are certain to be in the format; others need [ReadAll].
	Read(message jsontree.Value) (history.Message, error)
	// Vocabulary says what Read knows.
	Vocabulary() Vocabulary
}

// Decode implements [history.Format.Decode] by [ReadAll].
func Decode(f Format, raw []byte) (history.Message, error) {
	v, err := jsontree.Parse(raw)
	if err != nil {
		return history.Message{}, err
	}
	m, err := ReadAll(f, v)
	m.Raw = raw
	return m, err
}

// Plain returns a message of the given role whose content is the given JSON.
// With a string for content, it is valid in every format.
func Plain(role history.Role, content []byte) []byte {
	raw := jsontree.AppendString([]byte(`{"role":`), string(role))
	raw = append(raw, `,"content":`...)
	return append(append(raw, content...), '}')
}

// Speaker returns the role of a message, if it is one that every format has.
// It also checks that the content has a shape that they all allow.
func Speaker(message jsontree.Value) (history.Role, error) {
	role, content := message.Get("role"), message.Get("content")
	switch {
	case !role.IsString():
		return "", diag.New(diag.InputMalformed, "a message must be an object with a role")
	case content.Exists() && !content.IsString() && !content.IsArray():
		return "", diag.New(diag.InputMalformed, "a message's content must be a string or an array")
	case role.Is("assistant"):
		return history.Assistant, nil
	case !role.Is("user") && !role.Is("system") && !role.Is("developer"):
		return "", diag.New(diag.InputMalformed, "a message has a role that its format lacks")
	case content.Raw() == nil:
		return "", diag.New(diag.InputMalformed, "a message has no content")
	case role.Is("user"):
		return history.User, nil
	}
	return history.System, nil
}

// WithoutBlocks returns a message without some of the blocks of its content.
func WithoutBlocks(raw []byte, unwanted func(block jsontree.Value) bool) []byte {
	v, err := jsontree.Parse(raw)
	if err != nil {
		return raw
	}
	blocks := slices.Collect(v.Get("content").Items())
	return jsontree.Splice(raw, blocks, func(i int) []byte {
		if unwanted(blocks[i]) {
			return nil
		}
		return blocks[i].Raw()
	})
}
