// Package hosting puts a source and a journal under package host, on two
// replicas, and uses them at random: as turns, users, jobs and crashes do.
//
// Unlike package sim it does not control the order of events. Jobs and
// preparations run freely, so they race with the actions that follow, and a
// check that needs quiet is made only when no job runs.
package hosting

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/properties/internal/sim"
	"github.com/compactx/compactx/txn"
)

// A Stage is what the hosts run on.
type Stage struct {
	Journal txn.Journal
	Subject sim.Subject
	// Turns generates messages to append to the subject.
	Turns *rapid.Generator[[]history.Message]
	// Reached gains each outcome that is met.
	Reached map[string]bool
}

// Outcomes are those that enough runs reach, on a subject that can hold sealed reasoning.
var Outcomes = []string{"committed", "prepared", "filtered", "recovered", "replay-scope-mismatch", "cancelled", "quota-exceeded", "proof-required"}

// A world is one history under random use, beside what is expected of it. Its
// exported methods are the actions.
type world struct {
	Journal txn.Journal
	Subject sim.Subject
	Turns   *rapid.Generator[[]history.Message]

	ctx      context.Context
	config   host.Config
	replicas [2]*host.Host
	watch    *watch

	log    []history.Message // all that was ever appended
	policy bool              // the visible-history policy
	proof  *proof.Proof      // that agents are given
	job    *job              // one that has not been waited for
}

type job struct {
	id    uuid.UUID
	agent host.Agent
}

// Play draws a policy and actions, and fails t at the first broken promise.
func (s Stage) Play(ctx context.Context, t *rapid.T) {
	w := &world{Journal: s.Journal, Subject: s.Subject, Turns: s.Turns, ctx: ctx}
	w.log = slices.Clone(w.history(t).Messages)
	w.watch = &watch{window: rapid.SampledFrom([]int{32_000, 6000}).Draw(t, "summariser"), account: uuid.NewString(), reached: s.Reached}
	w.config = host.Config{Journal: s.Journal, Summarizer: w.watch, Middleware: w.watch.transactions, Policy: host.Policy{
		Summarizer: w.watch,
		Window:     rapid.SampledFrom([]int{3000, 6000}).Draw(t, "window"),
		Prepare:    rapid.Bool().Draw(t, "prepare"),
		Manual:     rapid.IntRange(0, 9).Draw(t, "manual") == 5,
		SingleCall: rapid.IntRange(0, 4).Draw(t, "single") == 2,
	}}
	w.start(t)
	defer func() {
		for _, h := range w.replicas {
			_ = h.Shutdown(ctx) // after a failure, which says more
		}
	}()
	actions := rapid.StateMachineActions(w)
	for _, again := range []string{"Append2", "Append3", "Append4", "Append5"} {
		actions[again] = w.Append
	}
	t.Repeat(actions)
	w.Restart(t)
}

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) start(t *rapid.T) {
	for i := range w.replicas {
		var err error
		w.replicas[i], err = host.New(w.config)
		must(t, err)
	}
	w.watch.restart(w.policy)
}

// agent returns the history's agent on one of the replicas.
func (w *world) agent(t *rapid.T) host.Agent {
	agent, on := w.replicas[rapid.IntRange(0, 1).Draw(t, "replica")].Agent(w.Subject.Source), w.policy
	agent.Proof, agent.VisibleHistory = w.proof, func(context.Context) (bool, error) { return on, nil }
	return agent
}

func (w *world) history(t *rapid.T) history.History {
	snapshot, err := w.Subject.Source.Snapshot(w.ctx)
	must(t, err)
	return snapshot.History
}

func (w *world) markers(t *rapid.T, q marker.Query) []marker.Marker {
	markers, err := marker.Collect(w.ctx, w.Journal, q)
	must(t, err)
	return markers
}

func (w *world) wantClosed(t *rapid.T, source, after string) {
	if open := w.markers(t, marker.Query{Source: source, Unclosed: true}); len(open) > 0 {
		t.Fatalf("%s left a transaction %s", after, open[0].State)
	}
}

// Restart shuts both replicas down, checks all that they left, and starts two more.
func (w *world) Restart(t *rapid.T) {
	w.shutDown(t)
	w.reopen(t)
	w.wantWhole(t)
	w.start(t)
}

func (w *world) shutDown(t *rapid.T) {
	for _, h := range w.replicas {
		must(t, h.Shutdown(w.ctx))
	}
	if w.job != nil {
		w.settle(t)
	}
	w.wantClosed(t, w.Subject.Source.ID(), "shutdown")
	w.wantClosed(t, txn.PreviewID(w.Subject.Source.ID()), "shutdown")
	w.Check(t)
}

func (w *world) reopen(t *rapid.T) {
	if w.Subject.Reopen != nil {
		var err error
		w.Subject, err = w.Subject.Reopen()
		must(t, err)
	}
}

// wantWhole checks that the history is the last checkpoint that the journal
// calls committed, followed by all that was appended and that no commit replaced.
func (w *world) wantWhole(t *rapid.T) {
	var decided, committed history.Replacement
	replaced := 0
	for _, m := range w.markers(t, marker.Query{Source: w.Subject.Source.ID()}) {
		if m.Decision != nil {
			decided = m.Decision.Replacement
		}
		if m.State == fsm.Committed {
			if replaced += decided.Count; committed.ID != uuid.Nil {
				replaced-- // the checkpoint before
			}
			committed = decided
		}
	}
	h := w.history(t)
	if committed.ID != uuid.Nil {
		if !h.Holds(committed) {
			t.Fatalf("the journal says that %s committed last, and the history does not start with its checkpoint", committed.ID)
		}
		h.Messages = h.Messages[1:]
	}
	// A message that is only signed thinking goes at the next commit, whether it is counted or not.
	visible, log := model.Unbound(h.Messages), model.Unbound(w.log)
	gone := min(max(len(log)-len(visible), replaced-(len(w.log)-len(log)), 0), replaced, len(log))
	if difference := model.Difference(visible, log[gone:]); difference != "" {
		t.Fatalf("the history is not what was appended, less what was replaced: %s", difference)
	}
}

// Check runs after every action.
func (w *world) Check(t *rapid.T) { must(t, w.watch.broken()) }
