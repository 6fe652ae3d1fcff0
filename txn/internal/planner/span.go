package planner

import (
	"cmp"
	"math"
	"slices"

	"github.com/compactx/compactx/internal/term"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
)

// Shares of the target window.
const (
	keepShare = 0.16
	pinShare  = 0.10
	// fillShare is the most that the result fills. Agents compact again at
	// 80% or so, and the session needs room to go on.
	fillShare = 0.75
	// headShare is the most that the head may take for compacting to be of use.
	headShare = 0.85
)

// Images and attachments take few tokens and many bytes. Past heavyShare of the
// limit on a request's body, the default tail keeps no more of them than
// mediaShare of it.
const heavyShare, mediaShare = 0.7, 0.4

const (
	maxPinTokens = 20_000
	// untargetedKeep is the tail of a history whose window nobody knows.
	untargetedKeep = 20_000
	// minSummaryTokens is the least room in which a summary is worth asking for.
	minSummaryTokens = 100
)

// A layout divides the target window, in our own tokens.
type layout struct {
	window  int
	summary int
	pins    int
	keep    int // the tail that is wanted
	maxTail int // the tail that there is room for
}

// TargetWindow returns the window that the result must fit, or 0 for none.
func (p *Planner) TargetWindow() int {
	own := min(p.limits.Window, cmp.Or(p.Route.Limits.MaxInputTokens, guard.Unlimited))
	if window := cmp.Or(p.Target, own); window < guard.Unlimited && !p.SummaryOnly {
		return window
	}
	return 0
}

// targetRatio returns the target model's tokens to one of ours. What the
// summariser's provider counted tells of it only if they are the same model.
func (p *Planner) targetRatio() float64 {
	if p.Target == 0 || p.Target == p.limits.Window || p.history.Model == p.Route.Model {
		return p.ratio
	}
	return 1
}

func (p *Planner) inTarget(tokens int) int { return int(math.Ceil(float64(tokens) * p.targetRatio())) }

func (p *Planner) layout() layout {
	window, keep := float64(guard.Unlimited), untargetedKeep
	if target := p.TargetWindow(); target > 0 {
		window = float64(target) / p.targetRatio()
		keep = int(window * keepShare)
	}
	head := float64(p.head.Tokens + checkpoint.FrameTokens)
	free := int(max(window*fillShare-head, (window-head)/2))
	l := layout{
		window:  int(window),
		summary: min(p.ours(p.outputCap())/2, free/3),
		pins:    min(cmp.Or(p.Pins, min(maxPinTokens, int(window*pinShare))), free/3),
	}
	l.maxTail = free - l.summary - l.pins
	l.keep = min(cmp.Or(p.Keep, keep), l.maxTail)
	return l
}

// TailRoom returns the longest tail that fits beside a head of so many tokens.
func TailRoom(config Config, headTokens int) int {
	p := Planner{Config: config, lessons: newLessons(config), head: guard.Size{Tokens: headTokens}}
	return p.layout().maxTail
}

// Select chooses the span. It returns false if compacting would gain nothing.
func (p *Planner) Select() (worthwhile bool, err error) {
	if p.SummaryOnly {
		p.end = len(p.history.Messages)
		return true, p.checkReasoning()
	}
	l := p.layout()
	p.end = p.tailStart(l.keep)
	fixed := p.head.Tokens + checkpoint.FrameTokens + minSummaryTokens
	fits := p.head.Tokens+p.tokensFrom(0) <= l.window
	switch {
	case fits && p.freshTokens() < p.worth(l) && (p.mediaFrom(0) <= p.mediaRoom() || p.media[p.end] == 0):
		return false, nil
	case fixed > l.window || float64(p.head.Tokens) > headShare*float64(l.window):
		return false, diag.New(diag.HeadTooLarge, "they take %d tokens of %d", p.inTarget(p.head.Tokens), p.TargetWindow())
	case fixed+p.tokensFrom(p.end) > l.window:
		return false, diag.New(diag.IndivisibleUnit, "the last tool call, which awaits a result, takes %d tokens", p.inTarget(p.tokensFrom(p.end))).
			WithHint("Add the call's result or remove the call, or raise " + term.TargetWindow + ".")
	}
	return true, p.checkReasoning()
}

// worth returns the least new content that is worth a checkpoint. After a
// checkpoint it is more, so that a compacted history is left alone even if its
// tail measures a little differently the next time.
func (p *Planner) worth(l layout) int {
	if _, compacted := p.history.Checkpoint(); compacted {
		return max(2*checkpoint.FrameTokens, l.keep/4)
	}
	return 2 * checkpoint.FrameTokens
}

// freshTokens returns the tokens of the span that are not an earlier checkpoint.
func (p *Planner) freshTokens() int {
	if _, compacted := p.history.Checkpoint(); compacted && p.end > 0 {
		return p.measured.Tokens(1, p.end)
	}
	return p.measured.Tokens(0, p.end)
}

func (p *Planner) tokensFrom(message int) int {
	return p.measured.Tokens(message, len(p.history.Messages))
}

func sumMedia(messages []history.Message) []int {
	sums := make([]int, len(messages)+1)
	for i, m := range messages {
		sums[i+1] = sums[i]
		for _, part := range m.Parts {
			if part.Kind == history.Image || part.Kind == history.Attachment {
				sums[i+1] += len(part.URL) + part.OpaqueBytes
			}
		}
	}
	return sums
}

func (p *Planner) mediaFrom(message int) int { return p.media[len(p.media)-1] - p.media[message] }

// mediaRoom returns how many bytes of images and attachments the tail may hold.
func (p *Planner) mediaRoom() int {
	limit := p.limits.Ceiling(0).Bytes
	if limit == guard.Unlimited {
		limit = guard.DefaultBodyBytes // the summariser sends nothing, but the agent will
	}
	if p.Keep != 0 || float64(p.mediaFrom(0)) <= heavyShare*float64(limit) {
		return guard.Unlimited
	}
	return int(mediaShare * float64(limit))
}

// tailStart returns where the longest tail within keep tokens starts. A tail
// holds no unit that a provider would reject, and always holds an open one.
func (p *Planner) tailStart(keep int) int {
	start, mediaRoom := len(p.history.Messages), p.mediaRoom()
	for _, unit := range slices.Backward(p.units) {
		keepable := !unit.Flawed && unit.Start >= p.history.KeepFrom
		if !unit.Open && (!keepable || p.tokensFrom(unit.Start) > keep || p.mediaFrom(unit.Start) > mediaRoom) {
			break
		}
		start = unit.Start
	}
	return start
}

// refitTail gives the span more of the tail if what was learned about the
// target leaves no room for it.
func (p *Planner) refitTail() {
	if l := p.layout(); p.tokensFrom(p.end) > l.maxTail || p.mediaFrom(p.end) > p.mediaRoom() {
		p.end = max(p.end, p.tailStart(l.keep))
	}
}

// checkReasoning fails closed where consent is to cover reasoning that we do not understand.
func (p *Planner) checkReasoning() error {
	for i, m := range p.history.Messages[:p.end] {
		if p.VisibleOnly && slices.ContainsFunc(m.Parts, func(part history.Part) bool { return part.Unfinished }) {
			return diag.New(diag.ReasoningUnknown, "in message %d", i)
		}
	}
	return nil
}

// A Span describes what is replaced, in the target model's tokens.
type Span struct {
	Messages, Tokens         int
	HeadTokens               int
	TailMessages, TailTokens int
	BoundParts               int // in the tail
}

// Span returns the span as it stands.
func (p *Planner) Span() Span {
	s := Span{
		Messages:     p.end,
		Tokens:       p.inTarget(p.measured.Tokens(0, p.end)),
		HeadTokens:   p.inTarget(p.head.Tokens),
		TailMessages: len(p.history.Messages) - p.end,
		TailTokens:   p.inTarget(p.tokensFrom(p.end)),
	}
	for _, m := range p.history.Messages[p.end:] {
		for _, part := range m.Parts {
			if part.Bound {
				s.BoundParts++
			}
		}
	}
	return s
}

// Total returns the tokens of the whole history.
func (s Span) Total() int { return s.HeadTokens + s.Tokens + s.TailTokens }
