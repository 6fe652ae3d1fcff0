package txn_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// reply runs a summary-only transaction, which must succeed.
func (w *world) reply(opts txn.Options) txn.Result {
	w.Helper()
	opts.SummaryOnly = true
	result, err := w.engine().Compact(w.Context(), w.source, opts)
	if err != nil || w.model.overflows > 0 {
		w.Fatalf("%v, after %d overflows", err, w.model.overflows)
	}
	return result
}

func TestAReplyIsWrittenFromThePinsAndComesWithThem(t *testing.T) {
	const rule = "Never touch the vendor folder."
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w := newWorld(t, 8000, turns(0, 10, 400), say(history.User, rule), turns(10, 30, 400))
		result := w.reply(opts)
		last := w.model.requests[len(w.model.requests)-1]
		if last.Purpose != marker.PurposeFinal || !strings.Contains(last.Pins, rule) || !strings.Contains(last.Prompt, "<typed>"+rule) {
			t.Errorf("the last call was %s", last.Prompt)
		}
		if !strings.Contains(result.Checkpoint, "<typed>"+rule) || !strings.Contains(result.Checkpoint, result.Summary) || result.Pinned.Typed != 31 {
			t.Errorf("%+v: %s", result.Pinned, result.Checkpoint)
		}
	})
}

func TestPinsNeverCrowdAReplyOut(t *testing.T) {
	var talkative []history.Message
	for i := range 60 {
		talkative = slices.Concat(talkative, say(history.User, prose(i, 300)), say(history.Assistant, "Done."))
	}
	newWorld(t, 4000, talkative).reply(txn.Options{FinalTokens: 100_000})
	if short := newWorld(t, 8000, turns(0, 1, 300)).reply(txn.Options{}); short.Checkpoint != short.Summary {
		t.Errorf("a short history became %s", short.Checkpoint)
	}
}

func TestAReplyIsReusedOnlyUnderItsKey(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 400))
	first := w.reply(txn.Options{FinalKey: "a"})
	for _, tc := range []struct {
		key   string
		calls int
	}{{"a", 0}, {"b", 1}, {"", 1}, {"", 1}, {"a", 0}} {
		if again := w.reply(txn.Options{FinalKey: tc.key}); again.Calls != tc.calls || (again.Summary == first.Summary) != (tc.key == "a") {
			t.Errorf("the key %q took %d calls: %s", tc.key, again.Calls, again.Summary)
		}
	}
}

func TestNotesThatDoNotFitAreWrittenIntoTheReply(t *testing.T) {
	for target, kept := range map[int]bool{200_000: true, 1000: false} {
		w := newWorld(t, 8000, turns(0, 40, 400))
		result := w.reply(txn.Options{KeepNotes: true, TargetWindow: target, Directive: "Sum it up."})
		last := w.model.requests[len(w.model.requests)-1]
		if (last.Brevity != "") != kept || !strings.HasSuffix(last.Prompt, last.Brevity) || strings.Contains(result.Summary, last.Summaries[0]) != kept {
			t.Errorf("for a window of %d, %q gave %s", target, last.Brevity, result.Summary)
		}
	}
}
