package txn_test

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

var (
	fold  = txn.Options{Strategy: txn.Fold}
	cut   = txn.Reply{Text: "A summary that stops in the mid", Finish: marker.FinishLength}
	blank = txn.Reply{Text: " ok \n", Finish: marker.FinishStop}
)

func TestSpanThatFitsTakesOneCall(t *testing.T) {
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w := newWorld(t, 16_000, turns(0, 16, 500))
		w.commit(opts)
		w.wantCalls(1)
	})
}

func TestFoldCarriesEachSummaryIntoTheNextCall(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 40, 500))
	w.commit(fold)
	for i, req := range w.model.requests[1:] {
		if want := "Summary number " + strconv.Itoa(i+1) + " "; !strings.Contains(req.Prompt, want) {
			t.Errorf("call %d lacks %q", i+2, want)
		}
	}
}

func TestFoldNeverRepeatsACall(t *testing.T) {
	for code, script := range map[diag.Code]script{
		diag.SummaryTruncated: on(cut, nil, 2),
		diag.SummaryEmpty:     on(blank, nil, 2),
		diag.RateLimited:      on(txn.Reply{}, refusal(diag.RateLimited), 2),
		diag.ProviderTimeout:  on(txn.Reply{}, refusal(diag.ProviderTimeout), 2),
		diag.ContextOverflow:  on(txn.Reply{}, refusal(diag.ContextOverflow), 2),
	} {
		w := newWorld(t, 8000, turns(0, 40, 500))
		w.model.script = script
		w.fail(code, fold)
		w.wantCalls(2)
	}
}

func TestFoldFallsBackOnceFromItsSingleCall(t *testing.T) {
	w := newWorld(t, 16_000, turns(0, 16, 500))
	w.model.script = on(txn.Reply{}, refusal(diag.ContextOverflow), 1)
	result := w.commit(fold)
	w.wantFacts(16)
	for _, req := range w.model.requests[1:] {
		if len(req.Prompt) > len(w.model.requests[0].Prompt)*3/4 {
			t.Errorf("a call of %d bytes followed the refusal of %d", len(req.Prompt), len(w.model.requests[0].Prompt))
		}
	}
	if result.Usage != nil {
		t.Errorf("usage %+v leaves out the call that failed", result.Usage)
	}

	w = newWorld(t, 16_000, turns(0, 16, 500))
	w.model.script = on(txn.Reply{}, refusal(diag.ContextOverflow))
	w.fail(diag.ContextOverflow, fold)
	w.wantCalls(2)
}

func TestOnlyAnOverflowLetsFoldFallBack(t *testing.T) {
	for _, code := range []diag.Code{diag.AuthFailed, diag.QuotaExceeded, diag.ConnectionLost, diag.ProviderTimeout, diag.ModelNotFound} {
		w := newWorld(t, 16_000, turns(0, 16, 500))
		w.model.script = on(txn.Reply{}, refusal(code), 1)
		w.fail(code, fold)
		w.wantCalls(1)
	}
}

func TestFallbackKeepsRoomForTheLargestUnit(t *testing.T) {
	w := newWorld(t, 16_000, turns(0, 1, 6000), turns(1, 9, 500))
	w.model.script = on(txn.Reply{}, refusal(diag.ContextOverflow), 1)
	w.commit(fold)
	w.wantFacts(9)
}

func TestSpanThatIsKnownToOverflowIsNotSentWhole(t *testing.T) {
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w := newWorld(t, 16_000, turns(0, 12, 500))
		opts.Segmentation, opts.Concurrency = txn.SegmentAlways, math.MaxInt
		if result := w.commit(opts); len(w.model.requests[0].Messages) == result.ReplacedMessages {
			t.Error("the first call held the whole span")
		}
	})
}

func TestFoldDividesNoUnit(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 500), turns(20, 21, 9000), turns(21, 24, 500))
	w.fail(diag.IndivisibleUnit, fold)
	w.wantCalls(0)

	w = newWorld(t, 8000, say(history.Assistant, prose(0, 3000)))
	w.model.script = on(txn.Reply{}, refusal(diag.ContextOverflow))
	w.fail(diag.IndivisibleUnit, fold)
	w.wantCalls(1)
}

func TestTreeDoublesTheCapThenHalvesTheSegment(t *testing.T) {
	w := newWorld(t, 100_000, turns(0, 60, 2000))
	w.model.script = on(cut, nil, 1, 2, 3)
	w.commit(txn.Options{Concurrency: 1})
	var caps, sizes []int
	for _, req := range w.model.requests[:4] {
		caps, sizes = append(caps, req.MaxOutputTokens), append(sizes, len(req.Prompt))
	}
	if !slices.Equal(caps, []int{8192, 16_384, 32_768, 50_000}) || sizes[3] > sizes[0]*2/3 {
		t.Errorf("caps %v, sizes %v", caps, sizes)
	}
	w.wantFacts(60)
}

func TestTreeGivesUpOnAModelThatNeverAnswers(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 16, 500))
	w.model.script = on(blank, nil)
	w.fail(diag.SummaryEmpty, txn.Options{Concurrency: 1, MaxCalls: 100})
	w.wantCalls(9) // three tries at each of three depths

	w.model.requests = nil
	if err := w.fail(diag.SummaryEmpty, txn.Options{Concurrency: 1, MaxCalls: 4}); !strings.Contains(err.Hint, term.CallBudget) {
		t.Errorf("the hint does not mention the budget: %s", err.Hint)
	}
}

func TestTreeWaitsAsAdvised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := newWorld(t, 8000, turns(0, 16, 500)), time.Now()
		w.model.script = on(txn.Reply{}, &txn.CallError{Err: diag.New(diag.RateLimited, ""), RetryAfter: 45 * time.Second}, 1)
		if w.commit(txn.Options{}); time.Since(start) != 45*time.Second {
			t.Errorf("it waited %v", time.Since(start))
		}

		w = newWorld(t, 16_000, turns(0, 16, 500))
		w.model.script = on(txn.Reply{}, refusal(diag.ProviderUnavailable))
		w.fail(diag.ProviderUnavailable, txn.Options{})
		w.wantCalls(9)
	})
}

func TestTreeKeepsToItsConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 8000, turns(0, 80, 500))
		var inFlight, most atomic.Int32
		w.model.script = func(context.Context, int, txn.Request) (txn.Reply, error) {
			if n := inFlight.Add(1); n > most.Load() {
				most.Store(n)
			}
			time.Sleep(time.Minute)
			inFlight.Add(-1)
			return txn.Reply{}, nil
		}
		if w.commit(txn.Options{Concurrency: 3}); most.Load() != 3 {
			t.Errorf("%d calls were in flight at once", most.Load())
		}
	})
}

func TestTreeStaysSlowWhenItsBudgetIsThin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 16_000, turns(0, 120, 500))
		var inFlight atomic.Int32
		w.model.script = func(context.Context, int, txn.Request) (txn.Reply, error) {
			defer inFlight.Add(-1)
			if inFlight.Add(1) > 1 {
				return txn.Reply{}, &txn.CallError{Err: diag.New(diag.RateLimited, ""), RetryAfter: time.Minute}
			}
			time.Sleep(time.Minute / 2)
			return txn.Reply{}, nil
		}
		w.commit(txn.Options{})
	})
}

func TestTreeLearnsATokenizerFromOneRefusal(t *testing.T) {
	w := newWorld(t, 16_000, turns(0, 40, 500))
	var refusals atomic.Int32
	w.model.script = func(_ context.Context, _ int, req txn.Request) (txn.Reply, error) {
		if counted := len(sent(req)); counted+req.MaxOutputTokens > 16_000 { // a token a byte
			refusals.Add(1)
			return txn.Reply{}, &txn.CallError{Err: diag.New(diag.ContextOverflow, ""), Limit: 16_000, Counted: counted}
		}
		return txn.Reply{}, nil
	}
	w.commit(txn.Options{MaxCalls: 24})
	if w.wantFacts(40); refusals.Load() != 1 || len(w.visible()) > 16_000 {
		t.Errorf("%d refusals, and a result of %d bytes", refusals.Load(), len(w.visible()))
	}
}

func TestTreeMergesInRoundsAndInOrder(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 80, 500))
	facts := regexp.MustCompile(`FACT-\d+\.`)
	w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
		_, record, _ := strings.Cut(req.Prompt, "<record-")
		return txn.Reply{Text: strings.Join(facts.FindAllString(record, -1), " ") + prose(n, 1200), Finish: marker.FinishStop}, nil
	}
	w.commit(txn.Options{MaxCalls: 32})
	if !slices.ContainsFunc(w.model.requests, func(req txn.Request) bool { return req.Purpose == marker.PurposeMerge }) {
		t.Error("there was no merge round")
	}
	found := facts.FindAllString(w.visible(), -1)
	for i := range 80 {
		if i >= len(found) || found[i] != fact(i) {
			t.Fatalf("facts are lost or out of order: %v", found)
		}
	}
}

func TestSegmentsKnowTheGoalAndTheirPlace(t *testing.T) {
	w := newWorld(t, 8000, say(history.User, "Port the importer to Go."), turns(0, 24, 500))
	w.commit(txn.Options{Concurrency: 1, Focus: "the parser", Directive: "Answer in haiku."})
	last := len(w.model.requests) - 1
	for i, req := range w.model.requests[:last] {
		for _, want := range []string{"Port the importer to Go.", "part " + strconv.Itoa(i+1) + " of " + strconv.Itoa(last), "the parser"} {
			if !strings.Contains(req.Prompt, want) {
				t.Errorf("segment %d lacks %q", i+1, want)
			}
		}
	}
	if final := w.model.requests[last].Prompt; !strings.HasSuffix(final, "Answer in haiku.") {
		t.Errorf("the final call ends %q", final[len(final)-80:])
	}
}

func TestPlanOverBudgetIsRefusedWithWhatWouldDo(t *testing.T) {
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w := newWorld(t, 8000, turns(0, 60, 500))
		opts.MaxCalls = 3
		err := w.fail(diag.CallLimit, opts)
		w.wantCalls(0)
		opts.MaxCalls, _ = strconv.Atoi(regexp.MustCompile(`\d+`).FindString(err.Hint))
		w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
			return txn.Reply{Text: prose(n, req.MaxOutputTokens*9/10), Finish: marker.FinishStop}, nil
		}
		w.commit(opts)
	})
}

func TestBudgetHasACeiling(t *testing.T) {
	for strategy, most := range map[txn.Strategy]int{txn.Tree: 1024, txn.Fold: 32} {
		w := newWorld(t, 8000, turns(0, 8, 500))
		w.fail(diag.InvalidOption, txn.Options{Strategy: strategy, MaxCalls: most + 1})
		w.commit(txn.Options{Strategy: strategy, MaxCalls: most})
	}
}

func TestSummaryThatIsNoSmallerIsNeitherCommittedNorKept(t *testing.T) {
	w := newWorld(t, 64_000, turns(0, 4, 500))
	opts := txn.Options{KeepTokens: txn.KeepNothing}
	w.model.script = on(txn.Reply{Text: prose(0, 3000), Finish: marker.FinishStop}, nil, 1)
	w.fail(diag.NotSmaller, opts)
	w.commit(opts)
}

func TestRepeatsAreSentOnce(t *testing.T) {
	file := prose(0, 1000)
	var messages []history.Message
	for range 6 {
		messages = slices.Concat(messages, call("read"), result("read", file))
	}
	var tokens [2]int
	for i, inFull := range []bool{false, true} {
		w := newWorld(t, 16_000, messages)
		w.commit(txn.Options{KeepTokens: txn.KeepNothing, SendRepeats: inFull})
		tokens[i] = mockprovider.O200k(w.model.read())
	}
	if tokens[0] > 1500 || tokens[1] < 6000 {
		t.Errorf("%d tokens with references, %d without", tokens[0], tokens[1])
	}
}
