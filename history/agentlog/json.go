package agentlog

import (
	"bytes"
	"io"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
)

// lenient reads as JavaScript does: agents write lone surrogates, and the last
// of two members with one name wins.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Decode reads a line into a T. Its error says where the line is wrong, and
// quotes none of it. It wraps [io.ErrUnexpectedEOF] if the line is torn.
func Decode[T any](line Line) (T, error) {
	var record T
	err := json.Unmarshal(line.Bytes, &record, lenient)
	if err == nil {
		return record, nil
	}
	if syntax := new(*jsontext.SyntacticError); errors.As(err, syntax) {
		return record, diag.Wrap(err, diag.InputMalformed, "line %d, byte %d: not JSON", line.Number, (*syntax).ByteOffset+1)
	}
	if semantic := new(*json.SemanticError); errors.As(err, semantic) {
		return record, diag.Wrap(err, diag.InputMalformed, "line %d, byte %d: a value of the wrong type", line.Number, (*semantic).ByteOffset+1)
	}
	return record, diag.Wrap(err, diag.InputMalformed, "line %d", line.Number)
}

// Encode writes each record as a line.
func Encode[T any](records ...T) ([]byte, error) {
	var lines bytes.Buffer
	encoder := jsontext.NewEncoder(&lines, lenient, jsontext.PreserveRawStrings(true))
	for _, record := range records {
		if err := json.MarshalEncode(encoder, record, json.Deterministic(true)); err != nil {
			return nil, diag.Wrap(err, diag.WriteFailed, "encoding a record")
		}
	}
	return lines.Bytes(), nil
}

// EndBytes is how much of either end of a log is read to recognise or list it.
const EndBytes = 64 << 10

// An Opening is the start of a file.
type Opening struct {
	Bytes []byte // at most EndBytes
	// Members are those of the object that the file starts with, as far as
	// Bytes goes. The value of one that is cut off is nil.
	Members map[string]jsontext.Value
}

// ReadOpening reads the start of r.
func ReadOpening(r io.Reader) (Opening, error) {
	head := bytes.NewBuffer(make([]byte, 0, EndBytes+bytes.MinRead))
	if _, err := head.ReadFrom(io.LimitReader(r, EndBytes)); err != nil {
		return Opening{}, diag.Or(err, diag.SourceUnreadable)
	}
	o := Opening{Bytes: head.Bytes(), Members: map[string]jsontext.Value{}}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(trim(o.Bytes)), lenient)
	for token, _ := decoder.ReadToken(); token.Kind() == '{' && decoder.PeekKind() == '"'; {
		name, _ := decoder.ReadToken()
		key := name.String()
		value, _ := decoder.ReadValue()
		if o.Members[key] = value.Clone(); value == nil {
			break
		}
	}
	return o, nil
}

// Has reports whether the first object has the named member.
func (o Opening) Has(name string) bool {
	_, ok := o.Members[name]
	return ok
}

// String returns the named member of the first object, if it is a string.
func (o Opening) String(name string) string {
	s, _ := Decode[string](Line{Bytes: o.Members[name]})
	return s
}

// Last returns the records in the last [EndBytes] of f, newest first. It passes
// over lines that do not decode, such as the one that it starts inside.
func Last[T any](f File) ([]T, error) {
	tail := make([]byte, min(f.Size, EndBytes))
	if n, err := f.Data.ReadAt(tail, f.Size-int64(len(tail))); n < len(tail) {
		return nil, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	var records []T
	for len(tail) > 0 {
		start := bytes.LastIndexByte(tail[:len(tail)-1], '\n') + 1
		if record, err := Decode[T](Line{Bytes: trim(tail[start:])}); err == nil {
			records = append(records, record)
		}
		tail = tail[:start]
	}
	return records, nil
}
