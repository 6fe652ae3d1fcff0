package subagent_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

var childRoute = subagent.Route{Provider: "p", Model: "the-child's", Effort: "low"}

// A world is a host with one parent, and one finished child that can be
// compacted. Each test changes one thing about it.
type world struct {
	config subagent.Config
	caller subagent.Caller
	live   map[string]*agent
	record subagent.Record
	source *txn.Slice

	visibleHistory         bool
	restoreErr, releaseErr error
	summarize              func(context.Context) error

	mu       sync.Mutex
	restored []subagent.Restoration
	routes   []subagent.Route // one for each summary call
}

func newWorld() *world {
	var h history.History
	for i := range 20 {
		h.Messages = append(h.Messages, history.Say(history.Assistant, strings.Repeat(fmt.Sprint("step ", i, " went well. "), 40)))
	}
	w := &world{source: txn.NewSlice("child", h), summarize: func(context.Context) error { return nil }}
	w.live = map[string]*agent{"parent": {world: w, id: "parent"}}
	w.caller = w.live["parent"]
	w.record = subagent.Record{Parent: "parent", Inbox: &subagent.Inbox{}, Events: []subagent.Event{
		{Seq: 5, Descriptor: &subagent.Descriptor{Version: 3, Mode: subagent.Continuable, Route: childRoute, Persona: "terse"}}}}
	w.config = subagent.Config{Agents: w, Catalog: w, Sessions: w, Maintainer: w, Journal: &store.Memory{}, Engine: w.engine}
	return w
}

func (w *world) Live(id string) subagent.Agent {
	if a := w.live[id]; a != nil {
		return a
	}
	return nil
}

func (w *world) Children(context.Context, string) ([]subagent.Child, error) {
	return []subagent.Child{{ID: "child", Mode: subagent.Continuable, Label: "a"}, {ID: "other", Mode: subagent.OneShot}}, nil
}

func (w *world) Observe(_ context.Context, id string) (subagent.Record, error) {
	if id != "child" {
		return subagent.Record{}, diag.UnknownSession
	}
	return w.record, nil
}

func (w *world) Maintain(ctx context.Context, child subagent.Restoration, job subagent.Job) error {
	if w.restoreErr != nil {
		return w.restoreErr
	}
	w.mu.Lock()
	w.restored = append(w.restored, child)
	w.mu.Unlock()
	job(ctx, subagent.Target{Source: w.source, Route: child.Descriptor.Route, Preset: child.Preset, VisibleHistory: w.visibleHistory,
		SummarySeq: func(context.Context, uuid.UUID) (int64, error) { return 77, nil }})
	return w.releaseErr
}

func (w *world) engine(_ context.Context, route subagent.Route) (txn.Summarizer, txn.Options, error) {
	return summarizer{world: w, route: route}, txn.Options{TargetWindow: 8000}, nil
}

type summarizer struct {
	extractive.Summarizer
	world *world
	route subagent.Route
}

func (s summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	s.world.mu.Lock()
	s.world.routes = append(s.world.routes, s.route)
	s.world.mu.Unlock()
	return txn.Reply{Text: "All steps went well. " + mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop}, s.world.summarize(ctx)
}

type agent struct {
	world  *world
	id     string
	parent subagent.Caller
	turn   func() // what happens before its running turn ends
}

func (a *agent) ID() string                          { return a.id }
func (a *agent) OwnedBy(parent subagent.Caller) bool { return a.parent == parent }

func (a *agent) WaitIdle(ctx context.Context) error {
	if a.turn != nil {
		a.turn()
		a.turn = nil
	}
	return ctx.Err()
}

func (a *agent) Maintain(ctx context.Context, job subagent.Job) error {
	if a.turn != nil {
		return diag.Busy
	}
	job(ctx, subagent.Target{Source: a.world.source, Route: childRoute})
	return nil
}

func (w *world) load() *agent {
	w.live["child"] = &agent{world: w, id: "child", parent: w.caller}
	return w.live["child"]
}

func (w *world) descriptor() *subagent.Descriptor { return w.record.Events[0].Descriptor }

// choose has the child choose a preset, in a host whose one preset was renamed from "old" to "new".
func (w *world) choose(preset string, engine subagent.Resolver) {
	w.record.Events = append([]subagent.Event{{Seq: 4, Preset: preset}}, w.record.Events...)
	w.config.Presets = func(id string) (subagent.Preset, bool) {
		return subagent.Preset{ID: "new", Engine: engine}, id == "old" || id == "new"
	}
}

func (w *world) compactor(t *testing.T) *subagent.Compactor {
	t.Helper()
	c, err := subagent.New(w.config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (w *world) compacted() bool {
	_, ok := w.source.History().Checkpoint()
	return ok
}

func (w *world) want(t *testing.T, want subagent.Outcome) subagent.Result {
	t.Helper()
	result, err := w.compactor(t).Compact(t.Context(), w.caller, "child")
	if failed := want != subagent.Compacted && want != subagent.NothingToCompact; result.Outcome != want || (err != nil) != failed {
		t.Fatalf("got %s, %v; want %s", result.Outcome, err, want)
	}
	if committed := want == subagent.Compacted || want == "release-failed"; w.compacted() != committed {
		t.Fatalf("the child is compacted: %t", !committed)
	}
	return result
}

type row struct {
	name string
	want subagent.Outcome
	set  func(*world)
}

func TestRefusedBeforeAnythingIsRestored(t *testing.T) {
	for _, row := range []row{
		{"no query service", "query-unavailable", func(w *world) { w.config.Sessions = nil }},
		{"no maintenance", "host-capability-missing", func(w *world) { w.config.Maintainer = nil }},
		{"caller unloaded", "not-authorized", func(w *world) { delete(w.live, "parent") }},
		{"caller replaced", "not-authorized", func(w *world) { w.live["parent"] = &agent{id: "parent"} }},
		{"caller only named", "not-authorized", func(w *world) { w.caller = subagent.Named("parent") }},
		{"foreign parent, though in the catalogue", "not-authorized", func(w *world) { w.record.Parent = "stranger" }},
		{"grandchild", "not-authorized", func(w *world) { w.record.Parent = "other" }},
		{"no one's child", "not-authorized", func(w *world) { w.record.Parent = "" }},
		{"authority before all else", "not-authorized", func(w *world) { w.record = subagent.Record{Parent: "stranger"} }},
		{"no descriptor", "unsupported-target", func(w *world) { w.record.Events = nil }},
		{"only an inherited descriptor", "unsupported-target", func(w *world) { w.record.Inherited = 6 }},
		{"malformed descriptor", "unsupported-target", func(w *world) { *w.descriptor() = subagent.Descriptor{} }},
		{"earlier version", "unsupported-target", func(w *world) { w.descriptor().Version = 2 }},
		{"later version", "unsupported-target", func(w *world) { w.descriptor().Version = 4 }},
		{"one-shot", "unsupported-target", func(w *world) { w.descriptor().Mode = subagent.OneShot }},
		{"external", "unsupported-target", func(w *world) { w.descriptor().Mode = "external" }},
		{"a later descriptor changes nothing", "unsupported-target", func(w *world) {
			w.record.Events = append([]subagent.Event{{Seq: 1, Descriptor: &subagent.Descriptor{Version: 3, Mode: subagent.OneShot}}}, w.record.Events...)
		}},
		{"preset gone", "restore-failed", func(w *world) { w.choose("gone", w.engine) }},
		{"preset in a host with none", "restore-failed", func(w *world) { w.choose("old", w.engine); w.config.Presets = nil }},
		{"input for the next turn", "pending-input", func(w *world) { w.record.Inbox.NextTurn = 1 }},
		{"input for the next step", "pending-input", func(w *world) { w.record.Inbox.NextStep = 1 }},
		{"unverifiable inbox", "pending-input", func(w *world) { w.record.Inbox = nil }},
		{"owned elsewhere", "busy-target", func(w *world) { w.restoreErr = fmt.Errorf("resume: %w", diag.Busy) }},
		{"restoring fails", "restore-failed", func(w *world) { w.restoreErr = errors.New("secret") }},

		{"live, foreign parent", "not-authorized", func(w *world) { w.load().parent = subagent.Named("stranger") }},
		{"live, running, no waiting", "busy", func(w *world) { w.load().turn, w.config.NoWait = func() {}, true }},
		{"live, replaced during the wait", "target-replaced", func(w *world) { w.load().turn = func() { w.load() } }},
		{"live, caller gone during the wait", "not-authorized", func(w *world) { w.load().turn = func() { delete(w.live, "parent") } }},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld()
			row.set(w)
			if text := w.want(t, row.want).String(); len(w.restored)+len(w.routes) > 0 || strings.Contains(text, "secret") {
				t.Errorf("%d restorations and %d calls: %s", len(w.restored), len(w.routes), text)
			}
		})
	}
}

func TestTargetThatIsNotStored(t *testing.T) {
	for id, want := range map[string]subagent.Outcome{"other": "unknown-session", "parent": "not-authorized", "": "usage"} {
		w := newWorld()
		if result, _ := w.compactor(t).Compact(t.Context(), w.caller, id); result.Outcome != want || len(w.restored) > 0 {
			t.Errorf("%q: got %s, want %s", id, result.Outcome, want)
		}
	}
}

func TestCompactedInOneCallOnItsOwnRoute(t *testing.T) {
	for name, set := range map[string]func(*world){
		"finished":                    func(*world) {},
		"a fork's own descriptor":     func(w *world) { w.record.Inherited = 5 },
		"an inherited preset":         func(w *world) { w.choose("gone", nil); w.record.Inherited, w.config.Presets = 5, nil },
		"a preset chosen afterwards":  func(w *world) { w.record.Events = append(w.record.Events, subagent.Event{Seq: 6, Preset: "gone"}) },
		"a version the host supports": func(w *world) { w.descriptor().Version, w.config.Versions = 2, []int{2, 3} },
		"a host that runs no agents":  func(w *world) { w.config.Agents, w.caller = nil, subagent.Named("parent") },
		"live, with no store":         func(w *world) { w.load(); w.config.Sessions, w.config.Maintainer = nil, nil },
		"live, after its turn":        func(w *world) { w.load().turn = func() {} },
		"put away during the wait":    func(w *world) { w.load().turn = func() { delete(w.live, "child") } },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			set(w)
			result := w.want(t, subagent.Compacted)
			if !reflect.DeepEqual(w.routes, []subagent.Route{childRoute}) {
				t.Errorf("calls went to %+v", w.routes)
			}
			if kept := len(w.source.History().Messages) - 1; result.Target != "child" || result.ReplacedItems != 20-kept || result.ReplacedTokens == 0 || result.SummarySeq == 0 {
				t.Errorf("with %d messages kept: %s", kept, result)
			}
		})
	}
}

func TestRestoredWithItsOwnPresetAndEngine(t *testing.T) {
	w := newWorld()
	want := subagent.Restoration{ID: "child", Parent: w.caller, Descriptor: *w.descriptor(), Preset: "new"}
	w.choose("old", w.engine)
	w.config.Engine = func(context.Context, subagent.Route) (txn.Summarizer, txn.Options, error) { panic("the host's engine") }
	if result := w.want(t, subagent.Compacted); result.SummarySeq != 77 || !reflect.DeepEqual(w.restored, []subagent.Restoration{want}) {
		t.Errorf("restored %+v: %s", w.restored, result)
	}
}

func TestStandingConsentIsUsed(t *testing.T) {
	for _, on := range []bool{false, true} {
		w := newWorld()
		w.visibleHistory = on
		w.want(t, subagent.Compacted)
		if markers, err := marker.Collect(t.Context(), w.config.Journal, marker.Query{}); err != nil || markers[0].Plan.VisibleHistory != on {
			t.Errorf("consent of %t did not reach the plan: %v", on, err)
		}
	}
}

func TestOutcomesAfterRestoring(t *testing.T) {
	for _, row := range []row{
		{"a short history", subagent.NothingToCompact, func(w *world) { w.source.Set(history.History{}) }},
		{"its preset has no engine", "engine-missing", func(w *world) { w.choose("old", nil) }},
		{"it has no preset, in a host with presets", "engine-missing", func(w *world) { w.choose("", w.engine) }},
		{"the summary fails", "summary", func(w *world) { w.summarize = func(context.Context) error { return errors.New("no") } }},
		{"the summary and the release fail", "summary", func(w *world) {
			w.releaseErr, w.summarize = errors.New("no"), func(context.Context) error { return errors.New("no") }
		}},
		{"the history changes", "changed", func(w *world) {
			w.summarize = func(context.Context) error { w.source.Set(history.History{}); return nil }
		}},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := newWorld()
			row.set(w)
			w.want(t, row.want)
		})
	}
}

func TestFailedReleaseStillSaysItCommitted(t *testing.T) {
	w := newWorld()
	w.releaseErr = errors.New("stuck")
	if result := w.want(t, "release-failed"); result.SummarySeq != 77 || !strings.Contains(result.String(), `"child" was compacted`) {
		t.Error(result)
	}
}

func TestEachClassOfFailureReadsDifferently(t *testing.T) {
	seen := map[string]bool{}
	for _, code := range []diag.Code{diag.Busy, diag.Cancelled, diag.SourceChanged, diag.SummaryEmpty, diag.WriteFailed, diag.StoreFull} {
		verdict, rest, _ := strings.Cut(subagent.Result{Failure: diag.New(code, "")}.String(), ".")
		if seen[verdict] || !strings.Contains(rest, string(code)) {
			t.Errorf("%s reads as %s.%s", code, verdict, rest)
		}
		seen[verdict] = true
	}
	if text := (subagent.Result{Failure: diag.New("from-the-future", "")}).String(); !strings.Contains(text, "from-the-future") {
		t.Errorf("an unknown code reads as %s", text)
	}
}

func TestFailureIsKnownByItsCodeHoweverItArrives(t *testing.T) {
	var received *diag.Error // as from a host in another process
	testdb.Check(json.Unmarshal(testdb.Must(json.Marshal(diag.New(diag.PendingInput, "1 in its inbox"))), &received))
	for _, err := range []error{
		diag.PendingInput, received,
		fmt.Errorf("resume: %w", errors.Join(errors.New("and"), fmt.Errorf("load: %w", received))),
	} {
		w := newWorld()
		w.restoreErr = err
		var result subagent.Result
		testdb.Check(json.Unmarshal(testdb.Must(json.Marshal(w.want(t, "pending-input"))), &result))
		testdb.WantCode(t, result.Failure, diag.PendingInput)
	}
}

func TestCancellationIsJudgedByTheContextFirst(t *testing.T) {
	w := newWorld()
	ctx, cancel := context.WithCancel(t.Context())
	w.config.Engine = func(context.Context, subagent.Route) (txn.Summarizer, txn.Options, error) {
		cancel()
		return nil, txn.Options{}, diag.Busy
	}
	if result, _ := w.compactor(t).Compact(ctx, w.caller, "child"); result.Outcome != "cancelled" {
		t.Error(result)
	}
}

func TestOneRequestAtATimeForEachTarget(t *testing.T) {
	w := newWorld()
	c := w.compactor(t)
	w.summarize = func(ctx context.Context) error {
		for id, want := range map[string]subagent.Outcome{"child": "busy-target", "other": "unknown-session"} {
			if result, _ := c.Compact(ctx, w.caller, id); result.Outcome != want {
				t.Errorf("%s: got %s, want %s", id, result.Outcome, want)
			}
		}
		_, err := c.Children(ctx, w.caller)
		return err
	}
	if _, err := c.Compact(t.Context(), w.caller, "child"); err != nil {
		t.Fatal(err)
	}
	if result, _ := c.Compact(t.Context(), w.caller, "child"); result.Outcome == "busy-target" {
		t.Error("the lock outlived its request")
	}
}

func TestCloseCancelsAndWaitsTenSecondsAtMost(t *testing.T) {
	for _, lingers := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			w.summarize = func(ctx context.Context) error { <-ctx.Done(); time.Sleep(lingers); return nil }
			c, results := w.compactor(t), make(chan subagent.Result, 1)
			request := func() {
				result, _ := c.Compact(context.Background(), w.caller, "child")
				results <- result
			}
			go request()
			synctest.Wait()

			start, err := time.Now(), c.Close()
			if waited := time.Since(start); waited != min(lingers, 10*time.Second) || errors.Is(err, diag.ShutdownIncomplete) != (waited < lingers) {
				t.Errorf("waited %s for work that took %s: %v", waited, lingers, err)
			}
			during := <-results
			request()
			if after := <-results; during.Outcome != "cancelled" || after.Outcome != "cancelled" || w.compacted() {
				t.Errorf("%s\n%s", during, after)
			}
			time.Sleep(lingers) // for the summariser, if the engine left it behind
		})
	}
}

func TestListing(t *testing.T) {
	w := newWorld()
	w.load()
	want := []subagent.Child{{ID: "child", Mode: subagent.Continuable, Label: "a", State: subagent.Live}, {ID: "other", Mode: subagent.OneShot, State: subagent.Persisted}}
	if got, err := w.compactor(t).Children(t.Context(), w.caller); err != nil || !reflect.DeepEqual(got, want) || len(w.restored) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	w.config.Catalog = nil
	if _, err := w.compactor(t).Children(t.Context(), w.caller); !errors.Is(err, diag.ListingUnavailable) {
		t.Errorf("with no catalogue: %v", err)
	}
}

func TestHalfAHostIsRefused(t *testing.T) {
	for name, remove := range map[string]func(*subagent.Config){
		"journal": func(c *subagent.Config) { c.Journal = nil },
		"engine":  func(c *subagent.Config) { c.Engine = nil },
		"agents":  func(c *subagent.Config) { c.Agents, c.Sessions = nil, nil },
	} {
		config := newWorld().config
		remove(&config)
		if _, err := subagent.New(config); !errors.Is(err, diag.InvalidOption) {
			t.Errorf("with no %s: %v", name, err)
		}
	}
}
