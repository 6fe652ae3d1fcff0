package txn_test

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// These tests are of providers that count otherwise than we do.

func counted(text string, input int) txn.Reply {
	return txn.Reply{Text: text, Finish: marker.FinishStop, Usage: &marker.Usage{Input: input, Output: 9}}
}

// enforcing returns a script that refuses what is over 16,000 tokens by its own count.
func enforcing(count func(string) int, refusals *int) script {
	const window = 16_000
	var mu sync.Mutex
	return func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
		tokens := count(sent(req))
		if tokens+req.MaxOutputTokens <= window {
			return counted(summaryOf(req, n), tokens), nil
		}
		mu.Lock()
		defer mu.Unlock()
		*refusals++
		return txn.Reply{}, &txn.CallError{Err: diag.New(diag.ContextOverflow, ""), Limit: window, Counted: tokens}
	}
}

func TestFourBytesToATokenOverflowsNoCall(t *testing.T) {
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w, refusals := newWorld(t, 16_000, turns(0, 80, 500)), 0
		w.model.script = enforcing(mockprovider.PerBytes(4), &refusals)
		if w.commit(opts); refusals > 0 {
			t.Errorf("%d calls were refused", refusals)
		}
	})
}

func TestHintCoversLearningTheWindowAgain(t *testing.T) {
	w := newWorld(t, 64_000, turns(0, 100, 2000))
	w.model.script = enforcing(mockprovider.O200k, new(int))
	hint := w.fail(diag.CallLimit, txn.Options{MaxCalls: 16}).Hint
	enough, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(hint))
	w.commit(txn.Options{MaxCalls: enough})
}

func TestServerThatClipsItsInputLosesNothing(t *testing.T) {
	facts := regexp.MustCompile(`FACT-\d+\.`)
	for _, clip := range []int{8192, 8500} { // a round count, and one that only repeats
		w := newWorld(t, 16_000, turns(0, 1, 9700), turns(1, 19, 500), turns(19, 20, 9000), turns(20, 24, 500))
		w.model.script = func(_ context.Context, _ int, req txn.Request) (txn.Reply, error) {
			text := sent(req)
			tokens := mockprovider.O200k(text)
			read := text[len(text)-len(text)*min(clip, tokens)/tokens:]
			return counted(mockprovider.Notes(mockprovider.Record(read), 8)+strings.Join(facts.FindAllString(read, -1), " "), min(clip, tokens)), nil
		}
		w.commit(txn.Options{})
		for i := range 24 {
			if !strings.Contains(w.visible(), fact(i)) {
				t.Errorf("clipped at %d, %s is lost", clip, fact(i))
			}
		}
	}
}

func TestWrongCountsCanBeIgnored(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 16, 500))
	w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
		return counted(summaryOf(req, n), 1), nil
	}
	if err := w.fail(diag.InputDropped, txn.Options{}); !strings.Contains(err.Hint, term.IgnoreCounts) {
		t.Errorf("the hint is %q", err.Hint)
	}
	w.commit(txn.Options{IgnoreCounts: true})
}

func TestCountingCharactersIsNotDroppingInput(t *testing.T) {
	w := newWorld(t, 16_000, say(history.Assistant, strings.Repeat("测试失败了，因为数据库连接超时。", 600)))
	w.model.script = enforcing(func(text string) int { return len([]rune(text)) / 4 }, new(int))
	w.commit(txn.Options{})

	w = newWorld(t, 16_000, say(history.Assistant, strings.Repeat("测试失败了，因为数据库连接超时。", 600)))
	w.model.script = enforcing(func(text string) int { return mockprovider.O200k(text) * 2 / 3 }, new(int))
	w.fail(diag.InputDropped, fold)
}

func TestLowCountWithAReplyThatReachesPastItIsNotDroppingInput(t *testing.T) {
	message := hashes(1, 800)
	w := newWorld(t, 32_000, message)
	w.model.script = func(_ context.Context, _ int, req txn.Request) (txn.Reply, error) {
		lines, reply := strings.Fields(message[0].Parts[0].Text), ""
		for i := len(lines) / 6; i < len(lines); i += 6 { // it says nothing of the first sixth
			reply += lines[i] + " "
		}
		return counted(reply, len(sent(req))/3), nil
	}
	w.commit(fold)
}

func TestRepliesAreNotTracedOnceOneHasShownThatTheServerReadsAll(t *testing.T) {
	for name, usage := range map[string]func(text string) *marker.Usage{
		"no count":    func(string) *marker.Usage { return nil },
		"a low count": func(text string) *marker.Usage { return &marker.Usage{Input: len(text) / 3} },
	} {
		w := newWorld(t, 16_000, hashes(40, 100))
		w.model.script = func(_ context.Context, _ int, req txn.Request) (txn.Reply, error) {
			return txn.Reply{Text: mockprovider.Notes(mockprovider.Record(sent(req)), 20), Finish: marker.FinishStop, Usage: usage(sent(req))}, nil
		}
		result := w.commit(txn.Options{Concurrency: 1, TargetWindow: 100_000, KeepTokens: 100})
		markers, err := marker.Collect(t.Context(), w.journal, marker.Query{Txn: result.ID})
		traced := 0
		for _, m := range markers {
			if m.Call != nil && m.Call.Reached > 0 {
				traced++
			}
		}
		if err != nil || result.Calls < 5 || traced == 0 || traced > result.Calls/2 {
			t.Errorf("with %s, %d of %d replies were traced; %v", name, traced, result.Calls, err)
		}
	}
}

func TestAServerThatHasReadMoreBeforeIsStillCaughtClipping(t *testing.T) {
	w := newWorld(t, 16_000, hashes(40, 100))
	w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
		read := sent(req)
		if n == 3 { // it drops the first half, as llama.cpp does when its context is full
			read = read[len(read)/2:]
		}
		return counted(mockprovider.Notes(mockprovider.Record(read), 20), mockprovider.O200k(read)), nil
	}
	result := w.commit(txn.Options{Concurrency: 1, TargetWindow: 100_000, KeepTokens: 100, MaxCalls: 100})
	markers, err := marker.Collect(t.Context(), w.journal, marker.Query{Txn: result.ID})
	if err != nil || !slices.ContainsFunc(markers, func(m marker.Marker) bool { return m.Call != nil && m.Call.Code == diag.InputDropped }) {
		t.Errorf("no call was taken as clipped; %v", err)
	}
}

// hashes returns messages with far more tokens than their bytes suggest.
func hashes(messages, lines int) (all []history.Message) {
	for i := range messages {
		var text strings.Builder
		for j := range lines {
			text.WriteString(history.Sum(strconv.Itoa(i*lines + j)).String()[:24] + "\n")
		}
		all = append(all, history.Say(history.Assistant, text.String()))
	}
	return all
}
