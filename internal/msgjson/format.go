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
	// Read is Decode for a parsed message.
	Read(message jsontree.Value) (history.Message, error)
	// Claims reports whether a message has something that only this format has.
	Claims(message jsontree.Value) bool
}

// Decode implements [history.Format.Decode] by f.Read.
func Decode(f Format, raw []byte) (history.Message, error) {
	v, err := jsontree.Parse(raw)
	if err != nil {
		return history.Message{}, err
	}
	m, err := f.Read(v)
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

// HasBlock reports whether a message's content holds a block of one of the given types.
func HasBlock(message jsontree.Value, types ...string) bool {
	for block := range message.Get("content").Items() {
		if slices.ContainsFunc(types, block.Get("type").Is) {
			return true
		}
	}
	return false
}
