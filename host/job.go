package host

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/txn"
)

// A Status says where a job or a notice stands.
type Status string

// The statuses. Only a notice is Blocked or Unavailable.
const (
	Running     Status = task.Running
	Completed   Status = task.Completed // the history was compacted, or there was nothing to do
	Failed      Status = task.Failed
	Cancelled   Status = task.Cancelled
	Blocked     Status = "blocked"     // it failed, and visible-history consent may cure that
	Unavailable Status = "unavailable" // how it ended is not known
)

// A Job is a background compaction at one moment. It holds nothing of the
// history or of any error's text, so it is safe to log and to show.
type Job struct {
	ID     uuid.UUID `json:"id"`
	Status Status    `json:"status"`
	// Code is in the catalogue, which has its message and hint. The journal
	// has the rest, under Result.ID.
	Code diag.Code `json:"code,omitzero"`
	// Done summaries have been written, of Total that are expected.
	Done  int `json:"done"`
	Total int `json:"total"`
	// Result has no Checkpoint or Summary. Until the job ends it has only the
	// ID and State of the transaction, once that has opened.
	Result txn.Result `json:"result"`
}

func jobOf(j task.Job[txn.Result], err error) (Job, error) {
	if j.ID == uuid.Nil {
		return Job{}, err
	}
	if !j.Ended {
		j.Result.ID, j.Result.State = j.Progress.Txn, j.Progress.State
	}
	return Job{j.ID, Status(j.Status()), j.Code, j.Progress.Done, j.Progress.Total, j.Result}, err
}

// Start is [Agent.Compact] in the background. It returns a receipt at once,
// which is no promise: the job may yet fail, with [diag.Busy] too. The job
// outlives ctx, but not the process, and nothing is told when it ends.
//
// While a job runs, Start returns that job, or diag.Busy if it was started with
// other consent.
func (a Agent) Start(ctx context.Context, demand Demand) (Job, error) {
	return jobOf(a.host.tasks.Start(ctx, a.source.ID(), demand.VisibleHistory, func(ctx context.Context, progress func(txn.Event)) (txn.Result, error) {
		result, err := a.operation().onDemand(ctx, demand, progress)
		result.Checkpoint, result.Summary = "", ""
		return result, err
	}))
}

// Job returns the agent's latest job, or [diag.NoJob].
func (a Agent) Job() (Job, error) { return jobOf(a.host.tasks.Latest(a.source.ID())) }

// Cancel asks the agent's latest job to stop, and returns it without waiting.
func (a Agent) Cancel() (Job, error) { return jobOf(a.host.tasks.Cancel(a.source.ID())) }

// Wait returns the agent's latest job once it has ended, however it did. If ctx
// is done first, Wait returns an error and the job runs on.
func (a Agent) Wait(ctx context.Context) (Job, error) {
	return jobOf(a.host.tasks.Wait(ctx, a.source.ID()))
}
