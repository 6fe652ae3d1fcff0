package history

// A Refusal is why a provider will not take a history as it stands. Every
// further request fails in the same way until the history changes.
type Refusal string

// The refusals.
const (
	TooLong           Refusal = "too-long"    // for the model's window
	OverRate          Refusal = "over-rate"   // longer than the account may send in a minute
	TooLarge          Refusal = "too-large"   // in bytes
	RefusedImage      Refusal = "image"       // too large, one too many, or unreadable
	RefusedAttachment Refusal = "attachment"  // such as a PDF
	RefusedReasoning  Refusal = "reasoning"   // signed or encrypted for another account or model
	Unpaired          Refusal = "unpaired"    // a call without its result, or the reverse
	BadID             Refusal = "bad-id"      // malformed, unknown or used twice
	Unexplained       Refusal = "unexplained" // more than once, in words that we do not know
)

// Explain returns r in a few words, or "" if there is no refusal.
func (r Refusal) Explain() string {
	return map[Refusal]string{
		TooLong:           "too long for the window",
		OverRate:          "too long for the rate limit",
		TooLarge:          "too many bytes",
		RefusedImage:      "an image is refused",
		RefusedAttachment: "a document is refused",
		RefusedReasoning:  "its reasoning is refused",
		Unpaired:          "a tool call is unpaired",
		BadID:             "an ID is refused",
		Unexplained:       "refused again and again",
	}[r]
}

// Blames reports whether p may be what the provider refuses. Providers seldom say
// which part they mean, so every part of the kind is suspect.
func (r Refusal) Blames(p Part) bool {
	switch r {
	case TooLarge, RefusedImage, RefusedAttachment:
		return p.Kind == Image || p.Kind == Attachment
	case RefusedReasoning:
		return p.Kind == Reasoning || p.Kind == SealedReasoning || p.Kind == SealedSummary
	case Unpaired:
		return p.Kind == Call || p.Kind == Result
	case BadID, Unexplained:
		return true
	default:
		return false
	}
}
