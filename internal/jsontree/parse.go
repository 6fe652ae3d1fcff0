// Package jsontree reads JSON of a loosely known shape in one pass.
//
// Parsing records where each value lies and decodes nothing, so a reader pays
// only for the strings that it asks for, and can splice the original bytes.
// Lone surrogates, which JavaScript hosts write, read as U+FFFD. Of two
// members with one name, the last counts.
package jsontree

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
)

// The limits on what is parsed.
const (
	MaxBytes  = 1 << 30
	MaxValues = 1 << 25 // names of members included
	MaxDepth  = 512
)

// A tree lists the values of a text in the order that they start. In an
// object, names and values alternate.
type tree struct {
	data  []byte
	nodes []node
}

type node struct {
	start, end int32 // in data
	next       int32 // the first node that is not inside this one
}

// nodeBytes is the size of a node.
const nodeBytes = 12

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Parse reads one JSON value. The value refers to data, which must not change.
func Parse(data []byte) (Value, error) { return ParseWithin(data, nil) }

// An Allowance is asked before a tree that holds so many values takes so many more
// bytes. An error from it ends the parse.
type Allowance func(values, bytes int) error

// ParseWithin is [Parse] for a caller that accounts for memory. allow may be nil.
func ParseWithin(data []byte, allow Allowance) (Value, error) {
	return new(Arena).ParseWithin(data, allow)
}

// An Arena lends its memory to the values of many small texts, and takes it all back
// at once. The zero value is ready to use.
type Arena struct {
	block, free []node // both are empty, and their capacity is the memory
}

// Reset ends the life of every value that a has parsed, and makes room for about
// so many bytes of text.
func (a *Arena) Reset(textBytes int) {
	const usualBytesPerNode, mostNodes = 16, 1 << 16
	a.block = slices.Grow(a.block, min(textBytes/usualBytesPerNode, mostNodes))
	a.free = a.block
}

// ParseWithin is like the function of that name.
func (a *Arena) ParseWithin(data []byte, allow Allowance) (Value, error) {
	values, err := a.parse(data, allow, 2)
	switch {
	case err != nil:
		return Value{}, err
	case len(values) == 0:
		return Value{}, diag.New(diag.InputEmpty, "")
	case len(values) > 1:
		return Value{}, diag.New(diag.InputMalformed, "%s: a second JSON value follows the first", values[1].Place())
	}
	return values[0], nil
}

// ParseAll reads a sequence of JSON values, such as JSON Lines.
func ParseAll(data []byte) ([]Value, error) { return new(Arena).parse(data, nil, math.MaxInt) }

// parse stops early, at the first token of the value that makes mostRoots of them.
func (a *Arena) parse(data []byte, allow Allowance, mostRoots int) ([]Value, error) {
	if len(data) > MaxBytes {
		return nil, diag.New(diag.InputOversize, "%d bytes, and the limit is %d", len(data), MaxBytes)
	}
	d := decoders.Get().(*jsontext.Decoder)
	// A decoder reads a bytes.Buffer in place.
	d.Reset(bytes.NewBuffer(data), lenient)
	t := &tree{data: data, nodes: slices.Grow(a.free, 32)}
	defer func() {
		a.free = t.nodes[len(t.nodes):]
		d.Reset(new(bytes.Buffer))
		decoders.Put(d)
	}()

	var roots []Value
	open := make([]int, 0, 16) // the objects and arrays that have not ended
	for end := 0; ; {
		start := end
		for start < len(data) && separates[data[start]] {
			start++
		}
		token, err := d.ReadToken()
		if errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, malformed(data, start, err)
		}
		end = int(d.InputOffset())

		kind := token.Kind()
		if kind == '}' || kind == ']' {
			n := &t.nodes[open[len(open)-1]]
			n.end, n.next, open = int32(end), int32(len(t.nodes)), open[:len(open)-1]
			continue
		}
		if n := len(t.nodes); allow != nil && n == cap(t.nodes) {
			if err := allow(n, 2*n*nodeBytes); err != nil {
				return nil, err
			}
			t.nodes = append(make([]node, 0, 2*n), t.nodes...)
		}
		if len(open) == 0 {
			roots = append(roots, Value{t, int32(len(t.nodes))})
		}
		if kind == '{' || kind == '[' {
			open = append(open, len(t.nodes))
		}
		t.nodes = append(t.nodes, node{int32(start), int32(end), int32(len(t.nodes) + 1)})
		if len(roots) == mostRoots {
			return roots, nil
		}
		if len(open) > MaxDepth {
			return nil, diag.New(diag.InputTooDeep, "%s: more than %d levels", Place(data, start), MaxDepth)
		}
		if len(t.nodes) > MaxValues {
			return nil, diag.New(diag.InputOversize, "%s: more than %d JSON values", Place(data, start), MaxValues)
		}
	}
}

// separates holds the bytes that may stand between two tokens.
var separates = [256]bool{' ': true, '\t': true, '\r': true, '\n': true, ',': true, ':': true}

// malformed words the error anew, as the decoder's own quotes the input.
func malformed(data []byte, offset int, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return diag.Wrap(err, diag.InputMalformed, "%s: the JSON is cut short", Place(data, len(data)))
	}
	if syntax := (*jsontext.SyntacticError)(nil); errors.As(err, &syntax) {
		offset = min(int(syntax.ByteOffset), len(data))
	}
	what := "this"
	if offset < len(data) {
		what = cmp.Or(slips[data[offset]], what)
	}
	return diag.Wrap(err, diag.InputMalformed, "%s: %s is not valid JSON", Place(data, offset), what)
}

// slips names what people leave in JSON, by the byte that it starts with.
var slips = map[byte]string{
	',': "a comma here", '/': "a comment", '#': "a comment", '`': "a Markdown fence",
	'\'': "a single quote", '\n': "a line break here",
}

// Place words an offset in data as a line and a column.
func Place(data []byte, offset int) string {
	before := data[:offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte{'\n'})+1, utf8.RuneCount(line)+1)
}
