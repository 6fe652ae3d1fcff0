package host_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/txn"
)

// An sdkError keeps the provider's answer out of its text.
type sdkError string

func (sdkError) Error() string { return "API error: 400 Bad Request" }

func (e sdkError) RawJSON() string { return string(e) }

func TestOnlyAnOverflowIsRecoveredFrom(t *testing.T) {
	const post = `POST "http://127.0.0.1/v1/chat/completions": `
	for err, isOverflow := range map[error]bool{
		fmt.Errorf("turn: %w", diag.ContextOverflow):                                                              true,
		&txn.CallError{Err: diag.New(diag.ContextOverflow, "")}:                                                   true,
		errors.New(post + `400 Bad Request {"message":"No.","code":"context_length_exceeded"}`):                   true,
		errors.New(post + `400 Bad Request {"type":"error","error":{"message":"prompt is too long"}}`):            true,
		errors.New("status code: 400, message: This model's maximum context length is 9000 tokens\nnode: {a}"):    true,
		errors.New(post + `413 Request Entity Too Large {}`):                                                      true,
		errors.New(post + `400 Bad Request {"error":{"message":"bad role"},"input":"my prompt is too long"}`):     false,
		errors.New(post + `404 Not Found`):                                                                        false,
		errors.New(post + `429 Too Many Requests {"error":{"message":"slow down","code":"rate_limit_exceeded"}}`): false,
		fmt.Errorf("turn: %w", sdkError(`{"code":"context_length_exceeded"}`)):                                    true,
		sdkError(`{"code":"invalid_value"}`):                                                                      false,
		diag.ProviderTimeout:                                                                                      false,
		nil:                                                                                                       false,
	} {
		r := newRig(t, host.Config{}, 5000)
		want := err
		if isOverflow {
			want = nil
		}
		if got := r.AfterError(t.Context(), err); got != want || r.compacted() != isOverflow { //nolint:errorlint // it is returned as it is
			t.Errorf("after %v: %v, compacted %t", err, got, r.compacted())
		}
	}
}

func TestARefusalTeachesTheRealWindow(t *testing.T) {
	r := newRig(t, host.Config{Policy: host.Policy{Window: 100_000}}, 8000)
	sent := r.before().Tokens
	check(r.AfterError(t.Context(), fmt.Errorf("prompt is too long: %d tokens > 12000 maximum", 2*sent)))
	for range 30 {
		if request := r.before(); request.Window != 6000 || request.Tokens > 5100 {
			t.Fatalf("%d tokens, for a window of %d", request.Tokens, request.Window)
		}
		r.grow(500)
	}
	r.Summarizer = &model{name: "next"}
	if got := r.before().Window; got != 100_000 {
		t.Errorf("another model has a window of %d", got)
	}
}

func TestARefusalThatNamesNoLimitAtMostHalvesTheWindow(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	for _, refused := range []int{8000, 2000, 2000} {
		r.source.Set(history.History{Messages: chat(refused)})
		sent := r.before().Tokens
		check(r.AfterError(t.Context(), diag.ContextOverflow))
		if request := r.before(); request.Window != max(sent, window/2) || request.Tokens > refused*3/4 {
			t.Errorf("%d tokens in a window of %d, after %d were refused", request.Tokens, request.Window, sent)
		}
	}
}

func TestRetriesAreLimitedForEachRequest(t *testing.T) {
	for limit, want := range map[int]int{host.NoRetry: 0, 0: 2, 1: 1} {
		r := newRig(t, host.Config{Policy: host.Policy{Window: 100_000, OverflowRetries: limit}}, 0)
		for range 2 {
			r.source.Set(history.History{Messages: chat(50_000)})
			r.Summarizer = &model{name: fmt.Sprint(len(r.markers())), window: 100_000}
			var err error
			retries := -1
			for last := 100_000; err == nil; retries++ {
				tokens := r.before().Tokens
				if tokens >= last {
					t.Fatalf("a retry of %d tokens, after %d", tokens, last)
				}
				last, err = tokens, r.AfterError(t.Context(), diag.ContextOverflow)
			}
			if retries != want || !errors.Is(err, diag.ContextOverflow) || errors.Is(err, diag.RetryLimit) != (want > 0) {
				t.Errorf("with a limit of %d: %d retries, then %v", limit, retries, err)
			}
		}
	}
}

func TestNoRetryWithoutAReduction(t *testing.T) {
	journal := new(counted)
	r := newRig(t, host.Config{Journal: journal}, 300)
	for range 3 {
		r.before()
		wantCode(t, r.AfterError(t.Context(), diag.ContextOverflow), diag.NothingToCompact)
	}
	if got := r.before().Window; journal.tries != 2 || got != window { // one to compact, and one to journal the refusal
		t.Errorf("%d tries, and a window of %d", journal.tries, got)
	}

	r.grow(5000)
	r.model.failWith(diag.QuotaExceeded)
	wantCode(t, r.AfterError(t.Context(), diag.ContextOverflow), diag.QuotaExceeded)
	r.model.failWith("")
	wantCode(t, r.AfterError(t.Context(), diag.ContextOverflow), "")
}

func TestAReductionByAnotherAllowsTheRetry(t *testing.T) {
	r := newRig(t, host.Config{}, 5000)
	r.before()
	must(must(txn.New(r.journal, r.model)).Compact(t.Context(), r.source, txn.Options{}))
	check(r.AfterError(t.Context(), diag.ContextOverflow))
	r.wantCalls(1)
}

func TestRecoveryIsOneTransactionAndNoJob(t *testing.T) {
	r := newRig(t, host.Config{}, 3*window)
	check(r.AfterError(t.Context(), diag.ContextOverflow))
	if markers := r.markers(); len(r.model.calls()) < 3 || markers[0].Txn != markers[len(markers)-1].Txn {
		t.Errorf("%d calls, or more than one transaction", len(r.model.calls()))
	}
	_, err := r.Job()
	wantCode(t, err, diag.NoJob)
}
