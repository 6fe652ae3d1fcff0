package jsontree

import (
	"bytes"
	"iter"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is one JSON value. The zero Value is a missing one. Asking a value
// for what it does not have gives a zero, never an error.
type Value struct {
	tree  *tree
	index int32
}

// Span returns where v lies in the text that was parsed.
func (v Value) Span() (start, end int) {
	if v.tree == nil {
		return 0, 0
	}
	n := v.tree.nodes[v.index]
	return int(n.start), int(n.end)
}

// Place words where v starts. The value must not be missing.
func (v Value) Place() string {
	start, _ := v.Span()
	return Place(v.tree.data, start)
}

// Raw returns v as it was written: a part of the parsed text, not a copy.
func (v Value) Raw() []byte {
	if v.tree == nil {
		return nil
	}
	start, end := v.Span()
	return v.tree.data[start:end:end]
}

// Count returns how many values v is made of, with itself and the names of members.
func (v Value) Count() int {
	if v.tree == nil {
		return 0
	}
	return int(v.tree.nodes[v.index].next - v.index)
}

func (v Value) first() byte {
	if v.tree == nil {
		return 0
	}
	return v.tree.data[v.tree.nodes[v.index].start]
}

// Exists reports whether v is neither missing nor null.
func (v Value) Exists() bool { return v.first() != 0 && v.first() != 'n' }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v.first() == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return v.first() == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.first() == '"' }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return v.first() == 't' }

// Int returns v if it is an integer.
func (v Value) Int() (int, bool) {
	if v.first() != '-' && (v.first() < '0' || v.first() > '9') {
		return 0, false
	}
	n, err := strconv.Atoi(string(v.Raw()))
	return n, err == nil
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Text returns v if it is a string, as valid UTF-8.
func (v Value) Text() string {
	if !v.IsString() {
		return ""
	}
	return Unquote(v.Raw())
}

// Unquote returns the text of a valid JSON string, as valid UTF-8.
func Unquote(raw []byte) string {
	if inner := raw[1 : len(raw)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return string(inner)
	}
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	*buf, _ = jsontext.AppendUnquote((*buf)[:0], raw) // it fails only to say that it wrote U+FFFD
	return string(*buf)
}

// Is reports whether v is the given string.
func (v Value) Is(text string) bool {
	if !v.IsString() {
		return false
	}
	raw := v.Raw()
	inner := raw[1 : len(raw)-1]
	// An escape takes from two to six bytes to spell one.
	if len(inner) < len(text) || len(inner) > 6*len(text) {
		return false
	}
	if text != "" && inner[0] != text[0] && inner[0] != '\\' {
		return false // as most names are, when an object is searched
	}
	if bytes.IndexByte(inner, '\\') < 0 {
		return string(inner) == text
	}
	return v.Text() == text
}

// Get follows a path of member names.
func (v Value) Get(path ...string) Value {
	for _, wanted := range path {
		var found Value
		for name, member := range v.Members() {
			if name.Is(wanted) {
				found = member
			}
		}
		v = found
	}
	return v
}

// Members yields the names and values of an object.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(name, member Value) bool) {
		if !v.IsObject() {
			return
		}
		nodes := v.tree.nodes
		for i := v.index + 1; i < nodes[v.index].next; i = nodes[i+1].next {
			if !yield(Value{v.tree, i}, Value{v.tree, i + 1}) {
				return
			}
		}
	}
}

// Items yields the elements of an array.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsArray() {
			return
		}
		nodes := v.tree.nodes
		for i := v.index + 1; i < nodes[v.index].next; i = nodes[i].next {
			if !yield(Value{v.tree, i}) {
				return
			}
		}
	}
}

// First returns the first element of an array.
func (v Value) First() Value {
	for item := range v.Items() {
		return item
	}
	return Value{}
}

// Or returns v if it exists, and otherwise other.
func (v Value) Or(other Value) Value {
	if v.Exists() {
		return v
	}
	return other
}
