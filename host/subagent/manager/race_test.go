package manager_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/host/subagent/manager"
	"github.com/compactx/compactx/internal/testkit/seeded"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/postgres"
	"github.com/compactx/compactx/store/sqlstore"
)

// An action is one thing that happens to a child, in a race with others.
type action struct {
	Kind    string
	Process int           // which of the two does it
	Delay   time.Duration // before it starts
	Timeout time.Duration // before its context is cancelled, if ever
}

var actions = rapid.Custom(func(t *rapid.T) action {
	moment := rapid.SampledFrom([]time.Duration{0, 100 * time.Microsecond, time.Millisecond, 3 * time.Millisecond})
	return action{
		Kind: rapid.SampledFrom([]string{"send", "compact", "send to handle", "steer", "close", "fail a turn", "interrupt",
			"unload", "crash"}).Draw(t, "kind"),
		Process: rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "process"),
		Delay:   moment.Draw(t, "delay"),
		Timeout: 2 * moment.Draw(t, "timeout") * time.Duration(rapid.IntRange(0, 1).Draw(t, "cancelled")),
	}
})

// A race is two processes on one store, and what they told those who sent to one child.
type race struct {
	child     string
	processes [2]*process
	down      [2]atomic.Bool
	failures  atomic.Int32 // turns that are yet to fail

	mu       sync.Mutex
	accepted []string
	unclear  []sqlstore.Input
	seen     map[string]int // how often each kind of answer was given
}

func (r *race) do(a action) {
	ctx, p := context.Background(), r.processes[a.Process]
	handle, _ := p.manager.Config().Agents.Live(r.child).(*manager.Agent)
	time.Sleep(a.Delay)
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.Timeout)
		defer cancel()
	}
	id := uuid.New()
	in := input(id.String())
	in.ID, in.NextStep = id, a.Kind == "steer"

	switch {
	case a.Kind == "send" || a.Kind == "steer":
		r.answered(in, p.manager.Send(ctx, r.child, in))
	case a.Kind == "compact":
		result, _ := p.compactor.Compact(ctx, p.root, r.child)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen["compact: "+string(result.Outcome)]++
	case a.Kind == "fail a turn":
		r.failures.Add(1)
	case a.Kind == "unload":
		r.down[a.Process].Store(true)
		p.stop()
	case a.Kind == "crash": // it loses its claims and its store, and is told nothing
		r.down[a.Process].Store(true)
		_ = p.db.Close()
	case handle == nil:
	case a.Kind == "send to handle":
		r.answered(in, handle.Send(ctx, in))
	case a.Kind == "close":
		_ = handle.Close(ctx)
	case a.Kind == "interrupt":
		handle.Interrupt()
	}
}

func (r *race) answered(in sqlstore.Input, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen["send: "+string(diag.CodeOf(err))]++
	if err == nil {
		r.accepted = append(r.accepted, in.ID.String())
	} else if errors.Is(err, diag.JournalFailed) {
		r.unclear = append(r.unclear, in)
	}
}

func (r *race) run(ctx context.Context, turn *manager.Turn) error {
	if _, err := turn.History(ctx); err != nil {
		return err
	}
	if r.failures.Load() > 0 {
		r.failures.Add(-1)
		return errors.New("the model failed")
	}
	time.Sleep(time.Millisecond)
	return reply(ctx, turn)
}

func TestNoMessageIsLostOrRepeated(t *testing.T) {
	testdb.Each(t, func(t *testing.T, store string) {
		checks := 100
		if postgres.IsURL(store) { // each restart connects anew, which is slow
			store, checks = store+"&lease=1s", 50
		}
		seeded.Rapid(t, checks) // the actions, that is: how they interleave is up to the scheduler
		ctx, r := t.Context(), &race{seen: map[string]int{}}
		h := &hooks{r.run, func(ctx context.Context, _ subagent.Route) error { time.Sleep(time.Millisecond); return ctx.Err() }}
		restart := func(i int) {
			if p := r.processes[i]; p != nil {
				p.stop()
				_ = p.db.Close() // it may have crashed
			}
			r.processes[i] = start(t, store, h)
		}
		restart(0)
		restart(1)

		rapid.Check(t, func(t *rapid.T) {
			r.child, r.accepted = uuid.NewString(), []string{"task"}
			r.processes[0].spawn(ctx, r.processes[0].root, manager.Child{ID: r.child})
			for _, round := range rapid.SliceOfN(rapid.SliceOfN(actions, 2, 8), 1, 3).Draw(t, "rounds") {
				var racing sync.WaitGroup
				for _, a := range round {
					racing.Go(func() { r.do(a) })
				}
				racing.Wait()
				for i := range r.processes {
					if r.down[i].Swap(false) {
						restart(i)
					}
				}
			}
			p := r.processes[0]
			for _, in := range r.unclear {
				testdb.Check(p.manager.Send(ctx, r.child, in))
				r.accepted = append(r.accepted, in.ID.String())
			}
			r.unclear = nil
			slices.Sort(r.accepted)
			holds := func() (pending []string) {
				for _, p := range r.processes {
					p.settle(ctx, r.child)
				}
				delivered, pending := p.sent(ctx, r.child)
				if stored := slices.Sorted(slices.Values(append(delivered, pending...))); !slices.Equal(stored, r.accepted) {
					t.Fatalf("accepted  %s\ndelivered %s\npending   %s", r.accepted, delivered, pending)
				}
				return pending
			}
			holds()

			r.failures.Store(0)
			testdb.Check(p.manager.Resume(ctx))
			if pending := holds(); len(pending) > 0 {
				t.Fatalf("once faults stopped, %s stayed in the inbox", pending)
			}
		})

		if v := testdb.Must(marker.Verify(ctx, r.processes[0].db)); len(v.Findings) > 0 {
			t.Errorf("the journal is unsound: %+v", v.Findings)
		}
		for _, answer := range slices.Sorted(maps.Keys(r.seen)) {
			t.Log(r.seen[answer], answer)
		}
		if r.seen["compact: compacted"] == 0 || r.seen["send: "] == 0 {
			t.Error("the race never compacted, or never sent")
		}
	})
}
