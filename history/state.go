package history

import "slices"

// A Stateful format has messages that change the tools or a setting for the rest
// of a conversation. No summary can do that, so they outlast the checkpoint.
type Stateful interface {
	// Restate returns the messages that go between a checkpoint and those that are
	// kept, so that all which the replaced ones had set is still in force.
	Restate(replaced, kept []Message) []Message
}

// Restated returns the messages that [History.Replace] puts between the checkpoint
// and the tail, when it replaces the first count messages. Most histories have none.
func (h History) Restated(count int) []Message {
	format, ok := h.Format.(Stateful)
	if !ok || count == 0 {
		return nil
	}
	kept := h.Messages[count:]
	for len(kept) > 0 && kept[0].OnlyBound() {
		kept = kept[1:]
	}
	return format.Restate(h.Messages[:count], kept)
}

// OnlyBound reports whether nothing is left of m after a checkpoint.
func (m Message) OnlyBound() bool {
	return len(m.Parts) > 0 && !slices.ContainsFunc(m.Parts, func(p Part) bool { return !p.Bound })
}

// SaysAs reports whether two messages have the same role and the same parts, apart
// from any that are Bound.
func (m Message) SaysAs(other Message) bool {
	m, _ = m.Unbind(nil)
	other, _ = other.Unbind(nil)
	return m.Role == other.Role && slices.Equal(m.Parts, other.Parts)
}

// Superseded tells of the latest summary that the provider's own server wrote. The
// provider does not read the first ignored messages. The first hiding ones include
// that summary, so a checkpoint that replaced fewer would not be read either. Both
// are 0 if there is no such summary.
func (h History) Superseded() (ignored, hiding int) {
	for i, m := range slices.Backward(h.Messages) {
		switch {
		case slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Supersedes }):
			return i, i + 1
		case !m.Has(SealedSummary):
		case slices.ContainsFunc(h.Messages[:i], func(m Message) bool { return m.Role == Assistant }):
			return i, i + 1
		default: // those before it are prompts that were kept to go with it
			return 0, i + 1
		}
	}
	return 0, 0
}
