package guard

import (
	"cmp"
	"math"
)

const (
	// Unlimited is the window or body size of a summariser that has no limit.
	Unlimited = math.MaxInt32
	// DefaultBodyBytes is the ceiling on a request body where none is given.
	// Relays refuse bodies that models would accept, and not always with a 413.
	DefaultBodyBytes = 4_000_000

	defaultCap = 8192
	allowance  = 4096
)

// Limits are what a summariser can take in one call. Only Window is required.
type Limits struct {
	Window          int `json:"window"`                     // input and output tokens together
	MaxInputTokens  int `json:"max_input_tokens,omitzero"`  // 0: only the window limits input
	MaxOutputTokens int `json:"max_output_tokens,omitzero"` // 0: only the window limits output
	MaxBodyBytes    int `json:"max_body_bytes,omitzero"`    // 0: DefaultBodyBytes
	SafetyTokens    int `json:"safety_tokens,omitzero"`     // input tokens to leave unused
}

// Cap returns the output cap to use when wanted is asked for. For 0 that is
// 8,192 tokens, or a quarter of a small window.
func (l Limits) Cap(wanted int) int {
	return min(cmp.Or(wanted, min(defaultCap, l.Window/4)), cmp.Or(l.MaxOutputTokens, Unlimited))
}

// Ceiling returns the most that a whole request with the given output cap may hold.
func (l Limits) Ceiling(outputCap int) Size {
	return Size{
		Tokens: min(cmp.Or(l.MaxInputTokens, Unlimited), l.Window-outputCap) - l.SafetyTokens,
		Bytes:  cmp.Or(l.MaxBodyBytes, DefaultBodyBytes),
	}
}

// InputBudget returns how many tokens of history a call may hold. It is the
// ceiling less an allowance for the directive and for error in estimates:
// 4,096 tokens, or an eighth of a small ceiling.
func (l Limits) InputBudget(outputCap int) int {
	ceiling := l.Ceiling(outputCap).Tokens
	return ceiling - min(allowance, ceiling/8)
}

// A Size is a request's weight by the two measures that providers limit.
type Size struct {
	Tokens int `json:"tokens"`
	Bytes  int `json:"bytes"`
}

// Plus returns the sum of two sizes.
func (s Size) Plus(t Size) Size { return Size{s.Tokens + t.Tokens, s.Bytes + t.Bytes} }

// Minus returns s less t.
func (s Size) Minus(t Size) Size { return Size{s.Tokens - t.Tokens, s.Bytes - t.Bytes} }

// Max returns the larger of two sizes by each measure.
func (s Size) Max(t Size) Size { return Size{max(s.Tokens, t.Tokens), max(s.Bytes, t.Bytes)} }

// Within reports whether s is at most limit by both measures.
func (s Size) Within(limit Size) bool { return s.Tokens <= limit.Tokens && s.Bytes <= limit.Bytes }
