package planner

import (
	"cmp"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/tokens"
)

// Shares of the target window.
const (
	keepShare = 0.16
	// checkpointShare is the checkpoint's. In a small window that is too little to
	// work from, so there it may have smallCheckpoint tokens, up to smallShare.
	checkpointShare, smallShare = 0.08, 0.3
	// fillShare is the most that the result fills. Agents compact again at
	// 80% or so, and the session needs room to go on.
	fillShare = 0.75
	// headShare is the most that the head may take for compacting to be of use.
	headShare = 0.85
)

// Images and attachments take few tokens and many bytes. Once they fill
// heavyShare of the limit on a request's body, the default tail keeps no more of
// them than mediaShare of that limit.
const heavyShare, mediaShare = 0.7, 0.4

const (
	smallCheckpoint, maxCheckpoint = 8000, 32_000
	// These are the tail and the checkpoint of a history whose window nobody knows.
	untargetedKeep, untargetedCheckpoint = 20_000, 16_000
	// minSummaryTokens is the least room in which a summary is worth asking for.
	minSummaryTokens = 100
)

// Checkpoint is the goal of a compaction: a checkpoint and a tail that together
// fit a window. Each size is in tokens, and 0 means its default.
type Checkpoint struct {
	Window int // the default is the summariser's
	Keep   int // below 0, nothing is kept
	Pins   int
	Last   int  // so many messages, and not tokens, are kept whatever their size
	Asked  bool // by a person

	WayBack checkpoint.WayBack
}

func (Checkpoint) finalCall() finalCall { return finalCall{} }

// A layout divides the target window among the head, the checkpoint and the tail.
type layout struct {
	*material
	goal         Checkpoint
	byRule       bool         // the summary is a record, which can use any room that it is given
	targetWindow int          // in the target's tokens; 0 for none
	targetRatio  tokens.Ratio // the target's tokens to ours

	size      int // the window in our tokens, as are the rest
	room      int // for the whole checkpoint
	keep      int // the tail that is wanted
	usualKeep int // that tail, before any halving
	maxTail   int // the tail that there is room for
	mediaRoom int // the bytes of images and attachments that the tail may hold
}

func (g Checkpoint) target(m *material, provider *Calibration) target {
	// The history's own counts say most of the target. What the summariser's provider
	// counted tells of it only if they are the same model.
	ratio := m.gauge.ratio
	if !m.gauge.counted && (g.Window == 0 || g.Window == provider.limits.Window || m.history.Model == provider.route.Model) {
		ratio = provider.ratio
	}
	if g.Keep > 0 {
		g.Keep = max(1, m.gauge.ratio.Ours(g.Keep))
	}
	l := g.divide(m.gauge.headTokens()+m.state, ratio, provider)
	if held := m.gauge.tailTokens(m.count() - g.Last); held > l.maxTail {
		l = g.divide(m.gauge.headTokens()+m.state+held, ratio, provider)
		l.keep, l.maxTail = held, held
	}
	l.material, l.mediaRoom, l.byRule = m, guard.Unlimited, provider.route.Promptless

	bodyLimit := provider.limits.Ceiling(0).Bytes
	if bodyLimit == guard.Unlimited {
		bodyLimit = guard.DefaultBodyBytes // the summariser sends nothing, but the agent will
	}
	if g.Keep == 0 && float64(m.mediaFrom(0)) > heavyShare*float64(bodyLimit) {
		l.mediaRoom = int(mediaShare * float64(bodyLimit))
	}
	if g.halves() {
		l.halve()
	}
	// Most of the text may be out of the model's sight, behind an encrypted summary.
	// The checkpoint must be smaller than what is sent.
	if 2*m.gauge.messageTokens() < m.tokensFrom(0) {
		l.room = min(l.room, m.gauge.spanTokens(l.tailStart(l.keep))*3/4)
	}
	return l
}

// divide returns the sizes of a layout beside a head of so many tokens.
func (g Checkpoint) divide(headTokens int, ratio tokens.Ratio, provider *Calibration) layout {
	l := layout{goal: g, targetRatio: ratio, size: guard.Unlimited, keep: untargetedKeep}
	room := float64(untargetedCheckpoint)
	if window := cmp.Or(g.Window, provider.window()); window < guard.Unlimited {
		l.targetWindow, l.size = window, ratio.Ours(window)
		l.keep = int(float64(l.size) * keepShare)
		room = min(max(checkpointShare*float64(window), min(smallCheckpoint, smallShare*float64(window))), maxCheckpoint)
	}
	size, head := float64(l.size), float64(headTokens)
	free := int(max(size*fillShare-head, (size-head)/2))
	l.room = ratio.Ours(int(room))
	l.room = min(max(l.room, l.room/2+g.Pins), free*2/3) // a host that wants more pins gets a larger checkpoint
	l.maxTail = free - max(l.room, checkpoint.FrameTokens)
	l.keep = min(cmp.Or(g.Keep, l.keep), l.maxTail)
	return l
}

// TailRoom returns the longest tail that fits beside a head of so many tokens.
func (g Checkpoint) TailRoom(config Config, headTokens int) int {
	return g.divide(headTokens, 1, newCalibration(config)).maxTail
}

func (l layout) window() int         { return l.targetWindow }
func (l layout) ratio() tokens.Ratio { return l.targetRatio }

func (l layout) choose() (end int, worthwhile bool, err error) {
	s, head := span{material: l.material, end: l.tailStart(l.keep)}, l.gauge.headTokens()
	fits := head+l.gauge.messageTokens() <= l.size
	if !fits && s.end == 0 && !l.units[0].Open { // it is thinking that overflows, and any checkpoint takes that out
		s.end = l.tailStart(l.gauge.tailTokens(0) / 2)
	}
	tail := l.gauge.tailTokens(s.end)
	shedsMedia := l.mediaFrom(0) > l.mediaRoom && l.media[s.end] > 0
	fixed := head + checkpoint.FrameTokens + minSummaryTokens
	switch {
	case fits && !l.gains(s) && !shedsMedia && l.refused == 0:
		return s.end, false, nil
	case fixed > l.size || float64(head) > headShare*float64(l.size):
		err = diag.New(diag.HeadTooLarge, "they take %d tokens of %d", s.describe(l.targetRatio).HeadTokens, l.targetWindow)
	case fixed+tail > l.size:
		err = diag.New(diag.IndivisibleUnit, "a tool call that awaits its result takes %d tokens, with all that follows it", s.describe(l.targetRatio).TailTokens).
			WithHint("Add the call's result or remove the call, or raise " + term.TargetWindow + ".")
	}
	return s.end, true, err
}

// tailStart returns where the longest tail within keep tokens starts. A tail
// holds no unit that a provider would reject, and otherwise always holds an open one.
func (l layout) tailStart(keep int) int {
	start := l.count()
	for _, unit := range slices.Backward(l.units) {
		keepable := !unit.Flawed && unit.Start >= l.history.KeepFrom
		// What the agent has not been sending, it may send again after a checkpoint.
		size := max(l.gauge.tailTokens(unit.Start), l.tokensFrom(unit.Start))
		wanted := unit.End > l.count()-l.goal.Last || size <= keep && l.mediaFrom(unit.Start) <= l.mediaRoom
		if unit.Start < l.refused || !unit.Open && (!keepable || !wanted) {
			break
		}
		start = unit.Start
	}
	return start
}

func (l layout) refit(end int) int {
	if end < l.refused || l.gauge.tailTokens(end) > l.maxTail || l.mediaFrom(end) > l.mediaRoom {
		return l.tailStart(l.keep)
	}
	return end
}

func (l layout) ends() (earliest, latest int) { return l.tailStart(l.maxTail), l.tailStart(0) }
