package agentlog

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/zframe"
)

const openingBytes = 64 << 10

// An Opening is the start of a file: enough to tell what it is.
type Opening struct {
	Bytes []byte // at most 64 KiB

	members map[string]string // of the first object, as far as Bytes goes
}

// ReadOpening reads the start of r.
func ReadOpening(r io.Reader) (Opening, error) {
	head := bytes.NewBuffer(make([]byte, 0, openingBytes+bytes.MinRead))
	if _, err := head.ReadFrom(io.LimitReader(r, openingBytes)); err != nil {
		return Opening{}, diag.Or(err, diag.SourceUnreadable)
	}
	return Opening{head.Bytes(), firstMembers(head.Bytes())}, nil
}

// Inflated returns the opening of what the file holds, if it is in zstd frames,
// and otherwise o.
func (o Opening) Inflated() Opening {
	if !zframe.Starts(bytes.NewReader(o.Bytes)) {
		return o
	}
	head := zframe.Salvage(o.Bytes)
	head = head[:min(len(head), openingBytes)]
	return Opening{head, firstMembers(head)}
}

func firstMembers(head []byte) map[string]string {
	members := map[string]string{}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(jsonl.Trim(head)),
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if token, _ := decoder.ReadToken(); token.Kind() != '{' {
		return nil
	}
	for decoder.PeekKind() == '"' {
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		name := token.String()
		value, err := decoder.ReadValue()
		text, _ := jsontext.AppendUnquote(nil, value) // empty unless it is a string
		members[name] = string(text)
		if err != nil {
			break
		}
	}
	return members
}

// Has reports whether the object that the file starts with has the named member.
func (o Opening) Has(name string) bool {
	_, ok := o.members[name]
	return ok
}

// Text returns that member, if it is a string.
func (o Opening) Text(name string) string { return o.members[name] }
