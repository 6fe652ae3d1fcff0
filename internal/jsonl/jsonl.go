package jsonl

import (
	"bytes"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

// tailBytes is how much of the end of a log [Tail] reads.
const tailBytes = 64 << 10

// Tail returns the last 64 KiB of the size bytes that r holds.
func Tail(r io.ReaderAt, size int64) ([]byte, error) {
	tail := make([]byte, min(size, tailBytes))
	if n, err := r.ReadAt(tail, size-int64(len(tail))); n < len(tail) {
		return nil, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	return tail, nil
}

// Backward yields the records in text, newest first. It passes over lines that
// do not parse, such as the one that a tail starts inside.
func Backward(text []byte) func(yield func(jsontree.Value) bool) {
	return func(yield func(jsontree.Value) bool) {
		for len(text) > 0 {
			start := bytes.LastIndexByte(text[:len(text)-1], '\n') + 1
			if record, err := parse(new(jsontree.Arena), Trim(text[start:])); err == nil && !yield(record) {
				return
			}
			text = text[:start]
		}
	}
}

// Encode writes each record as a line. A [jsontext.Value] in a record keeps
// its strings as they were written.
func Encode[T any](records ...T) ([]byte, error) {
	var lines bytes.Buffer
	encoder := jsontext.NewEncoder(&lines,
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	for _, record := range records {
		if err := json.MarshalEncode(encoder, record); err != nil {
			return nil, diag.Wrap(err, diag.WriteFailed, "encoding a record")
		}
	}
	return lines.Bytes(), nil
}

// With returns a copy of an object in which the named members have the given
// JSON. They are added at the end if it lacks them; nil removes one.
func With(object jsontree.Value, members map[string][]byte) []byte {
	out, rest := []byte{'{'}, maps.Clone(members)
	add := func(name, value []byte) {
		if value != nil {
			out = append(append(append(append(out, name...), ':'), value...), ',')
		}
	}
	for name, member := range object.Members() {
		value, ok := members[name.Text()]
		if !ok {
			value = member.Raw()
		}
		add(name.Raw(), value)
		delete(rest, name.Text())
	}
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		add(String(name), rest[name])
	}
	return append(bytes.TrimSuffix(out, []byte{','}), '}')
}

// Detach returns a copy of v that outlives its line.
func Detach(v jsontree.Value) jsontree.Value {
	v, _ = jsontree.Parse(slices.Clone(v.Raw())) // fails only if v is missing, and then stays so
	return v
}

// Timestamp writes a time as JavaScript does.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// String returns text as JSON.
func String(text string) []byte { return jsontree.AppendString(nil, text) }

// Array returns the JSON array of the given items.
func Array(items [][]byte) []byte {
	return slices.Concat([]byte{'['}, bytes.Join(items, []byte{','}), []byte{']'})
}

// Whole returns v if JavaScript would take it for an integer, as it does 3.0.
func Whole(v jsontree.Value) (int, bool) {
	if n, ok := v.Int(); ok || !v.Exists() {
		return n, ok
	}
	f, err := strconv.ParseFloat(string(v.Raw()), 64)
	if err != nil || f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, false
	}
	return int(f), true
}

// Int is [Whole] with zero for anything else.
func Int(v jsontree.Value) int {
	n, _ := Whole(v)
	return n
}
