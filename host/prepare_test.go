package host_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

// preparing returns a rig whose first request has started a summary.
func preparing(t *testing.T, change func(*rig)) *rig {
	r := newRig(t, host.Config{Policy: host.Policy{Prepare: true}}, 6600)
	r.model.delay, r.model.window = slow, 4*window
	r.change(func(h *history.History) { h.Window = window })
	if change != nil {
		change(r)
	}
	r.wantPause(0)
	synctest.Wait()
	r.wantCalls(1)
	return r
}

func (r *rig) wantPause(want time.Duration) host.Request {
	r.t.Helper()
	start := time.Now()
	request := r.before()
	if pause := time.Since(start); pause != want {
		r.t.Fatalf("a pause of %v, want %v", pause, want)
	}
	return request
}

func TestAPreparedSummaryCommitsWithNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, func(r *rig) { r.Proof = proof.New(proof.Claim{Source: "chat"}) })
		for range 4 {
			time.Sleep(slow / 3)
			if r.wantPause(0); r.compacted() {
				t.Fatal("preparing changed the history")
			}
			r.grow(600)
		}
		request := r.wantPause(0)
		if c := request.Compaction; !c.Committed() || c.Calls != 0 || c.Reused != 1 || len(request.History.Messages) != 1+48 {
			t.Errorf("%d messages after %+v", len(request.History.Messages), c)
		}
		r.wantCalls(1)
	})
}

func TestAnotherReplicaCommitsWhatWasPrepared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, nil)
		time.Sleep(2 * slow)
		r.Agent = must(host.New(host.Config{Journal: r.journal, Summarizer: r.model, Policy: host.Policy{Prepare: true}})).Agent(r.source)
		for !r.compacted() {
			r.grow(600)
			r.wantPause(0)
			synctest.Wait()
		}
		r.wantCalls(1)
	})
}

func TestTheThresholdJoinsASummaryUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, nil)
		time.Sleep(slow * 3 / 4)
		r.grow(2400)
		r.wantPause(slow / 4)
		r.wantCalls(1)
	})
}

func TestStalePreparationIsDroppedAndPaidForOnlyTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, nil)
		for i := range 6 {
			time.Sleep(2 * slow)
			r.change(func(h *history.History) { h.Messages[2] = history.Say(history.User, words(i+1)) })
			r.wantPause(0)
		}
		r.wantCalls(2)
		r.grow(2400)
		if c := r.wantPause(slow).Compaction; !c.Committed() || c.Reused != 0 {
			t.Errorf("the compaction was %+v", c)
		}
	})
}

func TestAChangingHeadOrLastMessageSpoilsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, func(r *rig) { r.source.Append(history.Say(history.User, "draft")) })
		for i := range 6 {
			time.Sleep(slow / 2)
			r.change(func(h *history.History) {
				h.Tools, h.Messages[len(h.Messages)-1] = []byte(words(i)), history.Say(history.User, words(i+1))
			})
			r.wantPause(0)
		}
		r.grow(2400)
		r.wantPause(0)
		r.wantCalls(1)
	})
}

func TestPreparationEndsWithItsProofOrItsAgent(t *testing.T) {
	for code, end := range map[diag.Code]func(*rig){
		diag.ProofRevoked: func(r *rig) { r.Proof.Revoke() },
		diag.Cancelled:    func(r *rig) { check(r.Close(r.t.Context())) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := preparing(t, func(r *rig) { r.Proof = proof.New(proof.Claim{Source: "chat"}) })
			end(r)
			synctest.Wait()
			markers := r.markers()
			if last := markers[len(markers)-1]; last.Source != txn.PreviewID("chat") || last.Outcome == nil || last.Outcome.Code != code {
				t.Errorf("the last marker is %+v, want %s", last, code)
			}
		})
	}
}

// A bill is what compaction cost an agent.
type bill struct {
	pause                      time.Duration
	read, written, compactions int
}

// work runs an agent whose turns take 5 s and add 1% to 4% of its window, on a
// summariser that takes 20 s and writes summaries as long as it is asked to.
func work(t *testing.T, window, head int, prepare bool) (b bill) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{Policy: host.Policy{Prepare: prepare}}, 0)
		r.change(func(h *history.History) { h.Tools = []byte(words(head)) })
		r.model.window, r.model.delay = window, slow
		r.model.script = func(req txn.Request, reply *txn.Reply) error {
			reply.Text += " " + excerpt.Start(req.Messages[0].Parts[0].Text, 1200) + words(req.AimTokens)
			return nil
		}
		sizes := rand.New(rand.NewPCG(1, 2))
		for range 300 {
			start := time.Now()
			request := r.before()
			if b.pause += time.Since(start); request.Compaction.Committed() {
				b.compactions++
			}
			wantCode(t, request.Failure, "")
			time.Sleep(5 * time.Second)
			r.source.Append(toolExchange(words(window/100 + sizes.IntN(3*window/100)))...)
		}
		for _, m := range r.markers() {
			if m.Event == fsm.Dispatch {
				b.read += m.Call.Input.Tokens
			}
		}
		for _, req := range r.model.calls() {
			b.written += req.AimTokens
		}
	})
	return b
}

func TestPreparationRemovesThePause(t *testing.T) {
	for _, c := range []struct{ window, head int }{{32_000, 1000}, {32_000, 8000}, {64_000, 10_000}} {
		without, with := work(t, c.window, c.head, false), work(t, c.window, c.head, true)
		read, written := float64(with.read)/float64(without.read), float64(with.written)/float64(without.written)
		t.Logf("window %d, head %d: paused %v in %d compactions; prepared, %v in %d, for %.2fx the tokens read and %.2fx those written",
			c.window, c.head, without.pause, without.compactions, with.pause, with.compactions, read, written)
		if without.compactions < 10 || with.pause*100 >= without.pause || max(read, written) > 1.25 {
			t.Error("want under 1% of the pause, for at most 1.25x the tokens")
		}
	}
}
