// Package task tracks the work that a host has admitted, so that it can be
// cancelled and waited for, and runs some of it in the background as jobs.
package task

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/compactx/compactx/diag"
)

// drainLimit is the longest that cancelled work is waited for.
const drainLimit = 10 * time.Second

// A Group holds tasks by the name of the history that each works on. The zero
// value is ready to use, and safe for concurrent use.
//
// Cancelling a task also fences it: the engine neither dispatches nor decides
// under a context that is done.
type Group struct {
	mu     sync.Mutex
	tasks  map[string][]*Task
	closed bool
}

// A Task is any call or goroutine that works on a history.
type Task struct {
	Name   string
	Cancel context.CancelFunc

	group *Group
	done  chan struct{}
}

// Begin admits a task, unless the group is closed or ctx is done. Its work must
// use the context returned, and call End.
func (g *Group) Begin(ctx context.Context, name string) (context.Context, *Task, error) {
	return g.begin(ctx, ctx, name)
}

// Detach is Begin for a task that outlives ctx.
func (g *Group) Detach(ctx context.Context, name string) (context.Context, *Task, error) {
	return g.begin(ctx, context.WithoutCancel(ctx), name)
}

func (g *Group) begin(caller, parent context.Context, name string) (context.Context, *Task, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return nil, nil, diag.New(diag.ShuttingDown, "")
	case caller.Err() != nil:
		return nil, nil, diag.Stopped(caller)
	case g.tasks == nil:
		g.tasks = map[string][]*Task{}
	}
	ctx, cancel := context.WithCancel(parent)
	t := &Task{name, cancel, g, make(chan struct{})}
	g.tasks[name] = append(g.tasks[name], t)
	return ctx, t, nil
}

// Busy reports whether any task has the name.
func (g *Group) Busy(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.tasks[name]) > 0
}

// Close cancels every task, admits no more, and waits until they have ended,
// ctx is done or 10 seconds have passed. [diag.ShutdownIncomplete] names those left.
func (g *Group) Close(ctx context.Context) error {
	g.mu.Lock()
	g.closed = true
	tasks := slices.Concat(slices.Collect(maps.Values(g.tasks))...)
	g.mu.Unlock()
	return drain(ctx, tasks)
}

// Stop is Close for the tasks of one name, but admits later ones.
func (g *Group) Stop(ctx context.Context, name string) error {
	g.mu.Lock()
	tasks := slices.Clone(g.tasks[name])
	g.mu.Unlock()
	return drain(ctx, tasks)
}

func drain(ctx context.Context, tasks []*Task) error {
	for _, t := range tasks {
		t.Cancel()
	}
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	var left []string
	for _, t := range tasks {
		if t.Wait(ctx) != nil {
			left = append(left, t.Name)
		}
	}
	if len(left) == 0 {
		return nil
	}
	slices.Sort(left)
	return diag.New(diag.ShutdownIncomplete, "on %q", slices.Compact(left))
}

// End says that the task's work has stopped.
func (t *Task) End() {
	t.Cancel()
	g := t.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tasks[t.Name] = slices.DeleteFunc(g.tasks[t.Name], func(other *Task) bool { return other == t }); len(g.tasks[t.Name]) == 0 {
		delete(g.tasks, t.Name)
	}
	close(t.done)
}

// Wait returns nil once t has ended, even if ctx is done too.
func (t *Task) Wait(ctx context.Context) error {
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	if t.Running() {
		return diag.Stopped(ctx)
	}
	return nil
}

// Running reports whether t has yet to end.
func (t *Task) Running() bool {
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}
