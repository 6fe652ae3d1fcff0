package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
)

// ChildOptions say how a child session starts.
type ChildOptions struct {
	// SessionOptions are the child's own, but a nil Format means its parent's.
	SessionOptions
	// Fork starts the child as a copy of its parent's head, tools, notes and
	// visible messages, less a call that is still open at their end.
	Fork bool
	// Notes are the host's records of what the child is. The store keeps them
	// in the child's log, and does not read them.
	Notes [][]byte
	// Inbox is the child's first input.
	Inbox []Input
}

// Spawn creates a child of s, whole or not at all. The name must be new.
func (s *Session) Spawn(ctx context.Context, name string, options ChildOptions) (*Session, error) {
	options.Format = cmp.Or(options.Format, s.format)
	if options.Fork && options.Format != s.format {
		return nil, diag.New(diag.InvalidOption, "a fork has the format of its parent")
	}
	child := &Session{db: s.db, name: name, key: sessionKey(name), format: options.Format}
	err := s.db.update(ctx, func(tx *sql.Tx) error {
		if created, err := create(ctx, tx, name, options.SessionOptions); err != nil {
			return err
		} else if !created {
			return diag.New(diag.InvalidOption, "a session named %q exists", name).WithHint("Give the child a new name.")
		}
		return child.editIn(ctx, tx, func(e *edit) error { return e.descend(ctx, s, options) })
	})
	if err != nil {
		return nil, err
	}
	return child, nil
}

// descend fills a new session as the child of parent.
func (e *edit) descend(ctx context.Context, parent *Session, options ChildOptions) error {
	if options.Fork {
		if err := e.inherit(ctx, parent); err != nil {
			return err
		}
	}
	_, err := exec(ctx, e.tx, `INSERT INTO compactx_children (session, parent, inherited) VALUES ($1, $2, $3)`, e.key, parent.key, e.id+e.added)
	if err != nil {
		return err
	}
	for _, note := range options.Notes {
		if err := e.append(ctx, []entry{{kind: kindNote, body: note}}); err != nil {
			return err
		}
	}
	for _, input := range options.Inbox {
		if err := e.enqueue(ctx, e.tx, input); err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) inherit(ctx context.Context, parent *Session) error {
	entries, err := collect[entry](ctx, e.tx, visibleEntries, parent.key)
	if err != nil {
		return err
	}
	v := parent.blank()
	for _, row := range entries {
		if err := v.add(row); err != nil {
			return err
		}
	}
	if units := v.Units(); len(units) > 0 && units[len(units)-1].Open {
		open := v.places[units[len(units)-1].Start]
		entries = slices.DeleteFunc(entries, func(row entry) bool { return row.kind == kindMessage && row.place >= open })
	}
	return e.append(ctx, entries)
}

// Children returns the names of the session's direct children, oldest first.
func (s *Session) Children(ctx context.Context) ([]string, error) {
	return s.db.names(ctx, `SELECT name FROM compactx_children JOIN compactx_sessions ON key = session WHERE parent = $1 ORDER BY id`, s.key)
}

// A Lineage says where a session came from. It never changes.
type Lineage struct {
	Parent string // empty for a session that is no one's child
	// Inherited is the Seq at which the session's own entries start.
	Inherited int64
	Notes     []Note // a fork's begin with its parent's
}

// A Note is one of [ChildOptions.Notes], at its place in the log.
type Note struct {
	Seq  int64
	Data []byte
}

// Lineage returns where the session came from.
func (s *Session) Lineage(ctx context.Context) (l Lineage, err error) {
	pool := s.db.base.Pool
	err = pool.QueryRowContext(ctx, `SELECT name, inherited FROM compactx_children JOIN compactx_sessions ON key = parent WHERE session = $1`, s.key).
		Scan(&l.Parent, &l.Inherited)
	if errors.Is(err, sql.ErrNoRows) {
		return l, nil
	}
	if err == nil {
		l.Notes, err = collect[Note](ctx, pool, `
			SELECT place, body FROM compactx_entries WHERE session = $1 AND shadowed IS NULL AND kind = $2 ORDER BY place`, s.key, kindNote)
	}
	return l, s.db.named(ctx, err)
}

func (n *Note) columns() []any { return []any{&n.Seq, &n.Data} }
