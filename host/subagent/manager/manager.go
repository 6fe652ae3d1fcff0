// Package manager runs agents and their subagents on the bundled session log.
//
// A message that is sent to an agent is stored before it is accepted, and
// leaves the inbox only as it enters the history. An agent is loaded while it
// has something to do, and is put away afterwards. The host supplies the loop
// that talks to a model, and [Manager.Config] gives package subagent the rest.
package manager

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/store/sqlstore"
)

// Options are a manager's settings.
type Options struct {
	// Run takes one turn, and returns soon after ctx is done. If it fails with
	// input unanswered, that is back in the inbox, and the agent rests until it is
	// next sent something. If Run is nil, input is only stored.
	Run func(ctx context.Context, turn *Turn) error
	// Logger gets the code of each turn that fails. Nil logs nothing.
	Logger *slog.Logger
}

// A Manager holds the agents that are loaded in this process. It is safe for
// concurrent use, and other processes may have managers on the same store.
type Manager struct {
	db      *sqlstore.DB
	options Options
	stays   task.Group // one for each agent

	mu     sync.Mutex
	agents map[string]*Agent
}

// New returns a manager with no agent loaded.
func New(db *sqlstore.DB, options Options) *Manager {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Manager{db: db, options: options, agents: map[string]*Agent{}}
}

// Load loads the agent of a session that exists, and keeps it loaded until it
// is closed. It is for a top-level agent, which is to be a [subagent.Caller].
func (m *Manager) Load(ctx context.Context, id string) (*Agent, error) {
	a, err := m.hold(ctx, id)
	if err != nil {
		return nil, err
	}
	a.update(func() { a.holds, a.pinned, a.woken = a.holds-1, true, true })
	return a, nil
}

// Send gives an agent input, and loads it if need be. If the agent is closing,
// it waits for that and loads it again.
//
// Once Send returns nil, the input is delivered exactly once or stays in the
// inbox. After [diag.JournalFailed] it may have been accepted: send it again
// with the same ID. After any other error it was not.
func (m *Manager) Send(ctx context.Context, id string, input sqlstore.Input) error {
	a, err := m.hold(ctx, id)
	if err != nil {
		return err
	}
	return a.accept(ctx, input)
}

// Resume loads every agent that has input waiting, as after a restart. One that
// cannot be loaded does not hold up the others.
func (m *Manager) Resume(ctx context.Context) error {
	waiting, err := m.db.Waiting(ctx)
	if err != nil {
		return err
	}
	for _, id := range waiting {
		err = cmp.Or(err, m.wake(ctx, id))
	}
	return err
}

func (m *Manager) wake(ctx context.Context, id string) error {
	a, err := m.hold(ctx, id)
	if err == nil {
		a.release(true)
	}
	return err
}

// Close closes every agent, and waits for at most ten seconds. Input that was
// not delivered stays in the store, which stays open.
func (m *Manager) Close() error { return m.stays.Close(context.Background()) }

// hold returns an agent that stays loaded until the caller releases it.
func (m *Manager) hold(ctx context.Context, id string) (*Agent, error) {
	for {
		a := m.loaded(id)
		if a == nil {
			if a, err := m.activate(ctx, id); a != nil || err != nil {
				return a, err
			}
			continue
		}
		if a.hold() {
			return a, nil
		}
		if err := a.stay.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

// activate loads an agent and holds it. It returns nil if a rival was first.
func (m *Manager) activate(ctx context.Context, id string) (*Agent, error) {
	session, record, err := m.read(ctx, id)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.agents[id] != nil {
		return nil, nil
	}
	life, stay, err := m.stays.Begin(context.Background(), id)
	if err != nil {
		return nil, err
	}
	a := &Agent{manager: m, session: session, parent: record.Parent, life: life, stay: stay, holds: 1}
	a.descriptor, a.preset = record.Own()
	a.changed.L = &a.mu
	m.agents[id] = a
	go func() {
		defer stay.End()
		a.work()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.agents, id)
	}()
	return a, nil
}

func (m *Manager) loaded(id string) *Agent {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.agents[id]
}

// Config returns what package subagent needs of this host. Add an Engine or Presets.
func (m *Manager) Config() subagent.Config {
	h := host{m}
	return subagent.Config{Agents: h, Catalog: h, Sessions: h, Maintainer: h, Journal: m.db}
}
