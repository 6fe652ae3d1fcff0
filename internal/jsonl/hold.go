package jsonl

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/compactx/compactx/diag"
)

// The limits on a visible history, which is held in memory. The largest window is
// filled a hundred times over by so many bytes of text.
const (
	MaxHeldMessages = 1 << 20
	MaxHeldBytes    = 512 << 20

	// valueBytes is added for each JSON value, as many small ones take more memory than their text.
	valueBytes = 16
)

// CanHold returns [diag.InputOversize] for a visible history that is past the limits.
func CanHold(messages int, bytes int64) error {
	const hint = "Start a new session. No model has been sent so much, so check what wrote this file."
	switch {
	case messages > MaxHeldMessages:
		return diag.New(diag.InputOversize, "the visible history has over %d messages", MaxHeldMessages).WithHint(hint)
	case bytes > MaxHeldBytes:
		return diag.New(diag.InputOversize, "the visible history takes over %d MiB", MaxHeldBytes>>20).WithHint(hint)
	}
	return nil
}

// Weight returns what a record counts for towards [MaxHeldBytes].
func (l Line) Weight() int64 { return int64(len(l.Raw())) + valueBytes*int64(l.Count()) }

// Hold is [Pick] for the records of a visible history. It stops decoding once they are past the limits.
func Hold[T any](ctx context.Context, r io.Reader, numbers []int, decode func(Line) T, visit func(Line, T) error) error {
	if err := CanHold(len(numbers), 0); err != nil {
		return err
	}
	var held atomic.Int64
	return Pick(ctx, r, numbers, func(line Line) (record T) {
		if held.Add(line.Weight()) > MaxHeldBytes {
			return record
		}
		return decode(line)
	}, func(line Line, record T) error {
		if err := CanHold(0, held.Load()); err != nil {
			return err
		}
		return visit(line, record)
	})
}
