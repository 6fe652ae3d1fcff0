package agentlog

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/overflow"
)

// A Standing follows how a provider has answered a session, oldest first. Each
// event comes with the offset of its record. The zero value is ready to use.
type Standing struct {
	model string

	last      Usage // since the history was last rewritten
	lastAt    int64
	rewritten int64 // where the history was first rewritten after the last usage

	accepted int // the largest request
	limit    int // that a refusal named
	refused  int // about the size that was too long, if none did

	cause    history.Refusal
	refusals int // since the last reply
	counted  int // of the latest refused request, if the provider said
}

// Uses notes the model that requests now go to, if one is named. What another
// model refused says nothing of this one.
func (s *Standing) Uses(model string) {
	if model != "" && model != s.model {
		*s = Standing{model: model, last: s.last, lastAt: s.lastAt, rewritten: s.rewritten}
	}
}

// Answered notes a reply.
func (s *Standing) Answered(u Usage, at int64) {
	s.cause, s.refusals, s.counted = "", 0, 0
	if u.Total() == 0 {
		return
	}
	s.last, s.lastAt, s.rewritten, s.accepted = u, at, 0, max(s.accepted, u.Input)
	// The window has grown, as it does with another plan or provider.
	if u.Input > s.limit {
		s.limit = 0
	}
	if u.Input > s.refused {
		s.refused = 0
	}
}

// Failed notes a request that ended in an error, given its code and message.
func (s *Standing) Failed(words string, at int64) {
	cause := Classify(words)
	if cause == "" {
		return
	}
	s.cause, s.refusals = cause, s.refusals+1
	if cause != history.TooLong {
		return
	}
	const bytesPerToken = 4
	said, _ := overflow.Find(words)
	s.limit, s.counted = cmp.Or(said.Limit, s.limit), said.Counted
	if size := s.last.Total(); size > 0 && s.refusals == 1 {
		s.refused = size + int(max(0, at-s.lastAt)/bytesPerToken)
	}
}

// Rewritten notes a compaction, or any other change to earlier messages.
func (s *Standing) Rewritten(at int64) {
	if s.last.Total() > 0 {
		s.rewritten = at
	}
	s.last, s.cause, s.refusals, s.counted = Usage{}, "", 0, 0
}

// Earlier returns where the history was rewritten, if no usage has come since, or else 0.
func (s *Standing) Earlier() int64 { return s.rewritten }

// Inherit reads f up to there, so that h can [Inherit] from it, and reports whether
// it did. A log whose past cannot be read is only measured less well.
func (s *Standing) Inherit(ctx context.Context, h *history.History, agent Agent, f File) bool {
	if s.rewritten <= 0 || s.rewritten >= f.Size {
		return false
	}
	f.Size = s.rewritten
	earlier, err := agent.Read(ctx, f)
	return err == nil && Inherit(h, earlier.History())
}

// Describe fills in the counts, the window and the refusal of h. usages has one
// for each message, which is zero unless it ends a reply that came since the
// history was last rewritten.
func (s *Standing) Describe(h *history.History, usages []Usage) {
	h.Counts = history.Counts{Replies: replies(h.Messages, usages), Accepted: s.accepted}
	if end := len(h.Messages); s.counted > 0 && len(h.Counts.Replies) > 0 {
		h.Counts.Replies = append(h.Counts.Replies, history.Count{Start: end, End: end, Input: s.counted})
	}
	switch {
	case s.limit > 0:
		h.Window = s.limit
	case s.refused > 0 && (h.Window == 0 || s.refused < h.Window):
		h.Window, h.Counts.Refused = s.refused, s.refused
	}
	if s.cause != history.Unexplained || s.refusals > 1 {
		h.Stuck = s.cause
	}
}
