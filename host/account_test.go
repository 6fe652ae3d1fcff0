package host_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func (r *rig) wantNothingSpent(a host.Agent) {
	r.t.Helper()
	ctx := r.t.Context()
	wantCode(r.t, must(a.BeforeRequest(ctx)).Failure, diag.ProofRequired)
	wantCode(r.t, a.AfterError(ctx, diag.ContextOverflow), diag.ProofRequired)
	_, err := a.Compact(ctx, host.Demand{})
	wantCode(r.t, err, diag.ProofRequired)
	r.wantCalls(0)
}

func TestAHistoryThatHasHadAProofNeedsOne(t *testing.T) {
	run := func(t *testing.T, journal txn.Journal) {
		r := newRig(t, host.Config{Journal: journal}, 1000)
		r.Proof = proof.New(proof.Claim{Source: "chat"})
		r.before()
		r.Proof.Revoke()
		r.grow(8000)
		r.wantNothingSpent(r.host.Agent(r.source))
		if _, ledger := journal.(host.ProofLedger); ledger {
			r.wantNothingSpent(r.replica(host.Policy{}))
		}
		r.Proof = proof.New(proof.Claim{Source: "chat"})
		if request := r.before(); !request.Compaction.Committed() {
			t.Errorf("under a new proof: %v", request.Failure)
		}
	}
	run(t, host.ProofLedger(new(store.Memory)).(txn.Journal))
	run(t, struct{ txn.Journal }{new(store.Memory)})
	testdb.Each(t, func(t *testing.T, name string) { run(t, host.ProofLedger(testdb.Open(t, name)).(txn.Journal)) })
}

func TestAHostCanRequireProofsEverywhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{RequireProof: true, Policy: host.Policy{Prepare: true}}, 8000)
		r.before()
		synctest.Wait()
		r.grow(1000)
		r.wantNothingSpent(r.Agent)
	})
}

func TestATurnGoesOnUnderTheAccountThatIsSelectedNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var selection proof.Selection
		var selected atomic.Pointer[host.Account]
		choose := func(name string) *model {
			m := &model{delay: slow, account: name}
			selected.Store(&host.Account{Summarizer: m, Proof: selection.Select(proof.Claim{Source: "chat", Account: name})})
			return m
		}
		r := newRig(t, host.Config{Account: func(context.Context, txn.Source) (host.Account, error) { return *selected.Load(), nil }}, 9000)
		first := choose("first")
		next := make(chan *model, 1)
		time.AfterFunc(slow/2, func() { next <- choose("second") })
		request := r.before()
		if second := <-next; !request.Compaction.Committed() || len(first.calls()) == 0 || len(second.calls()) != request.Compaction.Calls {
			t.Errorf("%d calls on the first account and %d on the second: %v", len(first.calls()), len(second.calls()), request.Failure)
		}
		r.wantCalls(0)
	})
}

func TestPressureIsToldOnceAndTheFillCanBeAsked(t *testing.T) {
	var told []host.Fill
	r := newRig(t, host.Config{Policy: host.Policy{Manual: true}, OnPressure: func(_ context.Context, f host.Fill) { told = append(told, f) }}, 5000)
	if f := must(r.Fill(t.Context())); f.Ratio < 0.45 || f.Ratio > 0.55 || f.Pressed || f.Tokens != r.before().Tokens {
		t.Errorf("half full: %+v", f)
	}
	r.grow(4000)
	r.before()
	if r.before(); len(told) != 1 || told[0] != must(r.Fill(t.Context())) || !told[0].Pressed {
		t.Errorf("the host was told %+v", told)
	}
}
