package tools

import (
	"context"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/txn"
)

// A job is a background compaction as a model is told of it.
type job struct {
	ID           string           `json:"job_id"`
	Status       host.Status      `json:"status"`
	Done         int              `json:"summaries_done"`
	Total        int              `json:"summaries_expected"`
	Code         diag.Code        `json:"code,omitzero"`
	Hint         string           `json:"hint,omitzero"`
	TokensBefore int              `json:"tokens_before,omitzero"`
	TokensAfter  int              `json:"tokens_after,omitzero"`
	Subagent     *subagent.Result `json:"subagent,omitzero"`
}

// ownJob describes one of the caller's, which its host keeps.
func ownJob(j host.Job, err error) (*job, error) {
	if err != nil {
		return nil, err
	}
	out := &job{
		ID: j.ID.String(), Status: j.Status, Done: j.Done, Total: j.Total, Code: j.Code,
		TokensBefore: j.Result.TokensBefore, TokensAfter: j.Result.TokensAfter,
	}
	if j.Code != "" {
		out.Hint = j.Code.Entry().Hint
	}
	return out, nil
}

// childJob describes one of a child's, which the set keeps.
func childJob(j task.Job[subagent.Result], err error) (*job, error) {
	out, err := ownJob(host.Job{
		ID: j.ID, Status: host.Status(j.Status()), Done: j.Progress.Done, Total: j.Progress.Total, Code: j.Code, Result: j.Result.Transaction,
	}, err)
	if err == nil && j.Result.Outcome != "" {
		out.Subagent, out.Hint = &j.Result, "" // the result has a hint that fits better
	}
	return out, err
}

func (s *Set) start(ctx context.Context, in target) (*job, error) {
	if s.own(in.ID) {
		if s.config.Agent == nil {
			return nil, diag.New(diag.SessionOpen, "the agent that is calling has it").WithHint("Name a direct subagent.")
		}
		return ownJob(s.config.Agent.Start(ctx, host.Demand{}))
	}
	if err := s.checkChild(ctx, in.ID); err != nil {
		return nil, err
	}
	f := s.config.Family
	return childJob(s.jobs.Start(ctx, in.ID, false, func(ctx context.Context, progress func(txn.Event)) (subagent.Result, error) {
		return f.Compactor.CompactObserved(ctx, f.Caller, in.ID, progress)
	}))
}

// cancel needs no check of the ID, as only a direct child's job can have started.
func (s *Set) cancel(_ context.Context, in target) (*job, error) {
	if s.own(in.ID) && s.config.Agent != nil {
		return ownJob(s.config.Agent.Cancel())
	}
	return childJob(s.jobs.Cancel(in.ID))
}

func (s *Set) latest(id string) (*job, error) {
	if s.own(id) && s.config.Agent != nil {
		return ownJob(s.config.Agent.Job())
	}
	return childJob(s.jobs.Latest(id))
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
	latest, err := s.latest(in.ID)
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
