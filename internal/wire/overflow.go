package wire

import (
	"cmp"

	"github.com/compactx/compactx/internal/overflow"
)

func (c *complaint) overflows() bool {
	_, worded := overflow.Find(c.words)
	return worded || c.labelled("context_length_exceeded", "model_max_prompt_tokens_exceeded", "exceed_context_size_error")
}

// sizes returns the limit and the count of an overflow. Either may be 0.
func (c *complaint) sizes() (limit, counted int) {
	plausible := func(n int) int {
		if n < 0 || n >= maxCount {
			return 0
		}
		return n
	}
	worded, _ := overflow.Find(c.words)
	return cmp.Or(plausible(c.limit), worded.Limit), cmp.Or(plausible(c.counted), worded.Counted)
}
