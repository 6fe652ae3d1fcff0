package planner

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A gauge says how much of its own model's window a history takes. With the
// provider's counts that includes what no text shows, and so what no summariser
// is sent. Without them, it is our estimate.
type gauge struct {
	counted bool
	ratio   tokens.Ratio // of the sizes below to our tokens

	head, messages int
	kept           []int // kept[i] is Messages[i:] as they would be after a checkpoint
}

func newGauge(h history.History, head int, measured *transcript.Measured) gauge {
	estimates := make([]int, len(h.Messages))
	for i := range estimates {
		estimates[i] = measured.Tokens(i, i+1)
	}
	sizes := h.Calibrate(head, estimates)
	g := gauge{
		counted: sizes.Counted, ratio: tokens.Ratio(sizes.Ratio),
		head: sizes.Head, messages: sizes.Total() - sizes.Head, kept: make([]int, len(estimates)+1),
	}
	for i := len(estimates) - 1; i >= 0; i-- {
		g.kept[i] = g.kept[i+1] + sizes.Kept[i]
	}
	return g
}

// These are in our tokens, as a layout is.

func (g gauge) headTokens() int          { return g.ratio.Ours(g.head) }
func (g gauge) messageTokens() int       { return g.ratio.Ours(g.messages) }
func (g gauge) tailTokens(start int) int { return g.ratio.Ours(g.kept[start]) }
func (g gauge) spanTokens(end int) int   { return g.messageTokens() - g.tailTokens(end) }
