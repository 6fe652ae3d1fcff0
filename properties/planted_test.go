package properties_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/properties"
	"github.com/compactx/compactx/txn"
)

// A bug is one that hosts write into their storage.
type bug string

const (
	sound             bug = "none"
	notDurable        bug = "an Apply that is acknowledged before it is written"
	idsInMemory       bug = "applied IDs that are kept only in memory"
	notAtomic         bug = "a delete and an insert in two transactions"
	commitMisreported bug = "a failed COMMIT reported as write-failed"
	readThenWrite     bug = "an append lost between two transactions"
	lockInMemory      bug = "a lock that holds in only one process"
	tornRead          bug = "a snapshot in two queries"
	errorSwallowed    bug = "a failed insert that goes unnoticed"
	spanUnchecked     bug = "a span that is not checked"
	notIdempotent     bug = "an Apply that cannot be repeated"
	tailDropped       bug = "messages dropped that came after the snapshot"
	boundKept         bug = "signed thinking kept after the checkpoint"
)

// A table keeps a history as its rows: the head in the first, then one for each message.
type table struct {
	db  *sql.DB
	id  string
	bug bug
	// locking is a statement that starts each transaction, on a database that needs one.
	locking string

	mu      sync.Mutex // for all that follows, and for lockInMemory
	applied []uuid.UUID
	cached  *history.History // what notDurable has yet to write
	seen    int              // messages in the first snapshot
}

type querier interface {
	Query(string, ...any) (*sql.Rows, error)
}

func (t *table) rows(q querier, limit string) (messages [][]history.Message, _ error) {
	rows, err := q.Query(`SELECT body FROM rows WHERE chat = $1 ORDER BY id `+limit, t.id)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var body []byte
		var row []history.Message
		err = errors.Join(err, rows.Scan(&body), json.Unmarshal(body, &row))
		messages = append(messages, row)
	}
	return messages, errors.Join(err, rows.Err())
}

func (t *table) load(q querier) (history.History, error) {
	rows, err := t.rows(q, "")
	if len(rows) == 0 {
		return history.History{}, err
	}
	return history.History{Head: rows[0], Messages: slices.Concat(rows[1:]...)}, err
}

func (t *table) insert(tx *sql.Tx, rows ...[]history.Message) error {
	for _, row := range rows {
		_, err := tx.Exec(`INSERT INTO rows (chat, body) VALUES ($1, $2)`, t.id, testdb.Must(json.Marshal(row)))
		if err != nil && t.bug != errorSwallowed {
			return err
		}
	}
	return nil
}

func (t *table) clear(tx *sql.Tx) error {
	_, err := tx.Exec(`DELETE FROM rows WHERE chat = $1`, t.id)
	return err
}

func (t *table) fill(tx *sql.Tx, h history.History) error {
	return t.insert(tx, append([][]history.Message{h.Head}, slices.Collect(slices.Chunk(h.Messages, 3))...)...)
}

func (t *table) write(change func(*sql.Tx) error) error {
	tx, err := t.db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if t.locking != "" {
		if _, err := tx.Exec(t.locking); err != nil {
			return err
		}
	}
	if err := change(tx); err != nil {
		return err
	}
	if err = tx.Commit(); err != nil && t.bug == commitMisreported {
		return diag.Wrap(err, diag.WriteFailed, "")
	}
	return err
}

func (t *table) store(h history.History) error {
	return t.write(func(tx *sql.Tx) error { return errors.Join(t.clear(tx), t.fill(tx, h)) })
}

func (t *table) lock() (unlock func()) {
	if t.bug == readThenWrite {
		return func() {}
	}
	t.mu.Lock()
	return t.mu.Unlock
}

// flush writes what notDurable holds. The caller has the lock.
func (t *table) flush() {
	if t.cached != nil && t.store(*t.cached) == nil {
		t.cached = nil
	}
}

func (t *table) set(h history.History) error {
	defer t.lock()()
	t.flush()
	return t.store(h)
}

func (t *table) append(messages ...history.Message) error {
	defer t.lock()()
	t.flush()
	return t.write(func(tx *sql.Tx) error { return t.insert(tx, messages) })
}

func (t *table) ID() string { return t.id }

func (t *table) Snapshot(context.Context) (txn.Snapshot, error) {
	defer t.lock()()
	t.flush()
	h, err := t.load(t.db)
	if t.bug == tornRead && err == nil {
		var rest [][]history.Message
		rest, err = t.rows(t.db, "LIMIT 1000 OFFSET 2")
		h.Messages = slices.Concat(h.Messages[:min(3, len(h.Messages))], slices.Concat(rest...))
	}
	if t.bug == tailDropped && t.seen == 0 {
		t.seen = len(h.Messages)
	}
	return txn.Snapshot{History: h}, err
}

func (t *table) replaced(q querier, r history.Replacement) (history.History, error) {
	before, err := t.load(q)
	switch {
	case err != nil:
		return before, err
	case before.Holds(r) && (t.bug == notIdempotent || t.bug == idsInMemory):
		return before, diag.SourceChanged
	case t.bug == spanUnchecked && r.Count <= len(before.Messages):
		r.Digest = before.Digest(r.Count)
	case t.bug == tailDropped && !before.Holds(r):
		before.Messages = before.Messages[:min(t.seen, len(before.Messages))]
	}
	after, err := before.Replace(r)
	if t.bug == boundKept && err == nil && !before.Holds(r) {
		after.Messages = append(after.Messages[:1], before.Messages[r.Count:]...)
	}
	return after, err
}

func (t *table) Apply(_ context.Context, r history.Replacement) error {
	defer t.lock()()
	t.flush()
	if slices.Contains([]bug{notDurable, readThenWrite, lockInMemory}, t.bug) {
		after, err := t.replaced(t.db, r)
		if err == nil && t.bug == notDurable {
			t.cached = &after
		} else if err == nil {
			err = t.store(after)
		}
		return err
	}
	if t.bug == idsInMemory && slices.Contains(t.applied, r.ID) {
		return nil
	}
	var after history.History
	err := t.write(func(tx *sql.Tx) (err error) {
		if after, err = t.replaced(tx, r); err == nil {
			err = t.clear(tx)
		}
		if err != nil || t.bug == notAtomic {
			return err
		}
		return t.fill(tx, after)
	})
	if err == nil && t.bug == notAtomic {
		err = t.write(func(tx *sql.Tx) error { return t.fill(tx, after) })
	}
	if err == nil {
		t.applied = append(t.applied, r.ID)
	}
	return err
}

func planted(t *testing.T, b bug) properties.Database {
	db := testdb.Open(t, testdb.SQLite(t)).SQL()
	testdb.Must(db.ExecContext(t.Context(), `CREATE TABLE rows (id INTEGER PRIMARY KEY, chat TEXT, body BLOB)`))
	return tables(db, b, "")
}

func tables(db *sql.DB, b bug, locking string) properties.Database {
	return properties.Database{DB: db, Open: func(db *sql.DB, id string) (properties.Subject, error) {
		source := &table{db: db, id: id, bug: b, locking: locking}
		return properties.Subject{Source: source, Append: source.append, Set: source.set}, nil
	}}
}

func TestCheckDatabaseCatches(t *testing.T) {
	for b, want := range map[bug]string{
		notDurable:        "after Apply and a restart, the messages are wrong: 8 messages, want 5",
		idsInMemory:       "Apply of the same replacement after a restart: source-changed",
		notAtomic:         "after a crash at statement 5 (BEGIN) of Apply, the messages are wrong: 0 messages",
		commitMisreported: "(COMMIT) of Apply, it answered write-failed",
		readThenWrite:     "Append",
		lockInMemory:      "after Append by another process before statement 2 (BEGIN) of Apply, the messages are wrong",
		tornRead:          "Apply by another process before statement 2",
		errorSwallowed:    "which returned nil",
		spanUnchecked:     "Apply after an edit inside the span gave <nil>",
		notIdempotent:     "Apply of the same replacement again: source-changed",
		tailDropped:       "\n\tmissing #5 user: {",
		boundKept:         "\n\textra   #2 assistant: {\"kind\":\"reasoning\"",
	} {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel() // most of its time is spent waiting for locks
			catches(t, want, properties.CheckDatabase(t.Context(), anthropic.Format, planted(t, b)))
		})
	}
}

func TestCheckDatabasePassesSoundStorage(t *testing.T) {
	for _, b := range []bug{sound, lockInMemory} {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel()
			db := planted(t, b)
			db.OneProcess = b == lockInMemory
			conforms(t, properties.CheckDatabase(t.Context(), anthropic.Format, db))
		})
	}
}

// What is sound on SQLite loses an append on PostgreSQL, whose writers overlap.
func TestCheckDatabaseCatchesAMissingLockOnPostgres(t *testing.T) {
	db := testdb.Open(t, testdb.Postgres(t)).SQL()
	testdb.Must(db.ExecContext(t.Context(), `CREATE TABLE rows (id SERIAL PRIMARY KEY, chat TEXT, body BYTEA)`))
	catches(t, "after Append by another process before statement 3 (DELETE", properties.CheckDatabase(t.Context(), nil, tables(db, sound, "")))
	conforms(t, properties.CheckDatabase(t.Context(), nil, tables(db, sound, `LOCK TABLE rows IN EXCLUSIVE MODE`)))
}
