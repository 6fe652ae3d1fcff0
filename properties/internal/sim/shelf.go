package sim

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

// A shelf makes an archive of a [txn.Slice]. It is not safe for concurrent use.
type shelf struct {
	*txn.Slice
	spans []span // that the visible checkpoint stands for, oldest first
}

type span struct {
	id       uuid.UUID
	messages []history.Message
	edited   bool // the history has been rewritten since
}

// NewShelf returns an archive in memory that starts as h.
func NewShelf(h history.History) (Subject, error) {
	s := &shelf{Slice: txn.NewSlice(uuid.NewString(), h)}
	return Subject{
		Source: s,
		Append: func(messages ...history.Message) error { s.Append(messages...); return nil },
		Set: func(h history.History) error {
			s.Set(h)
			for i := range s.spans {
				s.spans[i].edited = true
			}
			return nil
		},
	}, nil
}

func (s *shelf) Apply(ctx context.Context, r history.Replacement) error {
	before := s.History()
	err := s.Slice.Apply(ctx, r)
	if !before.Holds(r) && s.History().Holds(r) {
		s.spans = append(s.spans, span{id: r.ID, messages: before.Messages[:r.Count]})
	}
	return err
}

func (s *shelf) Replaced(_ context.Context, visit func(history.Message)) error {
	for _, span := range s.spans {
		for _, m := range span.messages {
			visit(m)
		}
	}
	return nil
}

func (s *shelf) Restore(_ context.Context, id uuid.UUID) error {
	h, last := s.History(), len(s.spans)-1
	switch first, _ := h.Checkpoint(); {
	case first != id:
		return nil
	case last < 0 || s.spans[last].id != id:
		return diag.New(diag.OriginalMissing, "")
	case s.spans[last].edited:
		return diag.New(diag.UndoRefused, "")
	}
	h.Messages, s.spans = slices.Concat(s.spans[last].messages, h.Messages[1:]), s.spans[:last]
	s.Set(h)
	return nil
}
