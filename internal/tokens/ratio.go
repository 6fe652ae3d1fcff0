package tokens

import "math"

const (
	// maxRatio is past any real tokenizer, even one that takes a byte at a time.
	maxRatio = 8
	// TemplateTokens is about what a provider adds to a request of any size.
	TemplateTokens = 32
	// SealedBytes is about how many bytes of encrypted content hide one token.
	SealedBytes = 6
)

// A Ratio is how many tokens a provider counts for each one that we estimate.
//
// It never converts as if it were below 1. A count that is lower than our
// estimate may come from a provider that dropped part of its input, and
// believing it would make the next request larger still. So the zero value
// stands for a provider that counts as we do.
type Ratio float64

// Observed returns the ratio that a provider's count of one request shows.
func Observed(counted, estimated int) Ratio {
	return min(max(1, Ratio(counted)/Ratio(max(1, estimated))), maxRatio)
}

// Ours converts the provider's tokens to our own, rounding down.
func (r Ratio) Ours(tokens int) int { return int(float64(tokens) / float64(max(1, r))) }

// Theirs converts our tokens to the provider's, rounding up.
func (r Ratio) Theirs(tokens int) int { return int(math.Ceil(float64(tokens) * float64(max(1, r)))) }
