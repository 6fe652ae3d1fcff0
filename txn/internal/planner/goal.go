package planner

import (
	"github.com/google/uuid"

	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/tokens"
)

// A Goal is what a transaction makes of a history: a [Checkpoint] or a [Reply].
type Goal interface {
	target(*material, *Calibration) target
	finalCall() finalCall
}

// A finalCall says how the call that ends a transaction differs from the others.
type finalCall struct {
	// callers means that the caller builds this request, around the history's
	// own head. It then reads only summaries, never messages, and what it answers
	// is in the caller's form, so no later call can build on it.
	callers bool
	cap     int // on its output; 0 means the same as for the others
}

// A target is a goal applied to one history, under what the provider has shown
// so far. It changes nothing: the ends that it returns are proposals.
type target interface {
	// window returns the window that the result must fit, or 0 for none.
	window() int
	// ratio converts our tokens to those of the model that reads the result.
	ratio() tokens.Ratio
	// summaryRoom returns how long a summary of s to ask for, at most.
	summaryRoom(s span) int
	// holds reports whether the result has room for a summary of s that has run to so many tokens.
	holds(s span, tokens int) bool

	// choose returns where the span should end, and whether that gains anything.
	choose() (end int, worthwhile bool, err error)
	// refit returns where a span must end for its tail to fit.
	refit(end int) int
	// ends returns the earliest and the latest ends that leave a tail which fits.
	ends() (earliest, latest int)

	// write returns the result, given the summary of the whole span.
	write(s span, id uuid.UUID, summary string) (string, checkpoint.Report)
}

// Reply is the goal of a caller that wants only the answer to its directive.
// Every message is summarised, and the answer has no window to fit.
type Reply struct {
	Cap int // on the output of the final call; 0 means the same as for the others
}

func (g Reply) finalCall() finalCall { return finalCall{callers: true, cap: g.Cap} }

func (Reply) target(m *material, provider *Calibration) target { return replyTarget{m, provider} }

type replyTarget struct {
	*material
	provider *Calibration
}

func (replyTarget) window() int                  { return 0 }
func (t replyTarget) ratio() tokens.Ratio        { return t.provider.ratio }
func (replyTarget) holds(span, int) bool         { return true }
func (t replyTarget) choose() (int, bool, error) { return t.count(), true, nil }
func (t replyTarget) refit(int) int              { return t.count() }
func (t replyTarget) ends() (int, int)           { return t.count(), t.count() }

func (t replyTarget) summaryRoom(s span) int {
	return max(minSummaryTokens/2, min(t.provider.summaryRoom(t.provider.textCap()), s.tokens()/4))
}

// write adds the user's words to a record, which leaves them to us.
func (t replyTarget) write(s span, _ uuid.UUID, summary string) (string, checkpoint.Report) {
	if !checkpoint.IsRecord(summary) {
		return summary, checkpoint.Report{}
	}
	words, report := checkpoint.Pins{Words: s.gather().Words}.Weigh(s.measured.Meter).Fit(t.summaryRoom(s))
	return words.Interleave(summary), report
}
