package txn_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/txn"
)

func TestACompactionThatIsAskedForFreesHalf(t *testing.T) {
	for _, count := range []int{8, 33, 300} {
		w := newWorld(t, 1_000_000, turns(0, count, 1000))
		plan, err := w.engine().Plan(t.Context(), w.source, txn.Options{})
		if err != nil || plan.TailTokens < min(count, 150)*1000 {
			t.Errorf("%d turns: a host's tail is %d tokens; %v", count, plan.TailTokens, err)
		}
		r := w.commit(txn.Options{Asked: true})
		if tail := r.TokensBefore - r.ReplacedTokens; 2*r.TokensAfter > r.TokensBefore || tail == 0 || tail > 32_000 || r.Shortfall != "" {
			t.Errorf("%d turns: %d became %d with a tail of %d, and %q", count, r.TokensBefore, r.TokensAfter, tail, r.Shortfall)
		}
		if again, err := w.engine().Compact(t.Context(), w.source, txn.Options{Asked: true}); err != nil || again.State != "" || again.Shortfall != txn.AlreadyCompacted {
			t.Errorf("%d turns, asked again: %s and %q; %v", count, again.State, again.Shortfall, err)
		}
	}
}

func TestAShortfallIsExplained(t *testing.T) {
	open := history.Message{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, CallID: "a", Name: "write", Text: prose(1, 9000)}}}
	for want, messages := range map[txn.Shortfall][]history.Message{txn.TooShort: turns(0, 2, 50), txn.OpenCall: append(turns(0, 8, 1000), open)} {
		w := newWorld(t, 200_000, messages)
		if r, err := w.engine().Compact(t.Context(), w.source, txn.Options{Asked: true}); err != nil || r.Shortfall != want {
			t.Errorf("got %q, want %q; %v", r.Shortfall, want, err)
		}
	}
}

// withCounts gives messages the counts of a provider with a head of 40,000 and twice our tokens.
func withCounts(messages []history.Message) history.History {
	h, size := history.History{Messages: messages}, 40_000
	for i, tokens := range h.Sizes().Messages {
		if messages[i].Role == history.Assistant {
			h.Counts.Replies = append(h.Counts.Replies, history.Count{Start: i, End: i + 1, Input: size, Output: 2 * tokens})
		}
		size += 2 * tokens
	}
	return h
}

func TestTheLayoutGoesByTheProvidersCounts(t *testing.T) {
	h := withCounts(turns(0, 40, 1000))
	w := worldOf(t, 200_000, h)
	w.fail(diag.HeadTooLarge, txn.Options{TargetWindow: 42_000})
	r, err := w.engine().Compact(t.Context(), w.source, txn.Options{TargetWindow: 100_000})
	after := history.History{Messages: w.source.History().Messages}
	tail := 2 * history.History{Messages: after.Messages[1:]}.Tokens()
	if want := 40_000 + 2*after.Tokens(); err != nil || r.TokensBefore != h.Tokens() || tail > 16_200 || tail < 12_000 || 100*max(r.TokensAfter-want, want-r.TokensAfter) > want {
		t.Errorf("%d became %d with a tail of %d; want %d to become %d; %v", r.TokensBefore, r.TokensAfter, tail, h.Tokens(), want, err)
	}
}

func TestNothingThatMayBeRefusedIsKept(t *testing.T) {
	picture := history.Message{Role: history.User, Parts: []history.Part{{Kind: history.Image}}}
	thought := history.Message{Role: history.Assistant, Parts: []history.Part{{Kind: history.Reasoning, Text: "hm"}, {Kind: history.Text, Text: "so"}}}
	messages := slices.Concat(turns(0, 4, 1000), []history.Message{picture, thought}, say(history.User, "go"), call("a"), result("a", "done"), say(history.User, "hello?"))
	for stuck, kept := range map[history.Refusal]int{
		history.RefusedImage: 5, history.TooLarge: 5, history.RefusedReasoning: 4, history.Unpaired: 1, history.BadID: 0, history.Unexplained: 0,
	} {
		w := worldOf(t, 200_000, history.History{Messages: messages, Stuck: stuck})
		r := w.commit(txn.Options{KeepTokens: 50_000})
		if r.Stuck != stuck || r.ReplacedMessages != len(messages)-kept || !strings.Contains(w.visible(), "hello?") {
			t.Errorf("%s: %d messages are kept, and the result says %q", stuck, len(messages)-r.ReplacedMessages, r.Stuck)
		}
	}
}
