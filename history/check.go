package history

import "github.com/compactx/compactx/diag"

// Check returns [diag.MessageIncomplete] if compacting h would lose content
// unread, or leave a checkpoint that cannot be sent.
func (h History) Check() error {
	for i, m := range h.Head {
		if err := m.check(h.Format, "the head's message", i); err != nil {
			return err
		}
	}
	for i, m := range h.Messages {
		if err := m.check(h.Format, "message", i); err != nil {
			return err
		}
	}
	return nil
}

func (m Message) check(format Format, name string, place int) error {
	switch {
	case len(m.Raw) == 0:
	case format == nil:
		return diag.New(diag.MessageIncomplete, "%s %d has Raw, and the history has no Format", name, place).
			WithHint("Give the history, or open the stored session with, the Format of its messages, so that the checkpoint can be written in it.")
	case len(m.Parts) == 0: // which is right for a message that says nothing
		if decoded, err := format.Decode(m.Raw); err != nil || len(decoded.Parts) > 0 {
			return diag.New(diag.MessageIncomplete, "%s %d has Raw and no Parts", name, place)
		}
	}
	return nil
}
