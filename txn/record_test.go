package txn_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

func purposes(requests []txn.Request) (all []marker.Purpose) {
	for _, req := range requests {
		all = append(all, req.Purpose)
	}
	return slices.Compact(all)
}

func TestAnOrdinaryHistoryTakesOneRoundOfShortReplies(t *testing.T) {
	w := newWorld(t, 200_000, turns(0, 150, 1000))
	result := w.commit(txn.Options{})
	words, asksNext := 0, 0
	for _, req := range w.model.requests {
		words += mockprovider.Words(req.Prompt)
		asksNext += strings.Count(req.Prompt, "the next step")
		if !strings.Contains(req.Prompt, "Do step 0") || !strings.Contains(req.Prompt, "the user's language") {
			t.Errorf("a segment is not told what the work is for, or how to write:\n%.300s", req.Prompt)
		}
	}
	if got := purposes(w.model.requests); result.Calls < 4 || !slices.Equal(got, []marker.Purpose{marker.PurposeSegment}) || asksNext != 1 || words < 1600 {
		t.Errorf("%d calls for %v, of %d words in all; %d ask for the next step", result.Calls, got, words, asksNext)
	}
	if parts := strings.Count(result.Summary, "\n## Messages #"); parts != result.Calls || !strings.Contains(result.Summary, "## Messages #1 to") {
		t.Errorf("the notes of %d calls are joined so:\n%s", result.Calls, result.Summary)
	}
}

func TestADirectiveIsAnsweredInOneReply(t *testing.T) {
	w := newWorld(t, 16_000, turns(0, 58, 500))
	result := w.commit(txn.Options{Directive: "List the steps."})
	if last := w.model.requests[result.Calls-1]; last.Purpose != marker.PurposeFinal || result.Summary != summaryOf(last, result.Calls) {
		t.Errorf("the last call is for a %s, and the summary is %q", last.Purpose, result.Summary)
	}
}

func TestAWarmCacheGetsOneCall(t *testing.T) {
	h := history.History{Format: openai.Format}
	for i := range 60 {
		for _, m := range []history.Message{history.Say(history.User, fmt.Sprint("Do step ", i)), history.Say(history.Assistant, prose(i, 1000))} {
			m.Raw = fmt.Appendf(nil, `{"role":%q,"content":%q}`, m.Role, m.Parts[0].Text)
			h.Messages = append(h.Messages, m)
		}
	}
	for _, warm := range []bool{true, false} {
		w := worldOf(t, 100_000, h)
		w.model.route.Format = openai.Format.Name()
		if result := w.commit(txn.Options{WarmCache: warm}); (result.Calls == 1) != warm || (w.model.requests[0].Replay != nil) != warm {
			t.Errorf("warm is %t, and %d calls were made", warm, result.Calls)
		}
	}
}

func TestTheCheckpointNamesTheHostsTool(t *testing.T) {
	w := newWorld(t, 16_000, turns(0, 30, 500))
	if w.commit(txn.Options{RecallTool: "look_back", RecallCommand: "unused"}); !strings.Contains(w.visible(), "look_back") || strings.Contains(w.visible(), "unused") {
		t.Errorf("the history is:\n%.600s", w.visible())
	}
}
