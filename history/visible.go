package history

import (
	"slices"

	"github.com/compactx/compactx/diag"
)

// A Detacher is a [Format] whose sealed reasoning can be left out of a request,
// because it stands in messages of its own.
type Detacher interface {
	// Detach returns a message of the model's without whatever ties it to the
	// reasoning that came before it.
	Detach(raw []byte) []byte
}

// CanOmitReasoning reports whether [History.Visible] works on histories in a
// format, which may be nil.
func CanOmitReasoning(format Format) bool {
	_, ok := format.(Detacher)
	return ok || format == nil
}

// Visible returns h without the model's sealed reasoning, and how many messages
// had some. It takes consent: what only that reasoning held is lost to the model.
//
// It returns h itself with [diag.ConsentUnsupported] if the format cannot leave the
// reasoning out, or with [diag.ReasoningUnknown] if some is Unfinished.
func (h History) Visible() (History, int, error) {
	if !slices.ContainsFunc(h.Messages, Message.reasonsSealed) {
		return h, 0, nil
	}
	if !CanOmitReasoning(h.Format) {
		return h, 0, diag.New(diag.ConsentUnsupported, "in the format %q", h.Format.Name())
	}
	detacher, _ := h.Format.(Detacher)
	visible, omitted, orphaned := make([]Message, 0, len(h.Messages)), 0, false
	for i, m := range h.Messages {
		switch {
		case m.reasonsSealed():
			if slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Unfinished }) {
				return h, 0, diag.New(diag.ReasoningUnknown, "in message %d", i)
			}
			omitted, orphaned = omitted+1, true
			m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(p Part) bool { return p.Kind == SealedReasoning })
			if len(m.Parts) == 0 {
				continue
			}
		case m.Role != Assistant:
			orphaned = false
		case orphaned && detacher != nil:
			m.Raw = detacher.Detach(m.Raw)
		}
		visible = append(visible, m)
	}
	h.Messages = visible
	return h, omitted, nil
}

func (m Message) reasonsSealed() bool { return m.Role == Assistant && m.Has(SealedReasoning) }
