package recall

import (
	"cmp"
	"context"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/story"
)

const defaultFetchBytes = 16 << 10

// A Place names a replaced message, and says how much of it and around it is wanted.
type Place struct {
	Number   int // as a checkpoint or a [Hit] gives it
	Around   int // messages to add on each side, of 4,096 bytes each; at most 50
	Offset   int // the byte of its text to start from, for the rest of a long one
	MaxBytes int // of its text: 16,384 unless set
}

// Fetch returns the replaced message at a place, among its neighbours, in order.
// That one is Exact. Numbers may skip, so for one that no message has, it returns
// only the neighbours, and at least one on each side.
func Fetch(ctx context.Context, archive Archive, at Place) ([]Hit, error) {
	if at.Number < 1 || min(at.Around, at.Offset, at.MaxBytes) < 0 || 2*at.Around > maxLimit {
		return nil, diag.New(diag.InvalidOption, "messages are numbered from 1, and up to %d are returned on each side of one", maxLimit/2)
	}
	var (
		numbers               story.Numberer
		before, wanted, after []Hit
		index                 int
	)
	side := max(1, at.Around)
	err := archive.Replaced(ctx, func(m history.Message) {
		hit := Hit{Index: index, Number: numbers.Number(m), Role: m.Role, Message: m}
		index++
		switch {
		case hit.Number == 0:
		case hit.Number == at.Number && wanted == nil:
			hit.Exact = true
			wanted = []Hit{hit}
		case hit.Number < at.Number:
			before = append(before[max(0, len(before)+1-side):], hit)
		case len(after) < side:
			after = append(after, hit)
		}
	})
	if err != nil {
		return nil, diag.Or(err, diag.SourceUnreadable)
	}
	if wanted != nil && at.Around == 0 {
		before, after = nil, nil
	}
	hits := slices.Concat(before, wanted, after)
	for i := range hits {
		if hit := &hits[i]; hit.Exact {
			hit.show(text(hit.Message), at.Offset, cmp.Or(at.MaxBytes, defaultFetchBytes))
		} else {
			hit.show(text(hit.Message), 0, defaultMaxBytes)
		}
	}
	return hits, nil
}
