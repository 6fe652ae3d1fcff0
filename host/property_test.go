package host_test

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/seeded"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// A backend keeps one history and its policy.
type backend struct {
	source    txn.Source
	append    func(...history.Message)
	setPolicy func(bool)
	agent     func(*host.Host) host.Agent
}

func inMemory(h history.History) backend {
	source, on := txn.NewSlice(rand.Text(), h), new(false)
	return backend{source, source.Append, func(to bool) { on = &to }, func(h *host.Host) host.Agent {
		agent := h.Agent(source)
		agent.VisibleHistory = policy(*on, nil)
		return agent
	}}
}

func inStore(ctx context.Context, db *sqlstore.DB, h history.History) backend {
	session := must(db.Session(ctx, rand.Text(), sqlstore.SessionOptions{Format: h.Format}))
	check(session.SetHead(ctx, h.Tools, h.Head...))
	check(session.Append(ctx, h.Messages...))
	return backend{
		session,
		func(messages ...history.Message) { check(session.Append(ctx, messages...)) },
		func(on bool) { check(session.SetVisibleHistory(ctx, on)) },
		func(h *host.Host) host.Agent { return h.Agent(session) },
	}
}

// A world is an agent under random use, beside what a naive model expects of it.
// Jobs and preparations run freely, so they race with the actions that follow.
type world struct {
	backend
	ctx    context.Context
	config host.Config
	host   *host.Host
	model  *model
	format history.Format
	policy bool
	job    *host.Job // the receipt of one that has not been waited for

	mu      sync.Mutex
	log     []history.Message // all that was ever appended
	grants  int               // one-time consents that no transaction has used
	allowed bool              // the policy is on, or was when work that may still run was admitted
	stolen  bool              // a transaction had consent that nobody gave
	covered int               // how much of the log checkpoints have replaced
	commits int
	reached map[string]bool
}

// audit is the host's middleware. It sees every transaction.
func (w *world) audit(next host.CompactFunc) host.CompactFunc {
	return func(ctx context.Context, src txn.Source, opts txn.Options) (txn.Result, error) {
		w.mu.Lock()
		if opts.Consent != nil && opts.Focus == "granted" {
			w.grants--
			w.stolen = w.stolen || w.grants < 0
		} else if opts.Consent != nil {
			w.stolen = w.stolen || !w.allowed
		}
		w.mu.Unlock()
		result, err := next(ctx, src, opts)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reached[string(diag.CodeOf(err))] = true
		if result.Committed() && src.ID() == w.source.ID() {
			w.covered += result.ReplacedMessages - min(w.commits, 1) // less the last checkpoint
			w.commits++
			w.reached["prepared"] = w.reached["prepared"] || result.Calls == 0 && opts.UsePrepared
			w.reached["filtered"] = w.reached["filtered"] || opts.Consent != nil && result.Unread.SealedReasoning > 0
		}
		if opts.Consent != nil && (diag.CodeOf(err) == diag.ReplayScopeMismatch || opts.Consent.Covers(src.ID(), "own") == nil) {
			w.stolen = true // it was not applied, or outlived its transaction
		}
		return result, err
	}
}

func (w *world) history() history.History { return must(w.source.Snapshot(w.ctx)).History }

func (w *world) Append(t *rapid.T) {
	for _, messages := range rapid.SliceOfN(properties.Turns(w.format), 1, 4).Draw(t, "turns") {
		w.log = append(w.log, messages...)
		w.append(messages...)
	}
	w.Request(t)
}

// request reports false if the last question cannot fit, which is the one error allowed.
func (w *world) request(t *rapid.T) (host.Request, bool) {
	request, err := w.agent(w.host).BeforeRequest(w.ctx)
	if err != nil && diag.CodeOf(err) != diag.QuestionTooLarge {
		t.Fatal(err)
	}
	return request, err == nil
}

func (w *world) Request(t *rapid.T) {
	request, sendable := w.request(t)
	if !sendable {
		return
	}
	if h := request.History; w.job == nil && request.Unseen == 0 && request.ReasoningOmitted == 0 && len(w.log) > 0 {
		if last := w.log[len(w.log)-1]; request.Compaction.Committed() && last.Role != history.Assistant && len(h.Messages) == 1 {
			t.Fatal("the last message was summarised unread, and the request does not say so")
		}
	}
	if ran := request.Compaction.ID != uuid.Nil; ran && w.config.Policy.Manual {
		t.Fatal("a manual policy compacted by itself")
	}
	if request.Compaction.Committed() && !request.History.Holds(history.Replacement{ID: request.Compaction.ID}) && w.job == nil {
		t.Fatal("the request is from before its compaction")
	}
	if c := request.Compaction; c.Calls > 1 && w.config.Policy.SingleCall && c.Committed() {
		t.Fatalf("%d calls under SingleCall", c.Calls)
	}
	if w.job != nil {
		return
	}
	if again, _ := w.request(t); again.Compaction.Calls > 0 {
		t.Fatalf("the same history was paid for again: %+v after %+v", again.Compaction, request.Compaction)
	}
}

func (w *world) Overflow(t *rapid.T) {
	agent := w.agent(w.host)
	for retries := 0; ; retries++ {
		request, sendable := w.request(t)
		refused, _ := request.History.Checkpoint()
		if !sendable || agent.AfterError(w.ctx, diag.ContextOverflow) != nil {
			break
		}
		if now, _ := w.history().Checkpoint(); now == refused || retries >= 2 && w.job == nil {
			t.Fatalf("retry %d was allowed, at checkpoint %s after %s", retries+1, now, refused)
		}
	}
	w.Restart(t) // or the window that it learned would starve the other actions
}

func (w *world) demand(t *rapid.T) host.Demand {
	if !rapid.Bool().Draw(t, "consent") {
		return host.Demand{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.grants++
	return host.Demand{VisibleHistory: true, Focus: "granted"}
}

func (w *world) Compact(t *rapid.T) {
	before := w.history()
	result, err := w.agent(w.host).Compact(w.ctx, w.demand(t))
	if w.job != nil {
		return
	}
	if after := w.history(); diag.CodeOf(err) == diag.Busy || result.Committed() == (after.Digest(len(after.Messages)) == before.Digest(len(before.Messages))) {
		t.Fatalf("%+v and %v do not say what became of the history", result, err)
	}
}

func (w *world) Start(t *rapid.T) {
	job, err := w.agent(w.host).Start(w.ctx, w.demand(t))
	if err != nil && (w.job == nil || diag.CodeOf(err) != diag.Busy) || err == nil && job.Status != host.Running {
		t.Fatalf("the receipt is %+v: %v", job, err)
	}
	if err == nil {
		w.job = &job
	}
}

func (w *world) Wait(t *rapid.T) {
	if w.job == nil {
		t.Skip("no job")
	}
	if rapid.Bool().Draw(t, "cancel") {
		must(w.agent(w.host).Cancel())
	}
	w.settle(t, must(w.agent(w.host).Wait(w.ctx)))
}

// settle holds a job that has ended against the journal.
func (w *world) settle(t *rapid.T, job host.Job) {
	if job.ID != w.job.ID || job.Status == host.Running || (job.Status == host.Completed) != (job.Code == "") || job.Code != "" && !job.Code.Known() {
		t.Fatalf("job %s ended as %+v", w.job.ID, job)
	}
	if w.job = nil; job.Result.ID != uuid.Nil {
		last := must(marker.Collect(w.ctx, w.config.Journal, marker.Query{Txn: job.Result.ID, Last: 1}))[0]
		if !last.State.Closed() || last.Outcome.Code != job.Code || (last.State == fsm.Committed) != job.Result.Committed() {
			t.Fatalf("the job is %+v, and its last marker %+v", job, last)
		}
	}
}

func (w *world) SetPolicy(t *rapid.T) {
	w.policy = rapid.Bool().Draw(t, "on")
	w.mu.Lock()
	w.allowed = w.allowed || w.policy
	w.mu.Unlock()
	w.setPolicy(w.policy)
}

func (w *world) SetWeather(t *rapid.T) {
	code := rapid.SampledFrom([]diag.Code{"", "", diag.ReplayScopeMismatch, diag.ReplayScopeMismatch, diag.QuotaExceeded}).Draw(t, "failure")
	w.model.mu.Lock()
	defer w.model.mu.Unlock()
	w.model.script = func(req txn.Request, _ *txn.Reply) error {
		if code == "" || code == diag.ReplayScopeMismatch && !sendsSealed(req) {
			return nil
		}
		return &txn.CallError{Err: diag.New(code, ""), Permanent: true}
	}
}

// Restart shuts the host down, checks all that it left, and starts another.
func (w *world) Restart(t *rapid.T) {
	if check(w.host.Shutdown(w.ctx)); w.job != nil {
		w.settle(t, must(w.agent(w.host).Job()))
	}
	for _, id := range []string{w.source.ID(), txn.PreviewID(w.source.ID())} {
		if open := must(marker.Collect(w.ctx, w.config.Journal, marker.Query{Source: id, Unclosed: true})); len(open) > 0 {
			t.Fatalf("shutdown left %+v", open)
		}
	}
	if visible := w.history().Messages[min(w.commits, 1):]; !slices.Equal(history.Digests(visible), history.Digests(w.log[w.covered:])) {
		t.Fatalf("%d messages follow the checkpoint, and are not the last %d that were appended", len(visible), len(w.log)-w.covered)
	}
	w.host, w.allowed, w.grants = must(host.New(w.config)), w.policy, 0
}

func (w *world) Check(t *rapid.T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stolen {
		t.Fatal("a consent was used that nobody gave, or not as it was given")
	}
}

func checkWorlds(t *testing.T, journal txn.Journal, checks int, newBackend func(history.History) backend) map[string]bool {
	seeded.Rapid(t, checks)
	ctx, reached := t.Context(), map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]history.Format{responses.Format, responses.Format, openai.Format}).Draw(t, "format")
		h := properties.HistoriesIn(format).Draw(t, "history")
		h.Model = ""
		w := &world{ctx: ctx, backend: newBackend(h), format: format, log: slices.Clone(h.Messages), reached: reached}
		w.model = &model{format: "responses", window: rapid.SampledFrom([]int{32_000, 6000}).Draw(t, "summariser")}
		w.config = host.Config{Journal: journal, Summarizer: w.model, Middleware: w.audit, Policy: host.Policy{
			Window:     rapid.SampledFrom([]int{3000, 6000}).Draw(t, "window"),
			Prepare:    rapid.Bool().Draw(t, "prepare"),
			Manual:     rapid.IntRange(0, 9).Draw(t, "manual") == 5,
			SingleCall: rapid.IntRange(0, 4).Draw(t, "single") == 2,
		}}
		w.host = must(host.New(w.config))
		defer func() { check(w.host.Shutdown(ctx)) }()
		actions := rapid.StateMachineActions(w)
		actions["Append2"], actions["Append3"], actions["Append4"] = w.Append, w.Append, w.Append
		t.Repeat(actions)
		w.Restart(t)
	})
	if verified := must(marker.Verify(ctx, journal)); len(verified.Findings) > 0 || verified.Unclosed > 0 {
		t.Errorf("the audit found %+v", verified)
	}
	return reached
}

func TestProperties(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		reached := checkWorlds(t, new(store.Memory), 50, inMemory)
		for _, outcome := range []string{"prepared", "filtered", string(diag.ReplayScopeMismatch), string(diag.Cancelled), string(diag.QuotaExceeded)} {
			if !reached[outcome] {
				t.Errorf("never reached: %s", outcome)
			}
		}
	})
	testdb.Each(t, func(t *testing.T, name string) {
		db := testdb.Open(t, name)
		checkWorlds(t, db, 5, func(h history.History) backend { return inStore(t.Context(), db, h) })
	})
}
