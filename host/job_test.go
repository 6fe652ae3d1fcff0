package host_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/txn"
)

// slowly runs a test on the fake clock, with a history that takes one slow call.
func slowly(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, host.Config{}, 5000)
		r.model.delay = slow
		test(t, r)
	})
}

func (r *rig) start(demand host.Demand) host.Job {
	job := must(r.Start(r.t.Context(), demand))
	synctest.Wait()
	return job
}

func (r *rig) wantJob(status host.Status, code diag.Code) host.Job {
	r.t.Helper()
	job := must(r.Wait(r.t.Context()))
	if job.Status != status || job.Code != code || r.compacted() != (status == host.Completed) {
		r.t.Fatalf("the job is %+v, want %s %s", job, status, code)
	}
	return job
}

func TestAJobOutlivesItsCallerAndIsJoined(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		start, receipt := time.Now(), must(r.Start(ctx, host.Demand{}))
		cancel()
		synctest.Wait()
		joined := r.start(host.Demand{})
		if receipt.Status != host.Running || joined.ID != receipt.ID || joined.Result.State != fsm.Final || joined.Total != 1 || time.Since(start) > 0 {
			t.Fatalf("the receipt is %+v, and the second %+v", receipt, joined)
		}
		_, err := r.Start(t.Context(), host.Demand{VisibleHistory: true})
		wantCode(t, err, diag.Busy)
		_, err = r.Compact(t.Context(), host.Demand{})
		wantCode(t, err, diag.Busy)
		_, err = r.Wait(ctx)
		wantCode(t, err, diag.Cancelled)

		job := r.wantJob(host.Completed, "")
		if r.wantCalls(1); job.ID != receipt.ID || job.Done != 1 || job.Result.Checkpoint != "" || job.Result.Summary != "" {
			t.Errorf("the job is %+v", job)
		}
		if must(r.Cancel()).Status != host.Completed || r.start(host.Demand{}).ID == job.ID {
			t.Error("want a late cancel to change nothing, and a later start to be a new job")
		}
	})
}

// A billed summariser notes who each call's context says is paying.
type billed struct {
	model
	payers []string
}

type payerKey struct{}

func (b *billed) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	payer, _ := ctx.Value(payerKey{}).(string)
	b.mu.Lock()
	b.payers = append(b.payers, payer)
	b.mu.Unlock()
	return b.model.Summarize(ctx, req)
}

func TestEachCallBelongsToTheAgentThatAsked(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		accounts := map[string]*billed{"first": {model: model{delay: slow}}, "second": {model: model{delay: slow}}}
		var agents []host.Agent
		for name, account := range accounts {
			agent := r.host.Agent(txn.NewSlice(name, history.History{Messages: chat(3 * window)}))
			agent.Summarizer = account
			must(agent.Start(context.WithValue(t.Context(), payerKey{}, name), host.Demand{}))
			agents = append(agents, agent)
		}
		for _, agent := range agents {
			if job := must(agent.Wait(t.Context())); job.Status != host.Completed {
				t.Fatalf("the job is %+v", job)
			}
		}
		for name, account := range accounts {
			if len(account.payers) < 3 || slices.ContainsFunc(account.payers, func(payer string) bool { return payer != name }) {
				t.Errorf("the calls on the account of %s were for %q", name, account.payers)
			}
		}
		r.wantCalls(0)
	})
}

func TestCancelReachesOnlyTheAgentsOwnJob(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		other := r.host.Agent(txn.NewSlice("other", history.History{Messages: chat(4000)}))
		r.start(host.Demand{})
		for _, ask := range []func() (host.Job, error){other.Job, other.Cancel, func() (host.Job, error) { return other.Wait(t.Context()) }} {
			_, err := ask()
			wantCode(t, err, diag.NoJob)
		}
		must(other.Start(t.Context(), host.Demand{}))
		must(r.Cancel())
		r.wantJob(host.Cancelled, diag.Cancelled)
		if job := must(other.Wait(t.Context())); job.Status != host.Completed {
			t.Errorf("the other job is %+v", job)
		}
	})
}

func TestAJobHoldsOnlyCatalogueCodes(t *testing.T) {
	const secret = "hunter2"
	for want, fail := range map[diag.Code]func() error{
		diag.ReplayScopeMismatch: func() error { return fmt.Errorf("%s: %w", secret, diag.New(diag.ReplayScopeMismatch, secret)) },
		diag.SummarizerFailed:    func() error { return errors.Join(errors.New(secret), diag.Code(secret)) },
		diag.Internal:            func() error { panic(secret) },
	} {
		slowly(t, func(t *testing.T, r *rig) {
			r.model.script = func(txn.Request, *txn.Reply) error { return fail() }
			r.start(host.Demand{})
			job := r.wantJob(host.Failed, want)
			notice, _ := new(host.Board).Read(t.Context(), r.Agent)
			if text := string(must(json.Marshal([]any{job, notice, notice.String()}))); strings.Contains(text, secret) {
				t.Error(text)
			}
		})
	}
}

func TestAPanicInTheHostsCodeFailsOnlyTheJob(t *testing.T) {
	slowly(t, func(_ *testing.T, r *rig) {
		r.VisibleHistory = func(context.Context) (bool, error) { panic("oops") }
		r.start(host.Demand{})
		r.wantJob(host.Failed, diag.Internal)
		r.VisibleHistory = nil
		r.start(host.Demand{})
		r.wantJob(host.Completed, "")
	})
}

// A closing source refuses maintenance, and only then lets its caller go on.
type closing struct{ txn.Source }

func (closing) WhileIdle(ctx context.Context, _ func() error) error {
	<-ctx.Done()
	return diag.Busy
}

func TestAJobThatFailedBeforeItsCancelStaysFailed(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		r.Agent = r.host.Agent(closing{r.source})
		r.start(host.Demand{})
		check(r.Close(t.Context()))
		r.wantJob(host.Failed, diag.Busy)
	})
}

func TestOnlyTheJournalOutlivesAHost(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		r.start(host.Demand{})
		check(r.host.Shutdown(t.Context()))
		next := newRig(t, host.Config{Journal: r.journal}, 5000)
		next.before()
		time.Sleep(time.Hour)
		_, err := next.Job()
		wantCode(t, err, diag.NoJob)
		next.wantCalls(0)
		next.wantNotice(new(host.Board), host.Cancelled)
	})
}

func TestAJobsEndAddsNothingButItsCheckpoint(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		before := r.source.History().Messages
		r.start(host.Demand{})
		replaced := r.wantJob(host.Completed, "").Result.ReplacedMessages
		time.Sleep(time.Hour)
		if r.wantCalls(1); !slices.Equal(history.Digests(r.source.History().Messages[1:]), history.Digests(before[replaced:])) {
			t.Error("what follows the checkpoint is not what was there")
		}
	})
}

func TestShutdownDrainsAndAdmitsNoMore(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		r.start(host.Demand{})
		start := time.Now()
		if check(r.host.Shutdown(t.Context())); must(r.Job()).Status != host.Cancelled || time.Since(start) > 0 {
			t.Errorf("after %v the job is %+v", time.Since(start), must(r.Job()))
		}
		_, err := r.Start(t.Context(), host.Demand{})
		wantCode(t, err, diag.ShuttingDown)
		_, err = r.BeforeRequest(t.Context())
		wantCode(t, err, diag.ShuttingDown)
	})
}

func TestShutdownFencesWhatOutlivesIt(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		r.model.deaf = true
		r.start(host.Demand{})
		start := time.Now()
		err := r.host.Shutdown(t.Context())
		if wantCode(t, err, diag.ShutdownIncomplete); time.Since(start) != 10*time.Second || !strings.Contains(err.Error(), `"chat"`) {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		r.wantJob(host.Cancelled, diag.Cancelled)
	})
}

func TestOnlyIdleSessionsAreForgotten(t *testing.T) {
	slowly(t, func(t *testing.T, r *rig) {
		const remembered = 4096
		visit := func(from, count int) {
			for i := range count {
				must(r.host.Agent(txn.NewSlice(fmt.Sprint(from+i), history.History{})).BeforeRequest(t.Context()))
			}
		}
		r.start(host.Demand{})
		visit(0, remembered)
		r.wantJob(host.Completed, "")
		r.before()
		visit(remembered, remembered-1)
		must(r.Job())
		visit(2*remembered, 1)
		_, err := r.Job()
		wantCode(t, err, diag.NoJob)
	})
}
