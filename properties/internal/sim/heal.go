package sim

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/model"
)

var advisedCalls = regexp.MustCompile(term.CallBudgetOf + ` (\d+)`)

// heal stops the faults and checks progress: every transaction closes, and a
// user who follows the hints gets the history compacted.
func (w *world) heal() {
	for len(w.live) > 0 {
		w.live[0].finish()
	}
	w.sweep().finish()
	w.recover().finish()
	w.model.AllClosed()
	w.append(w.author.Write(author.Turn{Kind: "ask", Lines: 1})) // so that no call awaits a result

	args := append(slices.Clone(w.standing), "-single=false")
	for reran := false; w.err() == nil; {
		p := w.compact("compact", args)
		p.finish()
		if p.failure == nil {
			w.model.Require(p.result.Committed() || w.small(w.settings(args)), model.Progress, "a history of %d tokens was left as it is", p.result.TokensBefore)
			return
		}
		failure := diag.Of(p.failure)
		if failure.Code == diag.ReasoningUnknown {
			return // one part needs consent, and another rules it out
		}
		if failure.Code == diag.NotASummary && w.provider.clips {
			return // its replies are confined to an ending, and have too little in them to show why
		}
		if reran = !reran && failure.Code == diag.CallLimit && strings.HasPrefix(failure.Hint, "Run again:"); reran {
			w.note("following the hint: the same again")
			continue
		}
		remedy := w.remedy(failure, args)
		if w.model.Require(remedy != "", model.Progress, "with no fault left: %v", failure) {
			w.note("following the hint: %s", remedy)
			args = append(args, remedy)
		}
	}
}

// remedy returns the flag that gets past a failure, if the failure is fair.
func (w *world) remedy(failure *diag.Error, args []string) string {
	s, h, honest := w.settings(args), w.model.History, w.provider.honest()
	advice := advisedCalls.FindStringSubmatch(failure.Hint)
	advised := args[len(args)-1] != "-single=false" && s.MaxCalls != w.settings(args[:len(args)-1]).MaxCalls
	switch code := failure.Code; {
	case code == diag.ConsentRequired && s.consent == "" && slices.ContainsFunc(h.Messages, func(m history.Message) bool { return m.Has(history.SealedSummary) }):
		return "-consent=given"
	case s.fold && !honest:
		return "-fold=false"
	case s.fold && code == diag.IndivisibleUnit && model.LargestUnit(h) > min(w.provider.window, cmp.Or(w.provider.body, 1<<20)/6)/5:
		return "-fold=false"
	case code == diag.CallLimit && honest && !advised && advice != nil:
		return "-calls=" + advice[1]
	case code == diag.InvalidOption && s.fold && advised: // the hint asked for tree as well
		return "-fold=false"
	case !honest && s.MaxCalls < 1024:
		return "-calls=1024"
	}
	return ""
}

// small reports whether the history fits, with little in it beyond a checkpoint and a tail.
func (w *world) small(s settings) bool {
	h, target := w.model.History, cmp.Or(s.TargetWindow, s.window)
	fits := h.Tokens() <= target*103/100
	if h.Messages[0].Has(history.Checkpoint) {
		h.Messages = h.Messages[1:]
	}
	little := 400
	if ignored, _ := w.model.History.Superseded(); ignored > 0 {
		little = 2400
	}
	return fits && h.Tokens() < max(s.KeepTokens, target/6)*5/4+little
}
