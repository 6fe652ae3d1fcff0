package manager

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/store/sqlstore"
)

// While another process has a session, it is asked for again after waits that
// double from the first of these to the second.
const shortestWait, longestWait = 10 * time.Millisecond, time.Second

// A Turn is an agent answering its input. It is not safe for concurrent use.
type Turn struct {
	agent    *Agent
	log      *sqlstore.Turn
	claimed  []sqlstore.Input // read, and still in the inbox
	answered bool             // Run left none of what it read in the inbox
}

// Agent returns the agent whose turn it is.
func (t *Turn) Agent() *Agent { return t.agent }

// Log returns the turn as the session log knows it, which is the source to give
// package host. Input is in that history only after [Turn.Append].
func (t *Turn) Log() *sqlstore.Turn { return t.log }

// History returns what to send the model: the visible history, and then the
// input that is not in it yet. That includes any just sent for the next step.
func (t *Turn) History(ctx context.Context) (history.History, error) {
	if err := t.claim(ctx, false); err != nil {
		return history.History{}, err
	}
	h, err := t.agent.session.History(ctx)
	for _, input := range t.claimed {
		h.Messages = append(h.Messages, input.Message)
	}
	return h, err
}

// Append adds messages to the history. The input that the turn has read leaves
// the inbox, and goes in ahead of them, in the same step.
func (t *Turn) Append(ctx context.Context, messages ...history.Message) error {
	err := t.log.Deliver(ctx, t.claimed, messages...)
	if err == nil {
		t.claimed = nil
	}
	return err
}

// claim takes all input for the next step and, if the turn is opening, the
// oldest that waits for a turn.
func (t *Turn) claim(ctx context.Context, opening bool) error {
	inbox, err := t.agent.session.Due(ctx)
	for _, input := range inbox {
		known := slices.ContainsFunc(t.claimed, func(c sqlstore.Input) bool { return c.ID == input.ID })
		if !known && (input.NextStep || opening) {
			t.claimed = append(t.claimed, input)
		}
	}
	return err
}

// work takes the agent's turns until its cutoff, and then waits for what was
// admitted before that.
func (a *Agent) work() {
	defer context.AfterFunc(a.life, a.notify)()
	for {
		ctx, cancel := context.WithCancel(a.life)
		if !a.awaitInput(cancel) {
			cancel()
			return
		}
		parked := a.drain(ctx)
		cancel()
		a.update(func() { a.turn, a.resting = nil, parked })
	}
}

// awaitInput gives the session to turns that interrupt ends. It reports false
// instead once the cutoff has passed and nothing holds the agent.
func (a *Agent) awaitInput(interrupt context.CancelFunc) (due bool) {
	_ = a.await(context.Background(), func() bool {
		open := a.open()
		due = open && a.woken && !a.maintaining
		return due || !open && a.holds == 0
	}, func() {
		if due {
			a.turn, a.woken = interrupt, false
		}
	})
	return due
}

// drain takes turns until the inbox is empty, and reports whether it left input
// there. It stops at input that a turn has failed on, and when ctx is done.
func (a *Agent) drain(ctx context.Context) (parked bool) {
	for wait := shortestWait; ; {
		inbox, err := a.session.Due(a.life)
		if err == nil && (len(inbox) == 0 || a.manager.options.Run == nil || ctx.Err() != nil) {
			return len(inbox) > 0
		}
		turn := &Turn{agent: a}
		if err == nil {
			turn.log, err = a.session.BeginTurn(ctx)
		}
		if errors.Is(err, diag.Busy) {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
			wait = min(2*wait, longestWait)
			continue
		}
		if err == nil {
			err = turn.run(ctx)
		}
		if err != nil && ctx.Err() == nil {
			a.manager.options.Logger.WarnContext(ctx, "turn failed", "session", a.ID(), "code", string(diag.CodeOf(err)))
		}
		if err != nil && !turn.answered {
			return true
		}
	}
}

func (t *Turn) run(ctx context.Context) error {
	defer t.log.End(ctx) //nolint:errcheck // it lapses anyway
	if err := t.claim(ctx, true); err != nil || len(t.claimed) == 0 {
		return err // with none, another process has answered it
	}
	err := diag.Survive(func() error { return t.agent.manager.options.Run(ctx, t) })
	if t.answered = len(t.claimed) == 0; err != nil || t.answered {
		return err
	}
	return t.Append(ctx) // it was read, and needed no reply
}
