package task

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// Jobs is a group that also runs compactions in the background, and remembers
// the latest of each name. R is what one returns. The zero value is ready to use.
type Jobs[R any] struct {
	Group

	mu     sync.Mutex
	latest map[string]*job[R]
}

// A Job is a background compaction at one moment.
type Job[R any] struct {
	ID       uuid.UUID
	Progress txn.Event // the latest
	// Result and Code are zero until it has Ended.
	Ended  bool
	Result R
	Code   diag.Code
}

// The statuses of a job.
const (
	Running   = "running"
	Completed = "completed"
	Failed    = "failed"
	Cancelled = "cancelled"
)

// Status returns where the job stands.
func (j Job[R]) Status() string {
	if !j.Ended {
		return Running
	}
	return StatusAfter(j.Code)
}

// StatusAfter goes by the cause that was recorded: work that failed before it
// was cancelled stays failed, and work that committed is completed.
func StatusAfter(code diag.Code) string {
	switch code {
	case "":
		return Completed
	case diag.Cancelled:
		return Cancelled
	}
	return Failed
}

// Jobs.mu guards a job.
type job[R any] struct {
	Job[R]
	task    *Task
	consent bool
}

// Work is what a job does. It passes progress to the engine as an observer.
type Work[R any] func(ctx context.Context, progress func(txn.Event)) (R, error)

// Start runs work as a task that outlives ctx, and returns its job at once.
// While one of that name runs, Start returns that one, or [diag.Busy] if it was
// started with other consent.
func (js *Jobs[R]) Start(ctx context.Context, name string, consent bool, work Work[R]) (Job[R], error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	ctx, t, err := js.Detach(ctx, name)
	if err != nil {
		return Job[R]{}, err
	}
	if j := js.latest[name]; j != nil && !j.Ended {
		t.End()
		if j.consent != consent {
			return Job[R]{}, diag.New(diag.Busy, "job %s runs with other consent", j.ID)
		}
		return j.Job, nil
	}
	if js.latest == nil {
		js.latest = map[string]*job[R]{}
	}
	j := &job[R]{Job[R]{ID: uuid.New()}, t, consent}
	js.latest[name] = j
	go js.run(ctx, j, work)
	return j.Job, nil
}

func (js *Jobs[R]) run(ctx context.Context, j *job[R], work Work[R]) {
	defer j.task.End()
	var result R
	err := diag.Survive(func() (err error) {
		result, err = work(ctx, func(e txn.Event) {
			js.mu.Lock()
			defer js.mu.Unlock()
			j.Progress = e
		})
		return err
	})
	js.mu.Lock()
	defer js.mu.Unlock()
	j.Ended, j.Result, j.Code = true, result, diag.CodeOf(err)
}

// Latest returns the latest job of a name, or [diag.NoJob].
func (js *Jobs[R]) Latest(name string) (Job[R], error) {
	return js.after(name, func(*Task) error { return nil })
}

// Cancel asks the latest job of a name to stop, and returns it without waiting.
func (js *Jobs[R]) Cancel(name string) (Job[R], error) {
	return js.after(name, func(t *Task) error { t.Cancel(); return nil })
}

// Wait returns the latest job of a name once it has ended, or with an error
// once ctx is done.
func (js *Jobs[R]) Wait(ctx context.Context, name string) (Job[R], error) {
	return js.after(name, func(t *Task) error { return t.Wait(ctx) })
}

// after acts on the latest job's task, and returns that job as it then is.
func (js *Jobs[R]) after(name string, act func(*Task) error) (Job[R], error) {
	js.mu.Lock()
	j := js.latest[name]
	js.mu.Unlock()
	if j == nil {
		return Job[R]{}, diag.New(diag.NoJob, "")
	}
	err := act(j.task)
	js.mu.Lock()
	defer js.mu.Unlock()
	return j.Job, err
}

// Forget drops the latest job of a name, unless it is running.
func (js *Jobs[R]) Forget(name string) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j := js.latest[name]; j != nil && j.Ended {
		delete(js.latest, name)
	}
}

// Both returns an observer that tells those of a and b that are not nil.
func Both(a, b func(txn.Event)) func(txn.Event) {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	return func(e txn.Event) { a(e); b(e) }
}
