package host

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// A Status says where a job or a notice stands.
type Status string

// The statuses. Only a notice is Blocked or Unavailable.
const (
	Running     Status = "running"
	Completed   Status = "completed" // the history was compacted, or there was nothing to do
	Failed      Status = "failed"
	Cancelled   Status = "cancelled"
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

// A job is a session's latest. Host.mu guards it.
type job struct {
	Job
	task        *task
	visibleOnly bool // as demanded
}

// Start is [Agent.Compact] in the background. It returns a receipt at once,
// which is no promise: the job may yet fail, with [diag.Busy] too. The job
// outlives ctx, but not the process, and nothing is told when it ends.
//
// While a job runs, Start returns that job, or diag.Busy if it was started with
// other consent.
func (a Agent) Start(ctx context.Context, demand Demand) (Job, error) {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	if j := a.latest(); j != nil && j.Status == Running && !a.host.closed {
		if j.visibleOnly != demand.VisibleHistory {
			return Job{}, diag.New(diag.Busy, "job %s runs with other consent", j.ID)
		}
		return j.Job, nil
	}
	ctx, o, err := a.admit(ctx, context.WithoutCancel(ctx))
	if err != nil {
		return Job{}, err
	}
	j := &job{Job{ID: uuid.New(), Status: Running}, o.task, demand.VisibleHistory}
	o.job = j
	go func() {
		defer o.leave()
		o.runJob(ctx, j, demand)
	}()
	return j.Job, nil
}

func (o *operation) runJob(ctx context.Context, j *job, demand Demand) {
	result, err := o.onDemand(ctx, demand, func(e txn.Event) {
		o.host.mu.Lock()
		defer o.host.mu.Unlock()
		j.Result.ID, j.Result.State, j.Done, j.Total = e.Txn, e.State, e.Done, e.Total
	})
	result.Checkpoint, result.Summary = "", ""
	o.host.mu.Lock()
	defer o.host.mu.Unlock()
	j.Result, j.Code = result, diag.CodeOf(err)
	j.Status = statusOf(j.Code)
}

// statusOf goes by the cause that was recorded: a job that failed before it was
// cancelled stays failed, and one that committed is completed.
func statusOf(code diag.Code) Status {
	switch code {
	case "":
		return Completed
	case diag.Cancelled:
		return Cancelled
	}
	return Failed
}

// latest returns the agent's latest job, or nil. The caller holds Host.mu.
func (a Agent) latest() *job {
	if s := a.host.sessions[a.source.ID()]; s != nil {
		return s.job
	}
	return nil
}

// withJob calls act with the latest job, and returns the job as it then is.
func (a Agent) withJob(act func(*job)) (Job, error) {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	j := a.latest()
	if j == nil {
		return Job{}, diag.New(diag.NoJob, "")
	}
	act(j)
	return j.Job, nil
}

// Job returns the agent's latest job, or [diag.NoJob].
func (a Agent) Job() (Job, error) { return a.withJob(func(*job) {}) }

// Cancel asks the agent's latest job to stop, and returns it without waiting.
func (a Agent) Cancel() (Job, error) { return a.withJob(func(j *job) { j.task.cancel() }) }

// Wait returns the agent's latest job once it has ended, however it did. If ctx
// is done first, Wait returns an error and the job runs on.
func (a Agent) Wait(ctx context.Context) (Job, error) {
	var awaited *job
	if _, err := a.withJob(func(j *job) { awaited = j }); err != nil {
		return Job{}, err
	}
	err := awaited.task.wait(ctx)
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return awaited.Job, err
}
