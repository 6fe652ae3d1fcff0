package planner

import (
	"cmp"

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
	// own head. It then reads only summaries and pins, never messages, and what it
	// answers is in the caller's form, so no later call can build on it.
	callers bool
	cap     int    // on its output; 0 means the same as for the others
	key     string // stands for what the caller adds; "" if we cannot know when that is the same
	// keepsNotes means that the summaries which it reads may follow its answer as they are.
	keepsNotes bool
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
	// These are as in finalCall.
	Key       string
	KeepNotes bool
	// Window and Pins size the pins, as they do those of a Checkpoint.
	Window, Pins int
}

func (g Reply) finalCall() finalCall {
	return finalCall{callers: true, cap: g.Cap, key: g.Key, keepsNotes: g.KeepNotes}
}

func (g Reply) target(m *material, provider *Calibration) target { return g.over(m, provider) }

func (g Reply) over(m *material, provider *Calibration) replyTarget {
	room := Checkpoint{Window: g.Window, Pins: g.Pins}.divide(m.head.Tokens, provider.ratio, provider).room
	return replyTarget{material: m, provider: provider, room: room, pinRoom: cmp.Or(g.Pins, room*2/3)}
}

type replyTarget struct {
	*material
	provider *Calibration

	room    int // that a checkpoint of this history would have
	pinRoom int
}

func (replyTarget) window() int                  { return 0 }
func (t replyTarget) ratio() tokens.Ratio        { return t.provider.ratio }
func (t replyTarget) choose() (int, bool, error) { return t.count(), true, nil }
func (t replyTarget) refit(int) int              { return t.count() }
func (t replyTarget) ends() (int, int)           { return t.count(), t.count() }

// holds lets notes that are kept take half of the room, as the answer and the pins come with them.
func (t replyTarget) holds(s span, tokens int) bool { return tokens <= min(t.room/2, s.tokens()/3) }

func (t replyTarget) summaryRoom(s span) int {
	room := min(t.provider.summaryRoom(t.provider.textCap()), s.tokens()/4)
	if t.provider.route.Promptless { // a record fills whatever it is given
		pins, _ := t.pins(s, t.room)
		room = min(room, max(t.room/3, t.room-pins.Tokens(t.measured.Meter)))
	}
	return max(minSummaryTokens/2, room)
}

// pins returns those of s, in so many tokens at most.
func (t replyTarget) pins(s span, most int) (checkpoint.Pins, checkpoint.Report) {
	return s.gather().Fit(max(0, min(most, t.pinRoom, s.tokens()/4)))
}

// write makes a checkpoint of the reply, for a caller that wants the pins too. If
// there are none, or the span is too short to spare their room, it is the reply alone.
func (t replyTarget) write(s span, id uuid.UUID, summary string) (string, checkpoint.Report) {
	pins, report := t.pins(s, (s.tokens()-t.meter.Count(summary))/2-checkpoint.FrameTokens)
	if pins.Empty() {
		return summary, report
	}
	return checkpoint.Checkpoint{Pins: pins, Summary: summary}.Text(id), report
}
