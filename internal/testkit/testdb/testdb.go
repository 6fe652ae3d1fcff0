// Package testdb gives a test an empty store of each kind.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/store/postgres"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
)

// Each runs test with the name of a new SQLite store, and then with that of a
// new PostgreSQL one.
func Each(t *testing.T, test func(t *testing.T, name string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite returns the path of a store that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "state", "store.db") }

// Postgres returns the URL of an empty schema on the server that
// COMPACTX_TEST_POSTGRES names. Without one, it skips the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server := os.Getenv("COMPACTX_TEST_POSTGRES")
	if server == "" {
		t.Skip("COMPACTX_TEST_POSTGRES is not set")
	}
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal("COMPACTX_TEST_POSTGRES is not a URL")
	}
	run := func(statement string) {
		pool, err := sql.Open("pgx", server)
		if err == nil {
			defer pool.Close()
			_, err = pool.ExecContext(context.Background(), statement)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	schema := "test_" + strings.ToLower(rand.Text())
	run(`CREATE SCHEMA ` + schema)
	t.Cleanup(func() { run(`DROP SCHEMA ` + schema + ` CASCADE`) })
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

// Open opens a store by its path or URL, until the test ends.
func Open(t testing.TB, name string) *sqlstore.DB {
	t.Helper()
	open := sqlite.Open
	if postgres.IsURL(name) {
		open = postgres.Open
	}
	db, err := open(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() }) // the test may have closed it, or stopped its server
	return db
}

// Must is [Check] for a step that returns a value.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check panics, with the driver's own words, if a step that is not under test fails.
func Check(err error) {
	if err != nil {
		panic(fmt.Sprintf("%v: %v", err, errors.Unwrap(err)))
	}
}

// WantCode ends the test unless err has the code.
func WantCode(t testing.TB, err error, want diag.Code) {
	t.Helper()
	if diag.CodeOf(err) != want {
		t.Fatalf("got %v, want %s", err, string(want))
	}
}
