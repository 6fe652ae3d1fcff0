package jsonl

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

// A batch is a text and what its lines decode to. Its memory is reused.
type batch[T any] struct {
	text
	arena   jsontree.Arena
	results []result[T]
	decoded chan struct{}
}

type result[T any] struct {
	line    Line
	record  T
	err     error
	notUTF8 bool
}

func (b *batch[T]) decode(with reader[T]) {
	defer close(b.decoded)
	b.results = b.results[:0]
	b.arena.Reset(len(b.bytes))
	number, offset := b.number, b.offset
	for raw := range bytes.Lines(b.bytes) {
		if with.wanted(number) {
			b.decodeLine(Line{Number: number, Offset: offset}, raw, with)
		}
		number++
		offset += int64(len(raw))
	}
}

func (b *batch[T]) decodeLine(line Line, raw []byte, with reader[T]) {
	r := result[T]{line: line, notUTF8: with.vetting && !utf8.Valid(raw)}
	switch record := Trim(raw); {
	case raw[0] == 0 && (with.lenient || len(record) == 0): // a write that did not reach the disk
		r.err = io.ErrUnexpectedEOF
	case len(record) == 0:
		return
	default:
		r.line.Value, r.err = parse(&b.arena, record)
		if r.err != nil && with.lenient {
			r.takeFirst(&b.arena, record)
		}
	}
	if r.err == nil {
		r.record = with.decode(r.line)
	}
	b.results = append(b.results, r)
}

// takeFirst takes the record that a bad line starts with, if there is one. Two
// writers, or a crash before a line break, leave two on a line.
func (r *result[T]) takeFirst(arena *jsontree.Arena, line []byte) {
	first, err := jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)).ReadValue()
	if err != nil {
		return
	}
	if v, err := parse(arena, line[:len(first)]); err == nil {
		r.line.Value, r.line.Joined, r.err = v, true, nil
	}
}

// Trim drops what an editor adds to a line, and the zeros that a power cut can
// leave where a write did not reach the disk.
func Trim(line []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(line, []byte("\ufeff")), " \t\r\n\x00")
}

// maxLineValues keeps the parts of one record from taking many times its bytes.
const maxLineValues = 1 << 22

func fewValues(values, _ int) error {
	if values > maxLineValues {
		return diag.New(diag.InputOversize, "line 1: over %d JSON values", maxLineValues)
	}
	return nil
}

func parse(arena *jsontree.Arena, record []byte) (jsontree.Value, error) {
	v, err := arena.ParseWithin(record, fewValues)
	if err == nil && !v.IsObject() {
		err = diag.New(diag.InputMalformed, "line 1: this is not a JSON object")
	}
	return v, err
}

func (b *batch[T]) visit(with reader[T], end *End) error {
	<-b.decoded
	for _, r := range b.results {
		if r.notUTF8 && end.NotUTF8 == 0 {
			end.NotUTF8 = r.line.Number
		}
		switch {
		case r.err == nil:
			err := with.visit(r.line, r.record)
			if err == nil && !r.line.Joined {
				continue
			} else if err != nil && !errors.Is(err, ErrSkip) {
				return err
			}
		case errors.Is(r.err, io.ErrUnexpectedEOF), with.lenient && diag.CodeOf(r.err) == diag.InputMalformed:
		default: // the parser saw the line alone, and so calls it the first
			e := diag.Of(r.err)
			return diag.Wrap(r.err, e.Code, "line %d%s", r.line.Number, strings.TrimPrefix(e.Detail, "line 1"))
		}
		if end.Damaged = append(end.Damaged, Line{Number: r.line.Number, Offset: r.line.Offset}); len(end.Damaged) > maxDamaged {
			return diag.New(diag.InputMalformed, "over %d lines are damaged, from line %d on", maxDamaged, end.Damaged[0].Number)
		}
	}
	return nil
}
