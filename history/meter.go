package history

import "github.com/compactx/compactx/internal/tokens"

const (
	// MessageTokens is what a message costs before its parts: its role and delimiters.
	MessageTokens = 4

	// imageTokens is about the most that providers charge for an image, which
	// they scale down whatever its size in bytes.
	imageTokens = 1600
	// attachmentBytesPerToken puts a PDF page of 80 KB at 2,000 tokens.
	attachmentBytesPerToken = 40
)

// A Meter estimates tokens. It counts a sample of each kind of text that it
// meets with the o200k tokenizer, and scales a quick guess for the rest, so
// one meter should see a whole history. Metadata that no model reads costs
// nothing, nor does sealed content. The zero value is ready to use. It is not
// safe for concurrent use.
type Meter struct{ text tokens.Meter }

// Text estimates a text.
func (m *Meter) Text(text string) int { return m.text.Count(text) }

// Message estimates a message.
func (m *Meter) Message(message Message) int {
	total := MessageTokens
	for _, part := range message.Parts {
		total += m.Text(part.Text) + part.FixedTokens()
	}
	return total
}

// Head estimates the head and tools of h.
func (m *Meter) Head(h History) int {
	total := m.Text(string(h.Tools))
	for _, message := range h.Head {
		total += m.Message(message)
	}
	return total
}

// Tokens estimates all of h that its provider reads, by that provider's counts if h has any.
func (h History) Tokens() int { return h.Sizes().Total() }

// FixedTokens returns what p costs apart from its text.
func (p Part) FixedTokens() int {
	switch p.Kind {
	case Image:
		return imageTokens
	case Attachment:
		return max(imageTokens, p.OpaqueBytes/attachmentBytesPerToken)
	case Call, Result:
		return 4 + len(p.Name)/3 + len(p.CallID)/2
	default:
		return 0
	}
}
