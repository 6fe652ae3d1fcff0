package host

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/compactx/compactx/diag"
)

const (
	// maxSessions is how many histories are remembered, beside those at work.
	maxSessions = 4096
	// drainLimit is the longest that cancelled work is waited for.
	drainLimit = 10 * time.Second
)

// A session is what a host remembers of one history. It holds none of its text.
type session struct {
	// Host.mu guards these.
	used  uint64
	tasks map[*task]struct{}
	job   *job

	// floor is held by the one compaction that may run. Unlike the journal's
	// lease, it can be waited for.
	floor chan struct{}

	mu           sync.Mutex
	gauge        gauge
	lesson       lesson
	sent         sent
	retries      int  // of the request that was sent last
	warned       bool // of the pressure that the history is under
	headReported bool
	setbacks     map[cause]setback
	preparation  preparation
	failure      *failure // of the last compaction
}

// A task is any call or goroutine that works on a session.
type task struct {
	source string
	cancel context.CancelFunc
	done   chan struct{}
}

// enter admits work on the agent's history, unless the host has shut down or
// ctx is done. The work must use the context returned, and leave when it ends.
func (a Agent) enter(ctx context.Context) (context.Context, *operation, error) {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return a.admit(ctx, ctx)
}

// admit is enter for a caller that holds Host.mu. The work runs under parent.
func (a Agent) admit(caller, parent context.Context) (context.Context, *operation, error) {
	if a.host.closed {
		return nil, nil, diag.New(diag.ShuttingDown, "")
	}
	if caller.Err() != nil {
		return nil, nil, stopped(caller)
	}
	id := a.source.ID()
	ctx, cancel := context.WithCancel(parent)
	o := &operation{a, a.host.session(id), &task{id, cancel, make(chan struct{})}}
	o.tasks[o.task] = struct{}{}
	return ctx, o, nil
}

func (o *operation) leave() {
	o.task.cancel()
	o.host.mu.Lock()
	defer o.host.mu.Unlock()
	delete(o.tasks, o.task)
	close(o.task.done)
}

// session returns what is remembered of a source. The caller holds h.mu.
func (h *Host) session(id string) *session {
	s := h.sessions[id]
	if s == nil {
		if len(h.sessions) >= maxSessions {
			h.evict()
		}
		s = &session{tasks: map[*task]struct{}{}, floor: make(chan struct{}, 1), setbacks: map[cause]setback{}}
		h.sessions[id] = s
	}
	h.uses++
	s.used = h.uses
	return s
}

// remembered returns the agent's session, or nil if the host has none.
func (a Agent) remembered() *session {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return a.host.sessions[a.source.ID()]
}

// evict forgets the session that has been idle for longest.
func (h *Host) evict() {
	var oldest string
	used := h.uses + 1
	for id, s := range h.sessions {
		if len(s.tasks) == 0 && s.used < used {
			oldest, used = id, s.used
		}
	}
	if used <= h.uses {
		delete(h.sessions, oldest)
	}
}

// Shutdown cancels all work, admits no more, and waits until it has stopped,
// ctx is done or 10 seconds have passed. What has not stopped by then makes no
// further call and decides no commit, and [diag.ShutdownIncomplete] names it.
func (h *Host) Shutdown(ctx context.Context) error {
	h.mu.Lock()
	h.closed = true
	tasks := cancelTasks(slices.Collect(maps.Values(h.sessions))...)
	h.mu.Unlock()
	return drain(ctx, tasks)
}

// Close is [Host.Shutdown] for this history alone, but admits later work. Call
// it when the conversation ends, so that no more is spent on it.
func (a Agent) Close(ctx context.Context) error {
	h, id := a.host, a.source.ID()
	var tasks []*task
	h.mu.Lock()
	if s := h.sessions[id]; s != nil {
		tasks = cancelTasks(s)
	}
	h.mu.Unlock()
	return drain(ctx, tasks)
}

// cancelTasks fences work as well as asking it to stop: the engine neither
// dispatches nor decides under a context that is done. The caller holds Host.mu.
func cancelTasks(sessions ...*session) (tasks []*task) {
	for _, s := range sessions {
		for t := range s.tasks {
			t.cancel()
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func drain(ctx context.Context, tasks []*task) error {
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	var left []string
	for _, t := range tasks {
		if t.wait(ctx) != nil {
			left = append(left, t.source)
		}
	}
	if len(left) == 0 {
		return nil
	}
	slices.Sort(left)
	return diag.New(diag.ShutdownIncomplete, "on %q", slices.Compact(left))
}

// wait returns nil once t has ended, even if ctx is done too.
func (t *task) wait(ctx context.Context) error {
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	if t.running() {
		return stopped(ctx)
	}
	return nil
}

func (t *task) running() bool {
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

// stopped returns why ctx is done.
func stopped(ctx context.Context) error { return diag.Or(context.Cause(ctx), diag.Cancelled) }
