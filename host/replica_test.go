package host_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// replica returns the rig's agent on another host, which shares only the journal and the source.
func (r *rig) replica(policy host.Policy) host.Agent {
	return must(host.New(host.Config{Journal: r.journal, Summarizer: r.model, Policy: policy})).Agent(r.source)
}

func TestATurnWaitsForAnotherReplica(t *testing.T) {
	for name, turn := range map[string]func(context.Context, host.Agent) (host.Request, error){
		"pressure": func(ctx context.Context, a host.Agent) (host.Request, error) { return a.BeforeRequest(ctx) },
		"overflow": func(ctx context.Context, a host.Agent) (host.Request, error) {
			check(a.AfterError(ctx, diag.ContextOverflow))
			return a.BeforeRequest(ctx)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, host.Config{}, 9000)
			r.model.delay = slow
			r.start(host.Demand{})
			request := must(turn(t.Context(), r.replica(host.Policy{})))
			if job := must(r.Job()); request.Failure != nil || request.Tokens > trigger || len(r.model.calls()) != job.Result.Calls {
				t.Errorf("%s: %d tokens after %d calls: %v", name, request.Tokens, len(r.model.calls()), request.Failure)
			}
		})
	}
}

func TestAWaitForAnotherReplicaEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{}, 9000)
		must(r.journal.Acquire(t.Context(), "chat"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		wantCode(t, r.AfterError(ctx, diag.ContextOverflow), diag.Cancelled)
	})
}

func TestATurnWaitsForAnotherReplicasPreparation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := preparing(t, nil)
		r.grow(2400)
		must(r.replica(host.Policy{Prepare: true}).BeforeRequest(t.Context()))
		if r.wantCalls(1); !r.compacted() {
			t.Error("it was not compacted")
		}
	})
}

// lost is a source whose process dies just after it takes a checkpoint.
type lost struct{ txn.Source }

func (l lost) Apply(ctx context.Context, r history.Replacement) error {
	return errors.Join(l.Source.Apply(ctx, r), errors.New("killed"))
}

func diedAfterApply(t *testing.T) *rig {
	r := newRig(t, host.Config{}, 9000)
	_, err := must(txn.New(r.journal, r.model)).Compact(t.Context(), lost{r.source}, txn.Options{})
	wantCode(t, err, diag.CommitUnknown)
	return r
}

func (r *rig) latest() marker.Transaction {
	all := must(marker.List(r.t.Context(), r.journal, marker.Filter{})).Transactions
	return all[len(all)-1]
}

func TestTheNextRequestRecoversACommit(t *testing.T) {
	r := diedAfterApply(t)
	r.wantNotice(new(host.Board), host.Completed)
	if c := r.before().Compaction; !c.Recovered || r.latest().State != fsm.Committed {
		t.Errorf("the compaction is %+v, and the journal has %+v", c, r.latest())
	}
}

func TestACommitThatTheHistoryNoLongerShowsIsNotCalledFailed(t *testing.T) {
	r := diedAfterApply(t)
	r.source = txn.NewSlice("chat", history.History{Messages: chat(100)})
	r.Agent = r.host.Agent(r.source)
	r.wantNotice(new(host.Board), host.Unavailable)
	r.before()
	if r.wantNotice(new(host.Board), host.Unavailable); !r.latest().MayHaveApplied {
		t.Errorf("the journal has %+v", r.latest())
	}
}

func TestADeadOwnersTransactionIsNotRunning(t *testing.T) {
	r := newRig(t, host.Config{}, 100)
	lease := must(r.journal.Acquire(t.Context(), "chat"))
	opened := marker.Marker{Source: "chat", Epoch: lease.Epoch(), Txn: [16]byte{1}, Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{Budget: 1}}
	check(lease.Append(t.Context(), must(marker.Seal(opened, marker.Marker{}))))
	r.before()
	r.wantNotice(new(host.Board), host.Running)
	check(lease.Release(t.Context()))
	if n := r.wantNotice(new(host.Board), host.Failed); n.Code != diag.Interrupted {
		t.Errorf("the notice is %#v", n)
	}
	if r.before(); r.latest().Code != diag.Interrupted {
		t.Errorf("the journal has %+v", r.latest())
	}
}

// clocked is a source whose system prompt tells the time, in steps of tick.
type clocked struct {
	*txn.Slice
	tick func() int64
}

func (c clocked) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	h := c.History()
	h.Head = []history.Message{history.Say(history.System, fmt.Sprint("The time is ", c.tick()))}
	c.Set(h)
	return c.Slice.Snapshot(ctx)
}

func TestAClockInTheHeadIsNamedAndPaidForOnce(t *testing.T) {
	r := newRig(t, host.Config{}, 3*window)
	var ticks atomic.Int64
	r.Agent = r.host.Agent(clocked{r.source, func() int64 { return ticks.Add(1) }})
	first, err := r.Compact(t.Context(), host.Demand{})
	if wantCode(t, err, diag.SourceChanged); !strings.Contains(err.Error(), "system prompt") || !strings.Contains(r.latest().Detail, "head") {
		t.Errorf("the error is %v", err)
	}
	wantCode(t, r.before().Failure, diag.SourceChanged)
	r.wantCalls(first.Calls)
}

func TestAHeadThatChangesOnceDoesNotFailTheTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{}, 9000)
		r.model.delay = slow
		r.Agent = r.host.Agent(clocked{r.source, func() int64 { return time.Now().Unix() }})
		if request := r.before(); !request.Compaction.Committed() || request.Compaction.Calls != 0 {
			t.Errorf("the compaction is %+v: %v", request.Compaction, request.Failure)
		}
	})
}
