package host_test

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func TestNewRefusesBadSettings(t *testing.T) {
	_, err := host.New(host.Config{})
	wantCode(t, err, diag.InvalidOption)
	for _, policy := range []host.Policy{
		{Threshold: 85}, {Threshold: math.NaN()}, {Retention: -0.1}, {Window: -1}, {OverflowRetries: -2}, {PruneBytes: 255},
		{Options: txn.Options{Consent: proof.Grant("chat", "own")}}, {Options: txn.Options{Strategy: "other"}},
	} {
		_, err := host.New(host.Config{Journal: new(store.Memory), Models: map[string]host.Policy{"m": policy}})
		wantCode(t, err, diag.InvalidOption)
	}
}

func TestPressureStartsStrictlyAboveTheThreshold(t *testing.T) {
	var log strings.Builder
	r := newRig(t, host.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, 8000)
	padding := words(trigger - r.before().Tokens - history.MessageTokens)
	r.source.Append(history.Say(history.User, padding))
	if at := r.before(); at.Tokens != trigger || at.Window != window || r.compacted() || log.Len() > 0 {
		t.Fatalf("at the threshold: %d of %d tokens, and the log %q", at.Tokens, at.Window, &log)
	}
	r.change(func(h *history.History) { h.Messages[len(h.Messages)-1] = history.Say(history.User, padding+words(1)) })
	above := r.before()
	if _, ok := above.History.Checkpoint(); !ok || !above.Compaction.Committed() || above.Tokens > trigger/2 {
		t.Fatalf("above it: %d tokens after %+v", above.Tokens, above.Compaction)
	}
	if got := log.String(); !strings.Contains(got, `"context under pressure" source=chat tokens=8501 window=10000`) || strings.Contains(got, "word") {
		t.Errorf("the log is %s", got)
	}
}

func TestAHistoryIsMeasuredAfreshAfterAnyChange(t *testing.T) {
	r := newRig(t, host.Config{}, 1000)
	for _, change := range []func(*history.History){
		func(h *history.History) { h.Messages = append(h.Messages, chat(300)...) },
		func(h *history.History) { h.Messages[0] = history.Say(history.User, words(500)) },
		func(h *history.History) { h.Tools = []byte(words(200)) },
		func(h *history.History) { h.Messages = h.Messages[:3] },
		func(h *history.History) { h.Messages = nil },
	} {
		r.before()
		r.change(change)
		if got, want := r.before().Tokens, r.source.History().Tokens(); got != want {
			t.Errorf("measured %d tokens, want %d", got, want)
		}
	}
}

func TestACheckpointOutlastsThePolicyThatMadeIt(t *testing.T) {
	r := newRig(t, host.Config{}, 9000)
	committed, markers := r.before().Compaction, len(r.markers())
	check(r.host.Shutdown(t.Context()))

	roomy := host.Policy{Manual: true, Window: 100 * window}
	r.Agent = newRig(t, host.Config{Journal: r.journal, Policy: roomy}, 0).host.Agent(r.source)
	if id, ok := r.before().History.Checkpoint(); !ok || id != committed.ID || len(r.markers()) != markers {
		t.Errorf("the history starts with checkpoint %v, want %v and no new marker", id, committed.ID)
	}
}

func TestEachModelHasItsPolicy(t *testing.T) {
	r := newRig(t, host.Config{Policy: host.Policy{Manual: true}, Models: map[string]host.Policy{"own": {Threshold: 0.3, Retention: 0.05}}}, 3200)
	request := r.before()
	if kept := (history.History{Messages: request.History.Messages[1:]}).Tokens(); !r.compacted() || kept > 500 || kept < 400 {
		t.Errorf("%d tokens were kept after %+v", kept, request.Compaction)
	}
}

func TestManualCompactsOnlyOnDemand(t *testing.T) {
	var log strings.Builder
	r := newRig(t, host.Config{Policy: host.Policy{Manual: true}, Logger: slog.New(slog.NewTextHandler(&log, nil))}, 9000)
	r.before()
	r.before()
	wantCode(t, r.AfterError(t.Context(), diag.ContextOverflow), diag.ContextOverflow)
	r.wantCalls(0)
	if warnings := strings.Count(log.String(), "under pressure"); warnings != 1 {
		t.Errorf("%d warnings", warnings)
	}
	if !must(r.Compact(t.Context(), host.Demand{Focus: "the tests"})).Committed() || r.model.calls()[0].Focus != "the tests" {
		t.Error("the demand was not met")
	}
}

func TestSingleCallBindsOnlyAutomaticCompactions(t *testing.T) {
	r := newRig(t, host.Config{Policy: host.Policy{SingleCall: true}}, 20_000)
	wantCode(t, r.before().Failure, diag.InputTooLarge)
	r.wantCalls(0)
	if result := must(r.Compact(t.Context(), host.Demand{})); result.Calls < 3 {
		t.Errorf("on demand it made %d calls", result.Calls)
	}
}

func TestRouteAndWindowPrecedence(t *testing.T) {
	target, committed := &model{name: "target", window: 50_000}, &model{name: "committed", window: 6000}
	resolve := func(_ context.Context, src txn.Source, name string) (txn.Summarizer, error) {
		if src.ID() != "chat" || name != "committed" {
			return nil, diag.ModelNotFound
		}
		return committed, nil
	}
	for name, c := range map[string]struct {
		config      host.Config
		model       string // as the history says
		window      int
		summarizer  string
		wantWindow  int
		wantFailure diag.Code
	}{
		"agent":            {summarizer: "own", wantWindow: window},
		"committed":        {config: host.Config{Resolve: resolve}, model: "committed", summarizer: "committed", wantWindow: 6000},
		"target":           {config: host.Config{Resolve: resolve, Policy: host.Policy{Summarizer: target}}, model: "committed", summarizer: "target", wantWindow: 6000},
		"history's window": {window: 7000, summarizer: "own", wantWindow: 7000},
		"forced window":    {config: host.Config{Policy: host.Policy{Window: 8000}}, window: 7000, summarizer: "own", wantWindow: 8000},
		"picked model":     {model: "committed", wantFailure: diag.RouteUnavailable},
		"unresolved":       {config: host.Config{Resolve: resolve}, model: "gone", wantFailure: diag.ModelNotFound},
		"no window":        {config: host.Config{Policy: host.Policy{Summarizer: extractive.Summarizer{}}}, model: "other", wantFailure: diag.WindowUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.config, 9000)
			r.change(func(h *history.History) { h.Model, h.Window = c.model, c.window })
			request, err := r.BeforeRequest(t.Context())
			if wantCode(t, err, c.wantFailure); err != nil {
				return
			}
			if plan := r.markers()[0].Plan; plan.Model != c.summarizer || request.Window != c.wantWindow || !r.compacted() {
				t.Errorf("summarised on %q for a window of %d", plan.Model, request.Window)
			}
		})
	}
}

func TestWhatTheModelHasYetToReadIsKept(t *testing.T) {
	r := newRig(t, host.Config{}, 6000)
	exchange := toolExchange(words(3000))
	r.source.Append(exchange...)
	if got := r.before().History.Messages; !r.compacted() || got[len(got)-1].Parts[0] != exchange[1].Parts[0] {
		t.Error("a result of twice the retention was summarised before the model saw it")
	}
	r.source.Append(toolExchange(words(2 * window))...)
	if request := r.before(); request.Tokens > trigger {
		t.Errorf("a result larger than the window left %d tokens: %v", request.Tokens, request.Failure)
	}
}

func image(bytes int) []history.Message {
	return []history.Message{
		{Role: history.User, Parts: []history.Part{{Kind: history.Image, URL: strings.Repeat("A", bytes)}}},
		history.Say(history.Assistant, "Seen."),
	}
}

func images(h history.History) int {
	return len(slices.DeleteFunc(slices.Clone(h.Messages), func(m history.Message) bool { return !m.Has(history.Image) }))
}

func TestBytesAreATriggerOfTheirOwn(t *testing.T) {
	r := newRig(t, host.Config{Policy: host.Policy{Window: 200_000}}, 1000)
	for _, want := range []int{1, 2, 1} {
		r.source.Append(image(1_600_000)...)
		if got := images(r.before().History); got != want {
			t.Fatalf("%d images, want %d", got, want)
		}
	}
	r.source.Append(image(5_000_000)[0])
	if got := images(r.before().History); got != 1 {
		t.Fatalf("%d images, want only the one that the model has yet to see", got)
	}
	check(r.AfterError(t.Context(), diag.BodyTooLarge))
	if got := images(r.before().History); got != 0 {
		t.Errorf("%d images after the provider refused the last", got)
	}
}

func TestAHeadAboveTheTriggerIsReportedOnce(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	r.change(func(h *history.History) { h.Tools = []byte(words(trigger + 1)) })
	wantCode(t, r.before().Failure, diag.HeadTooLarge)
	for range 5 {
		r.grow(1000)
		wantCode(t, r.before().Failure, "")
	}
	r.wantCalls(0)
	r.change(func(h *history.History) { h.Tools = []byte(words(4000)) })
	if !r.before().Compaction.Committed() {
		t.Error("a shorter head changed nothing")
	}
}

// A counted journal counts how often a compaction is tried.
type counted struct {
	store.Memory
	tries int
}

func (j *counted) Acquire(ctx context.Context, source string) (txn.Lease, error) {
	j.tries++
	return j.Memory.Acquire(ctx, source)
}

func TestAHistoryThatCannotShrinkWaitsForAChangeThatMatters(t *testing.T) {
	journal := new(counted)
	r := newRig(t, host.Config{Journal: journal}, 5000)
	must(r.Compact(t.Context(), host.Demand{}))
	r.change(func(h *history.History) { h.Tools, h.Messages = []byte(words(trigger-50)), h.Messages[:1] })
	calls := len(r.model.calls())
	for _, step := range []struct{ growth, tries int }{{0, 2}, {0, 2}, {200, 2}, {200, 2}} {
		r.grow(step.growth)
		if request := r.before(); journal.tries != step.tries || request.Failure != nil || request.Tokens <= trigger {
			t.Fatalf("%d tries, want %d; %d tokens; %v", journal.tries, step.tries, request.Tokens, request.Failure)
		}
	}
	r.wantCalls(calls)
	if r.grow(600); !r.before().Compaction.Committed() {
		t.Error("it was not tried again")
	}
}

func TestAFailureThatMayPassIsTriedAgainAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{}, 9000)
		r.model.failWith(diag.ProviderUnavailable)
		if request := r.before(); diag.CodeOf(request.Failure) != diag.ProviderUnavailable || len(request.History.Messages) != 180 {
			t.Fatalf("%d messages to send after %v", len(request.History.Messages), request.Failure)
		}
		r.model.failWith("")
		time.Sleep(time.Minute - 1)
		if r.before(); r.compacted() {
			t.Fatal("it was tried again at once")
		}
		time.Sleep(time.Nanosecond)
		if r.before(); !r.compacted() {
			t.Error("it was not tried again")
		}
	})
}

func TestRequestsAtOnceShareOneCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{Policy: host.Policy{Window: 5000}}, 4500)
		r.model.delay = slow
		var requests sync.WaitGroup
		for range 4 {
			requests.Go(func() {
				if request := must(r.BeforeRequest(t.Context())); request.Tokens > 2500 {
					t.Errorf("%d tokens to send: %v", request.Tokens, request.Failure)
				}
			})
		}
		requests.Wait()
		r.wantCalls(1)
	})
}

func TestACancelledRequestHasNothingToSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{}, 9000)
		r.model.delay = slow
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.BeforeRequest(ctx)
		if wantCode(t, err, diag.Cancelled); r.compacted() || !r.before().Compaction.Committed() {
			t.Error("want no commit then, and one at the next request")
		}
	})
}

func TestTheProvidersCountMovesTheTrigger(t *testing.T) {
	r := newRig(t, host.Config{}, 6000)
	r.Counted(r.before().Tokens * 2)
	if request := r.before(); request.Window != window/2 || !r.compacted() {
		t.Errorf("a window of %d for a model that counts double", request.Window)
	}
}

func BenchmarkBeforeRequest(b *testing.B) {
	h := must(host.New(host.Config{Journal: new(store.Memory), Summarizer: &model{window: 200_000}}))
	agent := h.Agent(txn.NewSlice("chat", history.History{Messages: chat(100_000)}))
	must(agent.BeforeRequest(b.Context()))
	for b.Loop() {
		must(agent.BeforeRequest(b.Context()))
	}
}

func TestTheLogSaysWhyAndHowLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		r := newRig(t, host.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}, 9000)
		r.model.delay = slow
		r.before()
		r.grow(5000)
		check(r.AfterError(t.Context(), diag.ContextOverflow))
		for _, want := range []string{"ratio=0.9", "trigger=tokens", "trigger=overflow", "window=10000", "planned_calls=", "summary_bytes=", "total_millis=2"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("no %s in:\n%s", want, &log)
			}
		}
	})
}

func TestRetriesAndHalvingsCanBeSet(t *testing.T) {
	for retries, calls := range map[int]int{txn.Never: 1, 0: 3, 4: 5} {
		r := newRig(t, host.Config{Policy: host.Policy{Options: txn.Options{Retries: retries, Halvings: txn.Never}}}, 3000)
		r.model.script = func(_ txn.Request, reply *txn.Reply) error { reply.Text = ""; return nil }
		_, err := r.Compact(t.Context(), host.Demand{})
		wantCode(t, err, diag.SummaryEmpty)
		r.wantCalls(calls)
	}
}
