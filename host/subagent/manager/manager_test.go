package manager_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/host/subagent/manager"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A process is a host as one program would run it.
type process struct {
	db        *sqlstore.DB
	manager   *manager.Manager
	compactor *subagent.Compactor
	root      *manager.Agent
}

type hooks struct {
	run       func(context.Context, *manager.Turn) error
	summarize func(context.Context, subagent.Route) error
}

// reply answers at such length that there is always something to compact.
func reply(ctx context.Context, turn *manager.Turn) error {
	return turn.Append(ctx, history.Say(history.Assistant, strings.Repeat("It is done. ", 300)))
}

type summarizer struct {
	extractive.Summarizer
	call func(context.Context) error
}

func (s summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	return txn.Reply{Text: "All was done. " + mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop}, s.call(ctx)
}

func start(t testing.TB, name string, h *hooks) *process {
	p := &process{db: testdb.Open(t, name)}
	p.manager = manager.New(p.db, manager.Options{Run: func(ctx context.Context, turn *manager.Turn) error { return h.run(ctx, turn) }})
	config := p.manager.Config()
	config.Engine = func(_ context.Context, route subagent.Route) (txn.Summarizer, txn.Options, error) {
		return summarizer{call: func(ctx context.Context) error { return h.summarize(ctx, route) }},
			txn.Options{TargetWindow: 8000, KeepTokens: txn.KeepNothing}, nil
	}
	p.compactor = testdb.Must(subagent.New(config))
	testdb.Must(p.db.Session(t.Context(), "root", sqlstore.SessionOptions{Route: sqlstore.Route{Model: "large"}}))
	p.root = testdb.Must(p.manager.Load(t.Context(), "root"))
	t.Cleanup(p.stop)
	return p
}

func (p *process) stop() { testdb.Check(errors.Join(p.compactor.Close(), p.manager.Close())) }

func input(text string) sqlstore.Input {
	return sqlstore.Input{Message: history.Say(history.User, text)}
}

// spawn starts a child, and waits for it to finish.
func (p *process) spawn(ctx context.Context, parent *manager.Agent, child manager.Child) {
	child.Prompt, child.Descriptor.Route.Model = input("task").Message, "small"
	p.settle(ctx, testdb.Must(parent.Spawn(ctx, child)))
}

func (p *process) settle(ctx context.Context, id string) {
	if a := p.manager.Config().Agents.Live(id); a != nil {
		testdb.Check(a.WaitIdle(ctx))
	}
}

// sent returns what was sent to a session and is in its history, compacted or
// not, and what is in its inbox.
func (p *process) sent(ctx context.Context, id string) (delivered, pending []string) {
	session := testdb.Must(p.db.OpenSession(ctx, id))
	visit := func(m history.Message) {
		if m.Role == history.User && m.Has(history.Text) {
			delivered = append(delivered, m.Parts[0].Text)
		}
	}
	testdb.Check(session.Replaced(ctx, visit))
	for _, m := range testdb.Must(session.History(ctx)).Messages {
		visit(m)
	}
	for _, in := range testdb.Must(session.Inbox(ctx)) {
		pending = append(pending, in.Message.Parts[0].Text)
	}
	return delivered, pending
}

func (p *process) wantSent(t *testing.T, want string) {
	t.Helper()
	p.settle(t.Context(), "child")
	if got := fmt.Sprint(p.sent(t.Context(), "child")); got != want {
		t.Fatalf("delivered and pending are %s, want %s", got, want)
	}
}

func (p *process) wantOutcome(t *testing.T, id string, want subagent.Outcome) subagent.Result {
	t.Helper()
	result, _ := p.compactor.Compact(t.Context(), p.root, id)
	if result.Outcome != want {
		t.Fatalf("%s Want %s.", result, want)
	}
	return result
}

// eachStore runs test with a finished child named "child".
func eachStore(t *testing.T, test func(t *testing.T, p *process, h *hooks, store string)) {
	testdb.Each(t, func(t *testing.T, name string) {
		h := &hooks{reply, func(context.Context, subagent.Route) error { return nil }}
		p := start(t, name, h)
		p.spawn(t.Context(), p.root, manager.Child{ID: "child", Descriptor: subagent.Descriptor{Label: "first", Persona: "terse"}})
		test(t, p, h, name)
	})
}

func TestFinishedChildIsCompactedAndCarriesOn(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		ctx := t.Context()
		if markers := testdb.Must(marker.Collect(ctx, p.db, marker.Query{})); len(markers) > 0 {
			t.Error("a child was compacted as it ended")
		}
		listed := func(state subagent.State) {
			want := []subagent.Child{{ID: "child", Mode: subagent.Continuable, Label: "first", State: state}}
			if got := testdb.Must(p.compactor.Children(ctx, p.root)); !slices.Equal(got, want) {
				t.Errorf("the children are %+v, want %+v", got, want)
			}
		}
		h.summarize = func(context.Context, subagent.Route) error { return errors.New("no") }
		p.wantOutcome(t, "child", "summary")
		listed(subagent.Persisted)

		h.summarize = func(ctx context.Context, route subagent.Route) error {
			if listed(subagent.Live); route.Model != "small" {
				t.Errorf("the summary ran on %+v", route)
			}
			return p.manager.Send(ctx, "child", input("meanwhile"))
		}
		h.run = func(ctx context.Context, turn *manager.Turn) error {
			descriptor, _ := turn.Agent().Descriptor()
			if _, compacted := testdb.Must(turn.History(ctx)).Checkpoint(); !compacted || descriptor.Persona != "terse" {
				t.Errorf("a turn ran as %+v, compacted: %t", descriptor, compacted)
			}
			return reply(ctx, turn)
		}
		// The log holds a preset, a descriptor, the task and the reply.
		if result := p.wantOutcome(t, "child", subagent.Compacted); result.SummarySeq != 5 || result.ReplacedItems != 2 {
			t.Error(result)
		}
		p.wantSent(t, "[task meanwhile] []")
		listed(subagent.Persisted)
	})
}

func TestOnlyAContinuableDirectChildIsCompacted(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, _ *hooks, _ string) {
		ctx := t.Context()
		p.spawn(ctx, p.root, manager.Child{ID: "once", Descriptor: subagent.Descriptor{Mode: subagent.OneShot}})
		child := testdb.Must(p.manager.Load(ctx, "child"))
		p.spawn(ctx, child, manager.Child{ID: "grandchild"})
		p.wantOutcome(t, "once", "unsupported-target")
		p.wantOutcome(t, "grandchild", "not-authorized")
		testdb.Must(p.manager.Load(ctx, "grandchild"))
		p.wantOutcome(t, "grandchild", "not-authorized")
		p.wantOutcome(t, "root", "not-authorized")
		p.wantOutcome(t, "nobody", "unknown-session")
		if err := p.manager.Send(ctx, "once", input("more")); !errors.Is(err, diag.UnsupportedTarget) {
			t.Errorf("a second message to a one-shot child: %v", err)
		}
	})
}

func TestForkInheritsHistoryButNotIdentity(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, _ *hooks, _ string) {
		ctx := t.Context()
		child := testdb.Must(p.manager.Load(ctx, "child"))
		testdb.Check(child.Session().Append(ctx, history.Message{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, CallID: "fork"}}}))
		p.spawn(ctx, child, manager.Child{ID: "fork", Fork: true, Descriptor: subagent.Descriptor{Mode: subagent.OneShot}})

		record := testdb.Must(p.manager.Config().Sessions.Observe(ctx, "fork"))
		if own, _ := record.Own(); len(record.Events) != 4 || own.Mode != subagent.OneShot {
			t.Errorf("its own descriptor is %+v, of %+v", own, record)
		}
		if messages := testdb.Must(testdb.Must(p.db.OpenSession(ctx, "fork")).History(ctx)).Messages; len(messages) != 4 {
			t.Errorf("it has %d messages, want two of its parent's and two of its own", len(messages))
		}
	})
}

func TestAbortedTurnKeepsItsInput(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, store string) {
		ctx, running := t.Context(), make(chan *manager.Agent)
		h.run = func(ctx context.Context, turn *manager.Turn) error {
			running <- turn.Agent()
			<-ctx.Done()
			return ctx.Err()
		}
		testdb.Check(p.manager.Send(ctx, "child", input("parked")))
		child := <-running
		child.Interrupt()
		p.wantSent(t, "[task] [parked]")
		if testdb.Must(p.compactor.Children(ctx, p.root))[0].State != subagent.Live {
			t.Error("a child with input was put away")
		}
		testdb.Check(child.Close(ctx))
		if err := child.Send(ctx, input("late")); !errors.Is(err, diag.InputClosed) {
			t.Errorf("after the cutoff: %v", err)
		}

		p.stop()
		h.run = reply
		p = start(t, store, h)
		p.wantOutcome(t, "child", "pending-input")
		p.wantSent(t, "[task] [parked]")
		testdb.Check(p.manager.Resume(ctx))
		p.wantSent(t, "[task parked] []")
		p.wantOutcome(t, "child", subagent.Compacted)
	})
}

func TestPanicInATurnFailsOnlyThatTurn(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		h.run = func(context.Context, *manager.Turn) error { panic("oops") }
		testdb.Check(p.manager.Send(t.Context(), "child", input("parked")))
		p.wantSent(t, "[task] [parked]")
	})
}

func TestTurnThatFailsAfterAnsweringHoldsNothingUp(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		ctx := t.Context()
		h.run = func(ctx context.Context, turn *manager.Turn) error {
			return errors.Join(reply(ctx, turn), errors.New("the next step failed"))
		}
		child := testdb.Must(p.db.OpenSession(ctx, "child"))
		testdb.Check(errors.Join(child.Enqueue(ctx, input("first")), child.Enqueue(ctx, input("second")), p.manager.Resume(ctx)))
		p.wantSent(t, "[task first second] []")
		if p.manager.Config().Agents.Live("child") != nil {
			t.Error("a child with nothing to do stays loaded")
		}
	})
}

func TestInterruptedTurnWithNoInputLeftIsPutAway(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		h.run = func(ctx context.Context, turn *manager.Turn) error {
			defer turn.Agent().Interrupt()
			return reply(ctx, turn)
		}
		testdb.Check(p.manager.Send(t.Context(), "child", input("first")))
		if p.wantSent(t, "[task first] []"); p.manager.Config().Agents.Live("child") != nil {
			t.Error("a child with nothing to do stays loaded")
		}
	})
}

// A foreign format is one that the store cannot open a session in by itself.
type foreign struct{ history.Format }

func (foreign) Name() string { return "foreign" }

func TestResumeGoesOnPastASessionThatItCannotLoad(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, _ *hooks, _ string) {
		ctx := t.Context()
		first := testdb.Must(p.db.Session(ctx, "a", sqlstore.SessionOptions{Format: foreign{openai.Format}}))
		testdb.Check(errors.Join(first.Enqueue(ctx, input("stuck")), testdb.Must(p.db.OpenSession(ctx, "child")).Enqueue(ctx, input("parked"))))
		testdb.WantCode(t, p.manager.Resume(ctx), diag.InvalidOption)
		p.wantSent(t, "[task parked] []")
	})
}

func TestRestoredAsItWasStartedAndNoOtherWay(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		ctx := t.Context()
		started := subagent.Descriptor{
			Version: subagent.DescriptorVersion, Mode: subagent.Continuable, Route: subagent.Route{Effort: "low"},
			Persona: "terse", Tools: subagent.ToolFilter{Allow: []string{}, Deny: []string{"shell"}}, // allowing none is not allowing all
		}
		p.settle(ctx, testdb.Must(p.root.Spawn(ctx, manager.Child{ID: "bare", Descriptor: started, Prompt: input("task").Message})))
		testdb.Check(testdb.Must(p.db.OpenSession(ctx, "bare")).SetRoute(ctx, sqlstore.Route{Model: "of its last stay"}))
		h.summarize = func(_ context.Context, route subagent.Route) error {
			restored, _ := p.manager.Config().Agents.Live("bare").(*manager.Agent).Descriptor()
			if route != started.Route || !reflect.DeepEqual(restored, started) {
				t.Errorf("it runs on %+v as %+v", route, restored)
			}
			return nil
		}
		p.wantOutcome(t, "bare", subagent.Compacted)
	})
}

func TestNextStepJoinsTheRunningTurn(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		h.run = func(ctx context.Context, turn *manager.Turn) error {
			h.run = reply
			steer := input("steer")
			steer.NextStep = true
			testdb.Check(errors.Join(turn.Agent().Send(ctx, input("queued")), turn.Agent().Send(ctx, steer)))
			testdb.Must(turn.History(ctx))
			return reply(ctx, turn)
		}
		testdb.Check(p.manager.Send(t.Context(), "child", input("first")))
		p.wantSent(t, "[task first steer queued] []")
	})
}

func TestChildAtWorkElsewhereIsBusy(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, store string) {
		other := start(t, store, h)
		h.summarize = func(ctx context.Context, _ subagent.Route) error {
			if result, _ := other.compactor.Compact(ctx, other.root, "child"); result.Outcome != "busy-target" {
				t.Error(result)
			}
			if state := testdb.Must(other.compactor.Children(ctx, other.root))[0].State; state != subagent.Live {
				t.Errorf("another process lists it as %s", state)
			}
			return other.manager.Send(ctx, "child", input("from afar"))
		}
		p.wantOutcome(t, "child", subagent.Compacted)
		p.settle(t.Context(), "child")
		other.wantSent(t, "[task from afar] []")
	})
}

func TestUnloadingTheCompactorKeepsParkedInput(t *testing.T) {
	eachStore(t, func(t *testing.T, p *process, h *hooks, _ string) {
		closed := make(chan error, 1)
		h.summarize = func(ctx context.Context, _ subagent.Route) error {
			testdb.Check(p.manager.Send(ctx, "child", input("parked")))
			go func() { closed <- p.compactor.Close() }()
			<-ctx.Done()
			return ctx.Err()
		}
		p.wantOutcome(t, "child", "cancelled")
		testdb.Check(<-closed)
		p.wantSent(t, "[task parked] []")
	})
}
