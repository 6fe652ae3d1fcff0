package manager

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/store/sqlstore"
)

// An Agent is one stay of a session in memory, and a [subagent.Agent]. Once it
// has begun to close it accepts nothing; the session's next stay is another Agent.
type Agent struct {
	manager    *Manager
	session    *sqlstore.Session
	parent     string
	descriptor subagent.Descriptor
	preset     string

	life context.Context // done from the cutoff
	stay *task.Task      // ends when the manager has forgotten it

	mu      sync.Mutex
	changed sync.Cond
	holds   int  // sends and maintenance that began before the cutoff
	pinned  bool // by Load
	woken   bool // the inbox has not been read since it may have grown
	resting bool // the inbox holds input that a turn failed on
	// One of these at a time has the session.
	turn        context.CancelFunc
	maintaining bool
}

// ID returns the name of the agent's session.
func (a *Agent) ID() string { return a.session.Name() }

// Session returns the agent's log.
func (a *Agent) Session() *sqlstore.Session { return a.session }

// Descriptor returns what a child was started as, and its preset. A turn takes
// its persona and tool filter from there.
func (a *Agent) Descriptor() (descriptor subagent.Descriptor, preset string) {
	return a.descriptor, a.preset
}

// OwnedBy implements [subagent.Agent].
func (a *Agent) OwnedBy(parent subagent.Caller) bool {
	return parent == subagent.Caller(a.manager.loaded(a.parent))
}

// update changes the agent's state. If that leaves it nothing to do, the same
// step is its cutoff, so nothing can be accepted between the two.
func (a *Agent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	if a.holds == 0 && !a.pinned && !a.resting && a.idle() {
		a.stay.Cancel()
	}
	a.changed.Broadcast()
}

// notify has those who wait look again, as a context is done.
func (a *Agent) notify() { a.update(func() {}) }

// await calls then, as update would, at a moment when ready is true.
func (a *Agent) await(ctx context.Context, ready func() bool, then func()) (err error) {
	defer context.AfterFunc(ctx, a.notify)()
	a.update(func() {
		for !ready() {
			if err = ctx.Err(); err != nil {
				return
			}
			a.changed.Wait()
		}
		then()
	})
	return err
}

func (a *Agent) open() bool { return a.life.Err() == nil }

func (a *Agent) idle() bool { return a.turn == nil && !a.woken }

// hold keeps the agent loaded, unless the cutoff has passed.
func (a *Agent) hold() (held bool) {
	a.update(func() {
		if held = a.open(); held {
			a.holds++
		}
	})
	return held
}

func (a *Agent) release(wake bool) {
	a.update(func() { a.holds, a.woken = a.holds-1, a.woken || wake })
}

// Send is [Manager.Send] to this very agent. After the cutoff it returns
// [diag.InputClosed], and stores nothing.
func (a *Agent) Send(ctx context.Context, input sqlstore.Input) error {
	if !a.hold() {
		return diag.New(diag.InputClosed, "")
	}
	return a.accept(ctx, input)
}

// accept stores input for an agent that is held, and releases it.
func (a *Agent) accept(ctx context.Context, input sqlstore.Input) error {
	defer a.release(true)
	if a.descriptor.Mode == subagent.OneShot {
		return diag.New(diag.UnsupportedTarget, "")
	}
	return a.session.Enqueue(ctx, input)
}

// WaitIdle implements [subagent.Agent]. It returns once the agent has answered
// all its input, or has failed to.
func (a *Agent) WaitIdle(ctx context.Context) error {
	if err := a.await(ctx, func() bool { return a.idle() || !a.open() }, func() {}); err != nil {
		return diag.Of(err)
	}
	return nil
}

// Maintain implements [subagent.Agent]. Input is still accepted meanwhile, and
// is read afterwards.
func (a *Agent) Maintain(ctx context.Context, job subagent.Job) error {
	if !a.hold() {
		return diag.New(diag.Busy, "the agent is closing")
	}
	return a.maintain(ctx, job)
}

// maintain runs a job on an agent that is held, and releases it.
func (a *Agent) maintain(ctx context.Context, job subagent.Job) error {
	var admitted, wake bool
	a.update(func() {
		if admitted = a.turn == nil && !a.maintaining; admitted {
			a.maintaining = true
		}
	})
	defer func() { a.release(wake) }()
	if !admitted {
		return diag.New(diag.Busy, "")
	}
	defer a.update(func() { a.maintaining = false })

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	err := a.session.WhileIdle(ctx, func() error {
		status, err := a.session.Status(ctx)
		if err == nil {
			job(ctx, subagent.Target{
				Source: a.session, Route: status.Route, Preset: a.preset,
				VisibleHistory: status.VisibleHistory, SummarySeq: a.summarySeq,
			})
		}
		return err
	})
	// Another process may have stored input, or one that died may have left some.
	inbox, unreadable := a.session.Due(a.life)
	wake = len(inbox) > 0 || unreadable != nil
	return err
}

func (a *Agent) summarySeq(ctx context.Context, id uuid.UUID) (int64, error) {
	compaction, _, err := a.session.Compaction(ctx, id)
	return compaction.Seq, err
}

// Interrupt cancels the running turn, if there is one.
func (a *Agent) Interrupt() {
	a.update(func() {
		if a.turn != nil {
			a.turn()
		}
	})
}

// Close is the agent's cutoff. It cancels its turn or maintenance, and waits
// for it to be unloaded. Input that it accepted and did not read stays in the inbox.
func (a *Agent) Close(ctx context.Context) error {
	a.stay.Cancel()
	return a.stay.Wait(ctx)
}
