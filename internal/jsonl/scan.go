// Package jsonl reads and writes logs of JSON Lines, of any length, that a
// crash may have torn.
package jsonl

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	// MaxBytes bounds a log, after any decompression.
	MaxBytes = 16 << 30
	// MaxLineBytes bounds one record of a log.
	MaxLineBytes = 256 << 20
	// MaxLines counts blank ones too. A reader may hold a few words for each record.
	MaxLines = 1 << 23

	// maxDamaged is far more lines than crashes leave. Each costs much more than a record.
	maxDamaged = 10_000

	batchBytes = 256 << 10 // of lines that one goroutine decodes at a time
	maxBatches = 8         // being decoded at once
)

// A Line is one record of a log.
type Line struct {
	Number int   // from 1
	Offset int64 // of its start
	// Joined means that more follows the record on its line. Only [Sift] allows that.
	Joined bool
	// Value is an object. It, and any Raw of it, is valid only until the line
	// has been visited.
	jsontree.Value
}

// Malformed returns the error for a record that breaks its format's rules.
func (l Line) Malformed(detail string, args ...any) error {
	return diag.New(diag.InputMalformed, "line %d: %s", l.Number, fmt.Sprintf(detail, args...))
}

// An End is what a scan found besides the records.
type End struct {
	Size         int64  // of all that was read
	Unterminated bool   // the last line has no line break
	Damaged      []Line // that were passed over, in whole or in part; they have no Value
	NotUTF8      int    // the first line that is not UTF-8, if [Sift] found one
}

// Skipped returns the numbers of the damaged lines.
func (e End) Skipped() (numbers []int) {
	for _, line := range e.Damaged {
		numbers = append(numbers, line.Number)
	}
	return numbers
}

// Next returns what to write after the end to add lines. They start on a line
// of their own: joined to a torn one, the first would be lost with it.
func (e End) Next(lines []byte) []byte {
	if e.Unterminated {
		return slices.Concat([]byte("\n"), lines)
	}
	return lines
}

// Scan decodes the records of r, several at once, and visits them in order. It
// passes over blank and torn lines, and stops at any other that is not an object.
func Scan[T any](ctx context.Context, r io.Reader, decode func(Line) T, visit func(Line, T) error) (End, error) {
	return scan(ctx, r, reader[T]{wanted: func(int) bool { return true }, decode: decode, visit: visit})
}

// ErrSkip is what a visitor returns for a record that it passes over as damaged.
var ErrSkip = errors.New("a damaged record")

// Sift is [Scan] for a log whose program passes over any line that it cannot read.
func Sift[T any](ctx context.Context, r io.Reader, decode func(Line) T, visit func(Line, T) error) (End, error) {
	return scan(ctx, r, reader[T]{wanted: func(int) bool { return true }, decode: decode, visit: visit, lenient: true, vetting: true})
}

// Pick is [Sift] of only the lines that have the given numbers.
func Pick[T any](ctx context.Context, r io.Reader, numbers []int, decode func(Line) T, visit func(Line, T) error) error {
	if len(numbers) == 0 {
		return nil
	}
	numbers = slices.Sorted(slices.Values(numbers))
	wanted := func(number int) bool {
		_, ok := slices.BinarySearch(numbers, number)
		return ok
	}
	_, err := scan(ctx, r, reader[T]{wanted: wanted, decode: decode, visit: visit, lenient: true})
	return err
}

// A reader is what a scan does with each line.
type reader[T any] struct {
	wanted  func(number int) bool
	decode  func(Line) T
	visit   func(Line, T) error
	lenient bool // it passes over any bad line
	vetting bool // it looks for bytes that are not UTF-8
}

func scan[T any](ctx context.Context, r io.Reader, with reader[T]) (End, error) {
	var (
		source  = splitter{r: r, number: 1}
		ahead   = min(2*runtime.GOMAXPROCS(0), maxBatches)
		queue   []*batch[T]
		workers sync.WaitGroup
		end     End
	)
	defer workers.Wait()
	for !source.done || len(queue) > 0 {
		if err := ctx.Err(); err != nil {
			return end, diag.Of(err)
		}
		b := new(batch[T])
		if source.done || len(queue) == ahead {
			b, queue = queue[0], queue[1:]
			if err := b.visit(with, &end); err != nil {
				return end, err
			}
		}
		if !source.done {
			if err := source.fill(&b.text); err != nil {
				return end, err
			}
			b.decoded = make(chan struct{})
			workers.Go(func() { b.decode(with) })
			queue = append(queue, b)
		}
	}
	end.Size, end.Unterminated = source.offset, source.unterminated
	return end, nil
}

// A text is a run of whole lines.
type text struct {
	bytes  []byte
	number int
	offset int64
}

// A splitter cuts a stream into texts.
type splitter struct {
	r    io.Reader
	rest []byte // the start of the next line

	number       int
	offset       int64
	unterminated bool
	done         bool
}

func (s *splitter) fill(t *text) error {
	if s.offset > MaxBytes {
		return diag.New(diag.InputOversize, "over %d GiB", MaxBytes>>30)
	}
	if s.number > MaxLines {
		return diag.New(diag.InputOversize, "over %d lines", MaxLines)
	}
	buf := append(t.bytes[:0], s.rest...)
	cut := 0
	for cut == 0 && !s.done {
		if len(buf) > MaxLineBytes {
			return diag.New(diag.InputOversize, "line %d is over %d MiB", s.number, MaxLineBytes>>20)
		}
		start := len(buf)
		if cap(buf)-start < batchBytes {
			buf = slices.Grow(buf, max(batchBytes, min(start, MaxLineBytes-start))) // double, up to the limit
		}
		n, err := io.ReadFull(s.r, buf[start:start+batchBytes])
		buf = buf[:start+n]
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			cut, s.done = len(buf), true
		} else if err != nil {
			return diag.Or(err, diag.SourceUnreadable)
		} else if at := bytes.LastIndexByte(buf[start:], '\n'); at >= 0 {
			cut = start + at + 1
		}
	}
	s.rest = append(s.rest[:0], buf[cut:]...)
	*t = text{buf[:cut], s.number, s.offset}
	s.number += bytes.Count(t.bytes, []byte("\n"))
	s.offset += int64(cut)
	s.unterminated = cut > 0 && buf[cut-1] != '\n'
	return nil
}
