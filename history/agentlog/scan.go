package agentlog

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
)

const (
	// MaxLineBytes bounds one record of a log.
	MaxLineBytes = 256 << 20

	batchBytes = 256 << 10 // of lines that one goroutine decodes at a time
	maxBatches = 8         // being decoded at once
)

var byteOrderMark = []byte("\ufeff")

// A Line is one line of a log that is not blank.
type Line struct {
	Number int    // from 1
	Offset int64  // of its start
	Bytes  []byte // valid only during the call that is given the line
}

// An End is what a scan found besides the records.
type End struct {
	Size         int64 // of all that was read
	Unterminated bool  // the last line has no line break
	Torn         []int // the numbers of the lines that a crash cut short
}

// Append returns the edit that adds lines after the end. They start on a line
// of their own: joined to a torn one, the first would be lost with it.
func (e End) Append(lines []byte) Edit {
	if e.Unterminated {
		lines = slices.Concat([]byte("\n"), lines)
	}
	return Edit{Keep: e.Size, Add: lines}
}

// Scan decodes the lines of r, several at once, and visits them in order. It
// passes over a line that [Decode] finds torn, and stops at any other error.
func Scan[T any](ctx context.Context, r io.Reader, decode func(Line) (T, error), visit func(Line, T) error) (End, error) {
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
			if err := b.visit(visit, &end); err != nil {
				return end, err
			}
		}
		if !source.done {
			if err := source.fill(&b.text); err != nil {
				return end, err
			}
			b.decoded = make(chan struct{})
			workers.Go(func() { b.decode(decode) })
			queue = append(queue, b)
		}
	}
	end.Size, end.Unterminated = source.offset, source.unterminated
	return end, nil
}

// Pick is [Scan] of only the lines that have the given numbers.
func Pick[T any](ctx context.Context, r io.Reader, numbers []int, decode func(Line) (T, error), visit func(Line, T) error) error {
	numbers = slices.Sorted(slices.Values(numbers))
	wanted := func(line Line) bool {
		_, ok := slices.BinarySearch(numbers, line.Number)
		return ok
	}
	_, err := Scan(ctx, r, func(line Line) (record T, err error) {
		if !wanted(line) {
			return record, nil
		}
		return decode(line)
	}, func(line Line, record T) error {
		if !wanted(line) {
			return nil
		}
		return visit(line, record)
	})
	return err
}

// A text is a run of whole lines.
type text struct {
	bytes  []byte
	number int
	offset int64
}

// A batch is a text and what its lines decode to. Its memory is reused.
type batch[T any] struct {
	text
	results []result[T]
	decoded chan struct{}
}

type result[T any] struct {
	line   Line
	record T
	err    error
}

func (b *batch[T]) decode(decode func(Line) (T, error)) {
	defer close(b.decoded)
	b.results = b.results[:0]
	number, offset := b.number, b.offset
	for raw := range bytes.Lines(b.bytes) {
		if line := (Line{number, offset, trim(raw)}); len(line.Bytes) > 0 {
			record, err := decode(line)
			b.results = append(b.results, result[T]{line, record, err})
		}
		number++
		offset += int64(len(raw))
	}
}

// trim drops what an editor adds to a line, and the zeros that a power cut can
// leave where a write did not reach the disk.
func trim(line []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(line, byteOrderMark), " \t\r\n\x00")
}

func (b *batch[T]) visit(visit func(Line, T) error, end *End) error {
	<-b.decoded
	for _, r := range b.results {
		switch {
		case r.err == nil:
			if err := visit(r.line, r.record); err != nil {
				return err
			}
		case errors.Is(r.err, io.ErrUnexpectedEOF):
			end.Torn = append(end.Torn, r.line.Number)
		default:
			return r.err
		}
	}
	return nil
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
	buf := append(t.bytes[:0], s.rest...)
	cut := 0
	for cut == 0 && !s.done {
		if len(buf) > MaxLineBytes {
			return diag.New(diag.InputOversize, "line %d is over %d MiB", s.number, MaxLineBytes>>20)
		}
		start := len(buf)
		buf = slices.Grow(buf, batchBytes)
		n, err := io.ReadFull(s.r, buf[start:start+batchBytes])
		buf = buf[:start+n]
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // ReadFull's own, not the reader's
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
