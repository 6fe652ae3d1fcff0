package tools

import (
	"context"
	"sync"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// childJobs compacts children in the background. A host keeps the jobs, but its
// middleware hands each one to the compactor, which alone may restore a child
// and choose its engine. So the host's own journal and summariser are never used.
type childJobs struct {
	family *Family
	host   *host.Host

	mu      sync.Mutex
	results map[string]subagent.Result // of the last job of each child to have ended
}

func newChildJobs(family *Family) (j *childJobs, err error) {
	j = &childJobs{family: family, results: map[string]subagent.Result{}}
	j.host, err = host.New(host.Config{
		Journal: new(store.Memory), Summarizer: extractive.Summarizer{},
		Middleware: func(host.CompactFunc) host.CompactFunc { return j.compact },
	})
	return j, err
}

// agent returns a child's agent, whose source is no more than its name.
func (j *childJobs) agent(id string) host.Agent {
	return j.host.Agent(txn.NewSlice(id, history.History{}))
}

func (j *childJobs) compact(ctx context.Context, child txn.Source, _ txn.Options) (txn.Result, error) {
	result, err := j.family.Compactor.Compact(ctx, j.family.Caller, child.ID())
	j.mu.Lock()
	defer j.mu.Unlock()
	j.results[child.ID()] = result
	return result.Transaction, err
}

// result returns how a child's job ended, or nil if it has not.
func (j *childJobs) result(id string, job host.Job) *subagent.Result {
	j.mu.Lock()
	defer j.mu.Unlock()
	if result, ok := j.results[id]; ok && job.Status != host.Running {
		return &result
	}
	return nil
}

// A job is a [host.Job] as a model is told of it.
type job struct {
	ID           string           `json:"job_id"`
	Status       host.Status      `json:"status"`
	Code         diag.Code        `json:"code,omitzero"`
	Hint         string           `json:"hint,omitzero"`
	TokensBefore int              `json:"tokens_before,omitzero"`
	TokensAfter  int              `json:"tokens_after,omitzero"`
	Subagent     *subagent.Result `json:"subagent,omitzero"`
}

// withJob acts on the background compaction of the caller or of a child. Only a
// direct child's can have been started, so id needs no check here.
func (s *Set) withJob(id string, act func(host.Agent) (host.Job, error)) (*job, error) {
	var agent host.Agent
	switch own := s.own(id); {
	case own && s.config.Agent != nil:
		agent = *s.config.Agent
	case !own && s.jobs != nil:
		agent = s.jobs.agent(id)
	default:
		return nil, diag.New(diag.NoJob, "")
	}
	j, err := act(agent)
	if err != nil {
		return nil, err
	}
	out := &job{ID: j.ID.String(), Status: j.Status, Code: j.Code, TokensBefore: j.Result.TokensBefore, TokensAfter: j.Result.TokensAfter}
	if !s.own(id) {
		out.Subagent = s.jobs.result(id, j)
	}
	if j.Code != "" && out.Subagent == nil {
		out.Hint = j.Code.Entry().Hint
	}
	return out, nil
}

func (s *Set) start(ctx context.Context, in target) (*job, error) {
	if s.own(in.ID) && s.config.Agent == nil {
		return nil, diag.New(diag.SessionOpen, "the agent that is calling has it").WithHint("Name a direct subagent.")
	}
	if _, err := s.open(ctx, in.ID); err != nil {
		return nil, err
	}
	return s.withJob(in.ID, func(a host.Agent) (host.Job, error) { return a.Start(ctx, host.Demand{}) })
}

func (s *Set) cancel(_ context.Context, in target) (*job, error) {
	return s.withJob(in.ID, host.Agent.Cancel)
}

type status struct {
	Messages int  `json:"messages"`
	Tokens   int  `json:"tokens"`
	Window   int  `json:"window,omitzero"`
	Job      *job `json:"job,omitzero"`
}

func (s *Set) status(ctx context.Context, in target) (*status, error) {
	archive, err := s.open(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	// The job is read first, so that one that has ended comes with the size it left.
	latest, err := s.withJob(in.ID, host.Agent.Job)
	if err != nil && !errors.Is(err, diag.NoJob) {
		return nil, err
	}
	snapshot, err := archive.Snapshot(ctx)
	if err != nil {
		return nil, diag.Or(err, diag.SourceUnreadable)
	}
	h := snapshot.History
	return &status{len(h.Messages), h.Tokens(), h.Window, latest}, nil
}
