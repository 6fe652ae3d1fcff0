package hosting

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

// Append is a few turns, and the request that follows them.
func (w *world) Append(t *rapid.T) {
	for _, messages := range rapid.SliceOfN(w.Turns, 1, 4).Draw(t, "turns") {
		w.log = append(w.log, messages...)
		must(t, w.Subject.Append(messages...))
	}
	w.Request(t)
}

// request reports false if the last question cannot fit, which is the one error allowed.
func (w *world) request(t *rapid.T, agent host.Agent) (host.Request, bool) {
	request, err := agent.BeforeRequest(w.ctx)
	if diag.CodeOf(err) != diag.QuestionTooLarge {
		must(t, err)
	}
	if failure := request.Failure; failure != nil {
		w.watch.reach(string(failure.Code), true)
		if failure.Code == diag.Busy {
			t.Fatal("a turn did not wait for another compaction")
		}
	}
	return request, err == nil
}

// Request asks for what to send, twice.
func (w *world) Request(t *rapid.T) {
	agent, before := w.agent(t), w.history(t)
	request, sendable := w.request(t, agent)
	if !sendable {
		return
	}
	c := request.Compaction
	switch sealed := slices.ContainsFunc(request.History.Messages, func(m history.Message) bool { return m.Has(history.SealedReasoning) }); {
	case c.ID != uuid.Nil && w.config.Policy.Manual:
		t.Fatal("a manual policy compacted by itself")
	case c.Committed() && c.Calls > 1 && w.config.Policy.SingleCall:
		t.Fatalf("%d calls under SingleCall", c.Calls)
	case w.policy && sealed && request.Failure == nil, !w.policy && request.ReasoningOmitted > 0:
		t.Fatalf("with the visible-history policy %t, the reasoning of %d messages was left out", w.policy, request.ReasoningOmitted)
	case w.job != nil:
		return
	case c.Committed():
		w.wantUnreadKept(t, before, request)
	}
	if again, _ := w.request(t, agent); again.Compaction.Calls > 0 {
		t.Fatalf("the same history was paid for again: %+v after %+v", again.Compaction, c)
	}
}

func (w *world) wantUnreadKept(t *rapid.T, before history.History, request host.Request) {
	if !request.History.Holds(history.Replacement{ID: request.Compaction.ID}) {
		t.Fatal("the request is from before its compaction")
	}
	last, sent := before.Messages[len(before.Messages)-1:], request.History.Messages
	if last[0].Role == history.Assistant || model.Same(last, sent[len(sent)-1:]) {
		return
	}
	if asked := last[0].Has(history.Text) && !last[0].Has(history.Result); asked || request.Unseen == 0 {
		t.Fatalf("the last message was summarised unread, and the request counts %d such", request.Unseen)
	}
}

// Overflow is a provider that refuses a request for as long as it is sent.
func (w *world) Overflow(t *rapid.T) {
	agent := w.agent(t)
	for retries := 0; ; retries++ {
		request, sendable := w.request(t, agent)
		if !sendable {
			break
		}
		if err := agent.AfterError(w.ctx, diag.ContextOverflow); errors.Is(err, diag.Busy) {
			t.Fatal("a turn did not wait for another compaction")
		} else if err != nil {
			break
		}
		refused, _ := request.History.Checkpoint()
		if now, _ := w.history(t).Checkpoint(); now == refused || retries >= 2 && w.job == nil {
			t.Fatalf("retry %d was allowed, at checkpoint %s after %s", retries+1, now, refused)
		}
	}
	w.Restart(t) // or the window that it learned would starve the other actions
}

func (w *world) demand(t *rapid.T) host.Demand {
	if rapid.Bool().Draw(t, "consent") {
		return w.watch.grant()
	}
	return host.Demand{}
}

// Compact is a compaction on demand, and a look at its notice.
func (w *world) Compact(t *rapid.T) {
	agent, before := w.agent(t), w.history(t)
	result, err := agent.Compact(w.ctx, w.demand(t))
	if w.job != nil {
		return
	}
	if errors.Is(err, diag.Busy) || result.Committed() == model.Same(w.history(t).Messages, before.Messages) {
		t.Fatalf("%+v and %v do not say what became of the history", result, err)
	}
	if result.Committed() && !w.config.Policy.Prepare { // a preparation that fails has a notice too
		w.wantNotice(t, host.Completed)
	}
}

func (w *world) wantNotice(t *rapid.T, want host.Status) {
	if notice, _ := new(host.Board).Read(w.ctx, w.agent(t)); notice.Status != want {
		t.Fatalf("the notice is %#v, want %s", notice, want)
	}
}

// Start starts a job, and a request that may meet it on either replica.
func (w *world) Start(t *rapid.T) {
	if w.job != nil {
		t.Skip("a job runs")
	}
	agent := w.agent(t)
	receipt, err := agent.Start(w.ctx, w.demand(t))
	if must(t, err); receipt.Status != host.Running {
		t.Fatalf("the receipt is %+v", receipt)
	}
	w.job = &job{receipt.ID, agent}
	if rapid.Bool().Draw(t, "cancel") {
		_, err = agent.Cancel()
		must(t, err)
	}
	w.Request(t)
}

// Wait waits for the job.
func (w *world) Wait(t *rapid.T) {
	if w.job == nil {
		t.Skip("no job")
	}
	w.settle(t)
}

// settle holds the job, once it has ended, against the journal.
func (w *world) settle(t *rapid.T) {
	job, err := w.job.agent.Wait(w.ctx)
	must(t, err)
	if job.ID != w.job.id || job.Status == host.Running || (job.Status == host.Completed) != (job.Code == "") || job.Code != "" && !job.Code.Known() {
		t.Fatalf("job %s ended as %+v", w.job.id, job)
	}
	w.watch.reach(string(job.Code), true)
	if w.job = nil; job.Result.ID != uuid.Nil {
		last := w.markers(t, marker.Query{Txn: job.Result.ID, Last: 1})[0]
		if !last.State.Closed() || last.Outcome.Code != job.Code || (last.State == fsm.Committed) != job.Result.Committed() {
			t.Fatalf("the job is %+v, and its last marker %+v", job, last)
		}
	}
}

// dying is a source whose process dies as it commits.
type dying struct {
	txn.Source
	applies bool
}

func (d dying) Apply(ctx context.Context, r history.Replacement) (err error) {
	if d.applies {
		err = d.Source.Apply(ctx, r)
	}
	return errors.CombineErrors(err, errors.New("killed"))
}

// Kill has a process die just before or after the source takes its checkpoint.
// The notice must not say that it runs, and the next request must finish it.
func (w *world) Kill(t *rapid.T) {
	applies := rapid.Bool().Draw(t, "applies")
	w.shutDown(t)
	engine, err := txn.New(w.Journal, extractive.Summarizer{})
	must(t, err)
	left, _ := engine.Compact(w.ctx, dying{w.Subject.Source, applies}, txn.Options{TargetWindow: w.config.Policy.Window})
	w.reopen(t)
	if w.start(t); left.State != fsm.Committing {
		return
	}
	if _, tells := w.Journal.(marker.Owners); tells && applies {
		w.wantNotice(t, host.Completed)
	} else if tells {
		w.wantNotice(t, host.Unavailable)
	}
	w.request(t, w.agent(t))
	if last := w.markers(t, marker.Query{Txn: left.ID, Last: 1})[0]; last.State != fsm.Committed {
		t.Fatalf("the request after a crash left the transaction %s", last.State)
	}
	w.watch.reach("recovered", true)
}

// SetPolicy turns the visible-history policy on or off.
func (w *world) SetPolicy(t *rapid.T) {
	w.policy = rapid.Bool().Draw(t, "on")
	w.watch.allow(w.policy)
}

// SetWeather makes the provider fail, or work again.
func (w *world) SetWeather(t *rapid.T) {
	w.watch.failWith(rapid.SampledFrom([]diag.Code{"", "", diag.ReplayScopeMismatch, diag.ReplayScopeMismatch, diag.QuotaExceeded}).Draw(t, "failure"))
}

// SwitchProof gives the history a proof, or revokes the one that it has. Agents
// then come with none, if the journal can remember that they need one.
func (w *world) SwitchProof(t *rapid.T) {
	if w.proof != nil && !w.watch.barred.Load() {
		w.proof.Revoke()
		w.watch.barred.Store(true)
		if _, remembers := w.Journal.(host.ProofLedger); remembers {
			w.proof = nil
		}
		return
	}
	w.Restart(t) // work that began with no proof may rightly go on without one
	w.proof = proof.New(proof.Claim{Source: w.Subject.Source.ID()})
	w.watch.barred.Store(false)
	w.Request(t)
}
