// Package faultsql stands between a host's code and its database, so that a test
// can fail any one statement, kill the process at it, or run a rival before it.
//
// It is a database/sql driver whose connections are those of another pool. So it
// works on any database, and knows nothing of SQL.
package faultsql

import (
	"database/sql"
	"sync"

	"github.com/cockroachdb/errors"
)

// A Fault is what becomes of a step. A step is a begin, a statement or a commit.
type Fault int

// The faults.
const (
	None           Fault = iota
	Lost                 // the step is not taken, and the caller gets an error
	Unacknowledged       // the step is taken, and the caller gets an error all the same
	Crash                // the process dies before the step
)

var (
	errInjected = errors.New("the connection was reset, by the test")
	errDead     = errors.New("the process was killed, by the test")
)

// A Process is one process's way to a database.
type Process struct {
	// DB is the pool to give the host's code.
	DB *sql.DB

	mu    sync.Mutex
	dead  bool
	conns map[*conn]bool
	skip  int                // steps before the trap
	trap  func(string) Fault // nil once it has sprung
}

// Start returns a process on the database behind inner. End it with Kill.
func Start(inner *sql.DB) *Process {
	p := &Process{conns: map[*conn]bool{}}
	p.DB = sql.OpenDB(connector{p, inner})
	p.DB.SetMaxIdleConns(0) // inner keeps the idle ones
	return p
}

// Trap calls spring before the step that comes after so many others, with that
// step's SQL. Other goroutines may use the process meanwhile. Nil takes a trap away.
func (p *Process) Trap(skip int, spring func(step string) Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.skip, p.trap = skip, spring
}

// Kill ends the process at once. What it has not committed is rolled back, and
// nothing that it does afterwards reaches the database.
func (p *Process) Kill() {
	p.die()
	_ = p.DB.Close() // its connections are gone already
}

func (p *Process) die() {
	p.mu.Lock()
	conns := p.conns
	p.dead, p.conns = true, nil
	p.mu.Unlock()
	for c := range conns {
		c.sever()
	}
}

// fault returns what is to become of the next step.
func (p *Process) fault(step string) Fault {
	p.mu.Lock()
	dead, spring := p.dead, p.trap
	if p.skip--; p.skip >= 0 {
		spring = nil
	} else {
		p.trap = nil
	}
	p.mu.Unlock()
	switch {
	case dead:
		return Crash
	case spring == nil:
		return None
	}
	return spring(step)
}

// track notes that a connection has opened or closed, and reports whether the process lives.
func (p *Process) track(c *conn, open bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if open && !p.dead {
		p.conns[c] = true
	} else {
		delete(p.conns, c)
	}
	return !p.dead
}
