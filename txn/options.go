package txn

import (
	"cmp"
	"log/slog"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn/internal/planner"
)

// A Strategy is a way to summarise a span that does not fit one call.
type Strategy string

const (
	// Tree summarises segments in parallel and joins their notes. It retries, adapts
	// to a provider's limits, and reads an oversized message in pieces.
	Tree Strategy = "tree"
	// Fold summarises segments in order, each call carrying the last summary.
	// It never repeats a call and never divides a unit.
	Fold Strategy = "fold"
)

// strategies is the registry. Each transaction gets a value of its own.
var strategies = map[Strategy]func() planner.Strategy{
	Tree: func() planner.Strategy { return new(planner.Tree) },
	Fold: func() planner.Strategy { return planner.Fold{} },
}

// A Segmentation says whether a span is divided among calls.
type Segmentation int

const (
	// SegmentAsNeeded divides a span if it does not fit one call, or if that is faster.
	SegmentAsNeeded Segmentation = iota
	// SegmentNever makes one call or fails.
	SegmentNever
	// SegmentAlways is for a span that is already known to overflow one call.
	SegmentAlways
)

// KeepNothing is the [Options.KeepTokens] that summarises every message that can be.
const KeepNothing = -1

// Never is the [Options.Retries] or [Options.Halvings] that allows none.
const Never = -1

// MaxFoldCalls is the largest budget that [Fold] takes.
const MaxFoldCalls = planner.MaxFoldCalls

const defaultConcurrency = 12

// Options are the settings of one compaction. The zero value is ready to use.
type Options struct {
	// TargetWindow is the window, in tokens, that the result must fit with room
	// to spare. 0 means the history's own if it says, else the summariser's
	// window or its limit on input, whichever is smaller.
	TargetWindow int
	// KeepTokens is how much of the end to keep verbatim. 0 means 16% of the
	// target. Less is kept if a unit would be cut, or the result would not fit.
	KeepTokens int
	// Asked says that a person asked for this compaction. Unless KeepTokens or
	// KeepLast is set, it then frees at least half of the messages' tokens and keeps
	// 32,000 at most, or gives a [Shortfall].
	Asked bool
	// KeepLast returns how many of a history's last messages are kept, however
	// little room they leave for the checkpoint. Nil means none.
	KeepLast func(history.History) int
	// PinTokens is the room for the user's own words and the standing state. 0
	// means that they share the checkpoint's room with the summary: 8% of the
	// target, up to 32,000 tokens, or more of a small one.
	PinTokens int
	// SummaryTokens is the output cap of a call. 0 means 8,192, or 25,000 for a
	// model that reasons, or a quarter of a small window. A higher cap leaves less
	// room for input. Tree raises one that cuts a reply off.
	SummaryTokens int

	// Strategy is Tree unless set.
	Strategy     Strategy
	Segmentation Segmentation
	// MaxCalls is a ceiling on physical calls, failed ones included: at most 1,024
	// for Tree and 32 for Fold. With 0, Fold has 16. Tree then takes twice what
	// its plan needs, and at least 16, beside an allowance for calls that are
	// refused for their rate. A Promptless route's calls are free.
	MaxCalls int
	// Retries is how often Tree asks again for a reply that was empty, cut off or
	// no summary, and Halvings how often it then halves the segment. 0 means 2.
	Retries, Halvings int
	// Concurrency is how many calls Tree makes at once. 0 means 12.
	Concurrency int
	// Pacer is shared by compactions that may run on one account. With nil, each
	// finds the account's limits on rate for itself.
	Pacer *Pacer

	// IgnoreCounts is for a provider whose counts of input tokens are wrong.
	// One that silently drops input then goes unnoticed.
	IgnoreCounts bool

	// WarmCache says that the summariser's provider has just been sent this history,
	// on this account. One call that replays it is then cheaper than several at
	// once, though slower, and is preferred where it fits.
	WarmCache bool

	// The checkpoint tells the agent how to find what it replaced. RecallTool is the
	// name of a tool that the agent has for that, such as the one in package
	// host/tools. Otherwise RecallCommand is a shell command, to which the agent adds
	// a query, or a flag that names a message. With neither, nothing is promised.
	RecallTool, RecallCommand string

	// Focus names what the summary should give most room to.
	Focus string
	// Directive replaces the instruction of the call that writes the summary.
	Directive string
	// SendRepeats sends lines that repeat in tool calls and results in full
	// each time, instead of as references to where the same call has them.
	SendRepeats bool
	// UsePrepared takes a summary that is already finished, and makes no call,
	// even if that means keeping a longer tail. See [Preview].
	UsePrepared bool

	// SummaryOnly is for a host that wants a reply to its Directive, and makes
	// the checkpoint itself. Nothing is ever applied: the run is journaled as a
	// [Preview] of the source, and Result.Summary has the reply. Every message is
	// summarised, however few there are, and no target applies. The final call
	// reads only Summaries and Pins, and has room for the history's head too.
	// Result.Checkpoint is the reply with those pins, if there are any.
	SummaryOnly bool
	// FinalTokens is the output cap of that call, as far as its input leaves
	// room. 0 means SummaryTokens.
	FinalTokens int
	// FinalKey stands for all that the host's summariser adds to that call. A run
	// with the same key takes the reply from the journal. With "", it is made afresh.
	FinalKey string
	// KeepNotes is for a reply in prose. Where they fit, the notes that the final call
	// reads then follow its reply in Result.Summary, and it is asked to be brief. That
	// takes less time than to have it write them again, and loses none of them.
	KeepNotes bool

	// Proof can withdraw the right to spend and to commit. Nil never does.
	Proof *proof.Proof
	// Consent allows encrypted reasoning to be left out. Nil does not.
	Consent *proof.Consent

	// Trigger is journaled and logged, and changes nothing.
	Trigger marker.Trigger
	// Observer is told of each transition once it is durable. It runs on the
	// goroutine that called Compact, and holds the transaction up meanwhile.
	Observer func(Event)
	// OnWait is told when the next call has to wait, on that same goroutine.
	OnWait func(Wait)
	// Logger gets a line for each transition, with no history text. Nil logs nothing.
	Logger *slog.Logger
}

// Validate returns [diag.InvalidOption] if an engine would refuse o.
func (o Options) Validate() error {
	switch {
	case strategies[o.strategy()] == nil:
		return diag.New(diag.InvalidOption, "the strategy is %s or %s", Tree, Fold)
	case o.MaxCalls > o.mostCalls():
		return diag.New(diag.InvalidOption, "%s allows at most %d calls", o.strategy(), o.mostCalls())
	case min(o.TargetWindow, o.PinTokens, o.SummaryTokens, o.FinalTokens, o.MaxCalls, o.Concurrency) < 0 || o.KeepTokens < KeepNothing || min(o.Retries, o.Halvings) < Never:
		return diag.New(diag.InvalidOption, "a size or count is negative")
	}
	return nil
}

func (o Options) strategy() Strategy { return cmp.Or(o.Strategy, Tree) }

func (o Options) mostCalls() int { return strategies[o.strategy()]().MostCalls() }

func (o Options) concurrency() int {
	return min(cmp.Or(o.Concurrency, defaultConcurrency), planner.MaxTreeCalls)
}

func (o Options) budget(route Route) int {
	if route.Promptless {
		return cmp.Or(o.MaxCalls, o.mostCalls())
	}
	return cmp.Or(o.MaxCalls, leastBudget)
}

// source returns what a run with these options works on.
func (o Options) source(src Source) Source {
	if _, already := src.(preview); o.SummaryOnly && !already {
		return Preview(src)
	}
	return src
}

func (o Options) checkpoint(h history.History) planner.Checkpoint {
	var last int
	if o.KeepLast != nil {
		last = min(max(0, o.KeepLast(h)), len(h.Messages))
	}
	return planner.Checkpoint{
		Asked: o.Asked, Last: last, Window: cmp.Or(o.TargetWindow, h.Window), Keep: o.KeepTokens, Pins: o.PinTokens,
		WayBack: checkpoint.WayBack{Tool: o.RecallTool, Command: o.RecallCommand},
	}
}

func (o Options) reporter() reporter {
	return reporter{o.Observer, o.OnWait, cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
}

func (o Options) config(route Route, h history.History) planner.Config {
	var goal planner.Goal = o.checkpoint(h)
	if o.SummaryOnly {
		goal = planner.Reply{Cap: o.FinalTokens, Key: o.FinalKey, KeepNotes: o.KeepNotes, Window: cmp.Or(o.TargetWindow, h.Window), Pins: o.PinTokens}
	}
	return planner.Config{
		Route:        route,
		Goal:         goal,
		Strategy:     strategies[o.strategy()](),
		Cap:          o.SummaryTokens,
		Concurrency:  o.concurrency(),
		IgnoreCounts: o.IgnoreCounts,
		Divide:       o.Segmentation == SegmentAlways,
		OneCall:      o.Segmentation == SegmentNever,
		WarmCache:    o.WarmCache,
		VisibleOnly:  o.Consent != nil,
		References:   !o.SendRepeats,
		Directive:    o.Directive,
		Focus:        o.Focus,
	}
}
