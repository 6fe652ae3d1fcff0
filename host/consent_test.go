package host_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/txn"
)

// sealedChat is a chat in the Responses format whose first reply has encrypted reasoning.
func sealedChat(tokens int) history.History {
	h := history.History{Format: responses.Format, Messages: chat(tokens)}
	for i, m := range h.Messages {
		h.Messages[i].Raw = h.Format.EncodeText(m.Role, m.Parts[0].Text)
	}
	h.Messages = slices.Insert(h.Messages, 1, must(h.Format.Decode([]byte(
		`{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"a hidden note"}],"encrypted_content":"gAAAA"}`))))
	return h
}

func sendsSealed(req txn.Request) bool {
	return req.Replay != nil && slices.ContainsFunc(req.Replay.Messages, func(m history.Message) bool { return m.Has(history.SealedReasoning) })
}

// foreign makes the rig's reasoning that of another account.
func (r *rig) foreign(tokens int) {
	h := sealedChat(tokens)
	h.Window = window
	r.source.Set(h)
	r.model.format, r.model.window = "responses", 4*window
	r.model.script = func(req txn.Request, _ *txn.Reply) error {
		if sendsSealed(req) {
			return &txn.CallError{Err: diag.New(diag.ReplayScopeMismatch, ""), Permanent: true}
		}
		if strings.Contains(req.Prompt, "a hidden note") {
			r.t.Error("a note embedded in the reasoning was sent")
		}
		return nil
	}
}

func policy(on bool, err error) func(context.Context) (bool, error) {
	return func(context.Context) (bool, error) { return on, err }
}

func TestAScopeMismatchIsNotSentAgainUntilThePolicyIsOn(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, host.Config{Policy: host.Policy{Prepare: prepare}}, 0)
			r.foreign(7000)
			for _, r.VisibleHistory = range []func(context.Context) (bool, error){nil, policy(false, nil), policy(true, diag.JournalFailed)} {
				r.before()
				time.Sleep(time.Hour)
				r.source.Append(sealedChat(1000).Messages...)
			}
			err := r.AfterError(t.Context(), diag.ContextOverflow)
			wantCode(t, err, diag.ReplayScopeMismatch)
			if r.wantCalls(1); !strings.Contains(diag.Of(err).Hint, "policy on") {
				t.Errorf("the hint is %q", diag.Of(err).Hint)
			}
			r.wantNotice(new(host.Board), host.Blocked)

			r.VisibleHistory = policy(true, nil)
			if c := r.before().Compaction; !c.Committed() || c.Unread.SealedReasoning == 0 {
				t.Errorf("with the policy on: %+v", c)
			}
			r.wantCalls(2)
		})
	}
}

func TestThePolicyCoversEveryKindOfCompaction(t *testing.T) {
	for name, compact := range map[string]func(*rig){
		"demand":   func(r *rig) { must(r.Compact(r.t.Context(), host.Demand{})) },
		"job":      func(r *rig) { r.start(host.Demand{}) },
		"overflow": func(r *rig) { check(r.AfterError(r.t.Context(), diag.ContextOverflow)) },
		"prepared": func(r *rig) {
			r.before()
			synctest.Wait()
			r.source.Append(sealedChat(2000).Messages...)
			r.before()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, host.Config{Policy: host.Policy{Prepare: true}}, 0)
			r.foreign(7000)
			r.VisibleHistory = policy(true, nil)
			if compact(r); !r.compacted() || len(r.model.calls()) != 1 {
				t.Errorf("%s: compacted %t, in %d calls", name, r.compacted(), len(r.model.calls()))
			}
		})
	}
}

func TestWhatWasPreparedUnderThePolicyIsNotUsedWithoutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{Policy: host.Policy{Prepare: true}}, 0)
		r.foreign(7000)
		r.VisibleHistory = policy(true, nil)
		r.before()
		synctest.Wait()
		r.VisibleHistory = policy(false, nil)
		r.source.Append(sealedChat(2000).Messages...)
		wantCode(t, r.before().Failure, diag.ReplayScopeMismatch)
	})
}

func TestOneTimeConsentIsInheritedByNothing(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	r.foreign(9000)
	script := r.model.script
	r.model.failWith(diag.QuotaExceeded)
	_, err := r.Compact(t.Context(), host.Demand{VisibleHistory: true})
	wantCode(t, err, diag.QuotaExceeded)

	r.model.script = script
	wantCode(t, r.before().Failure, diag.ReplayScopeMismatch)
	_, err = r.Compact(t.Context(), host.Demand{})
	wantCode(t, err, diag.ReplayScopeMismatch)
	must(r.Compact(t.Context(), host.Demand{VisibleHistory: true}))
	r.source.Append(sealedChat(9000).Messages...)
	wantCode(t, r.before().Failure, diag.ReplayScopeMismatch)
}

func TestUnknownReasoningFailsClosed(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	r.foreign(9000)
	r.change(func(h *history.History) {
		h.Messages[1].Parts = []history.Part{{Kind: history.SealedReasoning, Unfinished: true}}
	})
	r.VisibleHistory = policy(true, nil)
	wantCode(t, r.before().Failure, diag.ReasoningUnknown)
	r.wantCalls(0)
}

func TestConsentLiftsNoLimitAndChangesNoEstimate(t *testing.T) {
	r := newRig(t, host.Config{Policy: host.Policy{Options: txn.Options{MaxCalls: 1}}}, 0)
	r.foreign(8 * window)
	_, err := r.Compact(t.Context(), host.Demand{VisibleHistory: true})
	wantCode(t, err, diag.CallLimit)
	r.wantCalls(0)

	r.foreign(9000)
	unfiltered := r.source.History().Tokens()
	if result := must(r.Compact(t.Context(), host.Demand{VisibleHistory: true})); result.TokensBefore != unfiltered {
		t.Errorf("it was measured at %d tokens, want %d", result.TokensBefore, unfiltered)
	}
}

func TestThePolicyCoversLaterTurns(t *testing.T) {
	r := newRig(t, host.Config{}, 0)
	h := history.History{Format: responses.Format}
	for _, raw := range []string{
		`{"role":"user","content":"List the files."}`,
		`{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"a hidden note"}],"encrypted_content":"gAAAA"}`,
		`{"type":"function_call","id":"fc_1","call_id":"c1","name":"ls","arguments":"{}"}`,
		`{"type":"function_call_output","call_id":"c1","output":"go.mod"}`,
		`{"type":"message","id":"msg_2","role":"assistant","content":"One file."}`,
	} {
		h.Messages = append(h.Messages, must(h.Format.Decode([]byte(raw))))
	}
	r.source.Set(h)
	sent := func() (raws string) {
		for _, m := range r.before().History.Messages {
			raws += string(m.Raw) + "\n"
		}
		return raws
	}
	whole := sent()
	if r.VisibleHistory = policy(true, diag.JournalFailed); sent() != whole || !strings.Contains(whole, "gAAAA") {
		t.Fatalf("with no consent, this was sent:\n%s", sent())
	}

	r.VisibleHistory = policy(true, nil)
	const want = `{"role":"user","content":"List the files."}
{"type":"function_call","call_id":"c1","name":"ls","arguments":"{}"}
{"type":"function_call_output","call_id":"c1","output":"go.mod"}
{"type":"message","id":"msg_2","role":"assistant","content":"One file."}
`
	if got := sent(); got != want || r.before().ReasoningOmitted != 1 {
		t.Errorf("under the policy, this was sent:\n%s", got)
	}
	if r.VisibleHistory = nil; sent() != whole {
		t.Error("the source lost its reasoning")
	}
}

func TestAPolicyThatCannotCoverATurnSaysSo(t *testing.T) {
	for code, h := range map[diag.Code]history.History{
		diag.ConsentUnsupported: {Format: anthropic.Format, Messages: []history.Message{
			must(anthropic.Format.Decode([]byte(`{"role":"assistant","content":[{"type":"redacted_thinking","data":"AAAA"}]}`))),
		}},
		diag.ReasoningUnknown: {Format: responses.Format, Messages: []history.Message{
			must(responses.Format.Decode([]byte(`{"type":"reasoning","status":"incomplete","summary":[],"encrypted_content":"gAAAA"}`))),
		}},
	} {
		r := newRig(t, host.Config{}, 0)
		r.source.Set(h)
		r.VisibleHistory = policy(true, nil)
		request := r.before()
		if wantCode(t, request.Failure, code); len(request.History.Messages) != 1 {
			t.Errorf("%s: the reasoning was left out", code)
		}
	}
}
