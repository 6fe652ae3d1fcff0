package properties

import (
	"database/sql"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties/internal/faultsql"
)

// A Database is a host's own storage of histories, on database/sql. The suite
// gives the host's code a pool that leads to DB, and in which it can fail, crash
// or interleave any statement.
type Database struct {
	// DB has the host's tables. It must allow several connections, and outlast
	// any one of them, so SQLite needs a file.
	DB *sql.DB
	// Open returns the history with an ID, as a process that has just started
	// would: with nothing from an earlier Open but what db holds. A new ID has an
	// empty history. The subject needs Set, and leaves Reopen to the suite.
	Open func(db *sql.DB, id string) (Subject, error)
	// OneProcess says that no two processes use a history at once, so a lock in
	// memory is enough.
	OneProcess bool
}

// A deployment is the processes that have one history open.
type deployment struct {
	Database
	id        string
	processes []*faultsql.Process // the last is the newest
}

// create ends every process, and starts one on a new history.
func (d *deployment) create(h history.History) (Subject, error) {
	d.id = uuid.NewString()
	s, err := d.restart()
	if err != nil {
		return s, err
	}
	if s.Set == nil {
		return s, errors.New("the subject of a Database has no Set")
	}
	return s, s.Set(h)
}

// start starts another process.
func (d *deployment) start() (Subject, error) {
	p := faultsql.Start(d.DB)
	d.processes = append(d.processes, p)
	s, err := d.Open(p.DB, d.id)
	s.Reopen = d.restart
	return s, err
}

func (d *deployment) restart() (Subject, error) {
	d.kill()
	return d.start()
}

func (d *deployment) kill() {
	for _, p := range d.processes {
		p.Kill()
	}
	d.processes = nil
}
