package sqlstore

import (
	"context"
	"database/sql"
	"slices"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/formats"
)

// A Session is one conversation in the store, and a txn.Archive. Its log only
// grows: compacting, pruning and clearing hide messages and delete none.
//
// A Session holds no state of its own. It is safe for concurrent use, and any
// number of them, in any number of processes, may have the same name.
type Session struct {
	db     *DB
	name   string
	key    []byte
	format history.Format
}

// A Route is the model that a session's requests go to.
type Route = history.Route

// SessionOptions say how a new session starts.
type SessionOptions struct {
	// Format is that of each message's Raw. It is nil for a session whose
	// messages have only parts. It never changes, but a session that holds Raw
	// and has none takes the first that it is opened with.
	Format history.Format
	Route  Route
}

func sessionKey(name string) []byte { return subject{"session", name}.column() }

// Session opens the session with the given name, and creates it if need be.
// One that exists keeps its route.
func (db *DB) Session(ctx context.Context, name string, options SessionOptions) (*Session, error) {
	s, err := db.session(ctx, name, options.Format)
	if !errors.Is(err, diag.UnknownSession) {
		return s, err
	}
	err = db.update(ctx, func(tx *sql.Tx) error {
		_, err := create(ctx, tx, name, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return db.session(ctx, name, options.Format)
}

// create adds a session, and reports false if the name is taken.
func create(ctx context.Context, tx *sql.Tx, name string, options SessionOptions) (bool, error) {
	if name == "" {
		return false, diag.New(diag.InvalidOption, "a session needs a name")
	}
	var format string
	if options.Format != nil {
		format = options.Format.Name()
	}
	r := options.Route
	created, err := exec(ctx, tx, `
		INSERT INTO compactx_sessions (key, name, format, provider, model, effort, window_tokens, visible_history)
		VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT visible_history FROM compactx_defaults))
		ON CONFLICT DO NOTHING`,
		sessionKey(name), []byte(name), format, []byte(r.Provider), []byte(r.Model), []byte(r.Effort), r.Window)
	return created > 0, err
}

// OpenSession opens a session that exists, or returns [diag.UnknownSession].
func (db *DB) OpenSession(ctx context.Context, name string) (*Session, error) {
	return db.session(ctx, name, nil)
}

// session opens a session, which must be in the given format unless that is nil.
func (db *DB) session(ctx context.Context, name string, format history.Format) (*Session, error) {
	s := &Session{db: db, name: name, key: sessionKey(name)}
	var stored string
	err := db.base.Pool.QueryRowContext(ctx, `SELECT format FROM compactx_sessions WHERE key = $1`, s.key).Scan(&stored)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, diag.New(diag.UnknownSession, "%q", name)
	} else if err != nil {
		return nil, db.named(ctx, err)
	}
	s.format = format
	if format == nil {
		s.format = formats.Named(stored)
	}
	if stored == "" && format != nil {
		if stored, err = s.adoptFormat(ctx); err != nil {
			return nil, db.named(ctx, err)
		}
	}
	if s.format == nil && stored != "" || s.format != nil && s.format.Name() != stored {
		return nil, diag.New(diag.InvalidOption, "session %q has the format %q", name, stored).
			WithHint("Open it with the format that it was created with.")
	}
	return s, nil
}

// adoptFormat stores the format of s for a session that has none, if its messages
// have Raw: the first release allowed that, and they cannot be compacted without
// one. It returns the name of the format that is stored afterwards.
func (s *Session) adoptFormat(ctx context.Context) (stored string, err error) {
	v, err := s.surface(ctx, s.db.base.Pool)
	if v.Format = nil; err != nil || v.Check() == nil {
		return "", err
	}
	err = s.db.update(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, `UPDATE compactx_sessions SET format = coalesce(nullif(format, ''), $1) WHERE key = $2 RETURNING format`,
			s.format.Name(), s.key).Scan(&stored)
	})
	return stored, err
}

// Sessions returns the name of every session, in order.
func (db *DB) Sessions(ctx context.Context) ([]string, error) {
	return db.names(ctx, `SELECT name FROM compactx_sessions ORDER BY name`)
}

func (db *DB) names(ctx context.Context, query string, args ...any) ([]string, error) {
	var names []string
	for row, err := range stream[nameRow](ctx, db.base.Pool, query, args...) {
		if err != nil {
			return nil, db.named(ctx, err)
		}
		names = append(names, row.name)
	}
	return names, nil
}

type nameRow struct{ name string }

func (r *nameRow) columns() []any { return []any{&r.name} }

// Name returns the name that the session was created with.
func (s *Session) Name() string { return s.name }

// A Status is a session's size and settings.
type Status struct {
	Messages int   `json:"messages"` // that are visible
	Tokens   int   `json:"tokens"`   // an estimate of the visible history, with head and tools
	Route    Route `json:"route"`
	// VisibleHistory is the session's standing consent to summarise without its
	// encrypted reasoning. See proof.Disclosure.
	VisibleHistory bool `json:"visible_history"`
	// Generation is that of a snapshot taken now.
	Generation string `json:"generation"`
}

// Status measures the session. It costs the same however long that is.
func (s *Session) Status(ctx context.Context) (Status, error) {
	status, err := s.status(ctx, s.db.base.Pool)
	return status, s.db.named(ctx, err)
}

func (s *Session) status(ctx context.Context, q querier) (status Status, err error) {
	r := &status.Route
	err = q.QueryRowContext(ctx, `
		SELECT messages, tokens, provider, model, effort, window_tokens, visible_history, seq
		FROM compactx_sessions WHERE key = $1`, s.key).
		Scan(&status.Messages, &status.Tokens, &r.Provider, &r.Model, &r.Effort, &r.Window, &status.VisibleHistory, &status.Generation)
	return status, err
}

// History returns what the model is to be sent.
func (s *Session) History(ctx context.Context) (history.History, error) {
	snapshot, err := s.Snapshot(ctx)
	return snapshot.History, err
}

// Append adds messages to the end of the history: all of them or none. It
// costs the same however long the session is.
//
// In a session that has a format, each message needs its Raw, unless it is
// plain text.
func (s *Session) Append(ctx context.Context, messages ...history.Message) error {
	entries, err := s.entries(kindMessage, messages...)
	if err != nil {
		return err
	}
	return s.edit(ctx, func(e *edit) error { return e.append(ctx, entries) })
}

// AppendTx is [Session.Append] inside a transaction of the host's, on the same
// database. The session is locked until that ends. Roll it back after an error.
func (s *Session) AppendTx(ctx context.Context, tx *sql.Tx, messages ...history.Message) error {
	entries, err := s.entries(kindMessage, messages...)
	if err != nil {
		return err
	}
	return s.db.named(ctx, s.editIn(ctx, tx, func(e *edit) error { return e.append(ctx, entries) }))
}

// SetHead sets the tool declarations and the system prompt. Setting them to
// what they are changes nothing, so a host may do it whenever it starts.
func (s *Session) SetHead(ctx context.Context, tools []byte, head ...history.Message) error {
	entries, err := s.entries(kindHead, head...)
	if err != nil {
		return err
	}
	if len(tools) > 0 {
		entries = append(entries, entry{kind: kindTools, tokens: history.History{Tools: tools}.Tokens(), body: tools})
	}
	return s.edit(ctx, func(e *edit) error {
		old, err := collect[entry](ctx, e.tx, `SELECT `+entryColumns+` FROM compactx_entries
			WHERE session = $1 AND shadowed IS NULL AND kind IN ($2, $3) ORDER BY kind, place`, s.key, kindHead, kindTools)
		if err != nil || slices.EqualFunc(old, entries, func(a, b entry) bool { return a.kind == b.kind && slices.Equal(a.body, b.body) }) {
			return err
		}
		for _, k := range []kind{kindHead, kindTools} {
			if err := e.shadowAll(ctx, k); err != nil {
				return err
			}
		}
		return e.append(ctx, entries)
	})
}

// Clear hides every message. The head, tools and settings stay.
func (s *Session) Clear(ctx context.Context) error {
	return s.edit(ctx, func(e *edit) error { return e.shadowAll(ctx, kindMessage) })
}

// SetRoute records the model that the session's requests go to from now on.
func (s *Session) SetRoute(ctx context.Context, r Route) error {
	return s.db.change(ctx, `
		UPDATE compactx_sessions SET provider = $1, model = $2, effort = $3, window_tokens = $4, seq = seq + 1
		WHERE key = $5 AND (provider, model, effort, window_tokens) <> ($1, $2, $3, $4)`,
		[]byte(r.Provider), []byte(r.Model), []byte(r.Effort), r.Window, s.key)
}
