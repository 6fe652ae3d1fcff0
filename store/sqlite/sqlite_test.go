package sqlite_test

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
)

// ownerPath makes the test binary an owner in that store, until it is killed.
const ownerPath = "COMPACTX_TEST_OWNER"

func TestMain(m *testing.M) {
	if path := os.Getenv(ownerPath); path != "" {
		ctx := context.Background()
		db := testdb.Must(sqlite.Open(ctx, path))
		testdb.Must(db.Acquire(ctx, "never claimed again"))
		testdb.Check(testdb.Must(db.Acquire(ctx, "s")).Append(ctx, note(1, "")))
		testdb.Must(testdb.Must(db.Session(ctx, "s", sqlstore.SessionOptions{})).BeginTurn(ctx))
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
		runtime.KeepAlive(db)
		return
	}
	goleak.VerifyTestMain(m)
}

func note(seq int, text string) marker.Marker {
	return marker.Marker{Version: marker.Version, Source: "s", Seq: uint64(seq), Text: text}
}

// startOwner returns a function that kills the owner.
func startOwner(t *testing.T, path string) (kill func()) {
	cmd := exec.CommandContext(t.Context(), testdb.Must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), ownerPath+"="+path), os.Stderr
	testdb.Must(cmd.StdinPipe())
	out := bufio.NewReader(testdb.Must(cmd.StdoutPipe()))
	testdb.Check(cmd.Start())
	testdb.Must(out.ReadString('\n'))
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

// contents returns the files of a store that hold its data. Reading them drops
// this process's locks on them, so nothing may write afterwards.
func contents(path string) map[string]string {
	files := map[string]string{}
	for _, name := range testdb.Must(filepath.Glob(path + "*")) {
		if data, err := os.ReadFile(name); err == nil && !strings.HasSuffix(name, "-shm") {
			files[name] = string(data)
		}
	}
	return files
}

func TestOwnerLivesExactlyAsLongAsItsProcess(t *testing.T) {
	ctx, path := t.Context(), testdb.SQLite(t)
	kill := startOwner(t, path)
	alias := filepath.Join(t.TempDir(), "alias ?#%.db")
	if os.Symlink(path, alias) != nil {
		alias = path
	}
	db := testdb.Open(t, alias)
	session := testdb.Must(db.OpenSession(ctx, "s"))
	_, err := db.Acquire(ctx, "s")
	testdb.WantCode(t, err, diag.Busy)
	_, err = session.BeginTurn(ctx)
	testdb.WantCode(t, err, diag.Busy)

	kill()
	testdb.Check(testdb.Must(db.Acquire(ctx, "s")).Append(ctx, note(2, "")))
	testdb.Must(session.BeginTurn(ctx))
	for i := range 20 {
		testdb.Check(testdb.Must(db.Acquire(ctx, fmt.Sprint(i))).Release(ctx))
	}
	testdb.Check(db.Close())
	if left := testdb.Must(os.ReadDir(path + "-locks")); len(left) != 1 {
		t.Errorf("lock files are left: %v", left)
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there are no modes")
	}
	path := filepath.Join(t.TempDir(), "state", "a ?#%.db")
	testdb.Must(testdb.Open(t, path).Acquire(t.Context(), "s"))
	files := 0
	testdb.Check(filepath.Walk(filepath.Dir(path), func(name string, info fs.FileInfo, err error) error {
		if files++; err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", name, info.Mode())
		}
		return err
	}))
	if files != 7 {
		t.Errorf("found %d files, want two folders, the store, two side files and two locks", files)
	}
}

func TestPurgedTextIsInNoFile(t *testing.T) {
	ctx, path := t.Context(), testdb.SQLite(t)
	db := testdb.Open(t, path)
	lease := testdb.Must(db.Acquire(ctx, "s"))
	for i := 1; i <= 200; i++ {
		testdb.Check(lease.Append(ctx, note(i, strings.Repeat("a planted secret ", i*i/20+1))))
	}
	if n := testdb.Must(db.Purge(ctx, marker.Purge{})); n != 200 {
		t.Errorf("purged %d, want 200", n)
	}
	for name, data := range contents(path) {
		if strings.Contains(data, "planted") {
			t.Errorf("%s holds the text", name)
		}
	}
}

func TestReadOnlyChangesNothing(t *testing.T) {
	ctx, path := t.Context(), testdb.SQLite(t)
	_, err := sqlite.OpenReadOnly(ctx, path)
	testdb.WantCode(t, err, diag.StoreMissing)
	if _, err := os.Stat(filepath.Dir(path)); err == nil {
		t.Error("the folder was created")
	}
	for _, leave := range []func(){
		startOwner(t, path), // with its log not yet moved into the store
		func() { testdb.Check(testdb.Open(t, path).Close()) },
		func() { testdb.Check(os.Chmod(path, 0o400)) },
	} {
		leave()
		before := contents(path)
		db := testdb.Must(sqlite.OpenReadOnly(ctx, path))
		if markers := testdb.Must(marker.Collect(ctx, db, marker.Query{})); len(markers) != 1 {
			t.Errorf("read %d markers, want 1", len(markers))
		}
		_, err = db.Purge(ctx, marker.Purge{})
		testdb.WantCode(t, err, diag.StoreReadOnly)
		if testdb.Check(db.Close()); !maps.Equal(contents(path), before) {
			t.Error("the files changed")
		}
	}
	_, err = sqlite.Open(ctx, path)
	testdb.WantCode(t, err, diag.StoreReadOnly)
}

func TestStoreThatCannotBeUsedIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		statement string
		damage    func([]byte) []byte
		want      diag.Code
	}{
		"later release": {`INSERT INTO compactx_migrations (version_id, is_applied) VALUES (999, TRUE)`, bytes.Clone, diag.JournalTooNew},
		"another file":  {`SELECT 1`, func([]byte) []byte { return []byte(`[{"role": "user", "content": "hello"}]`) }, diag.JournalCorrupt},
		"cut short":     {`SELECT 1`, func(b []byte) []byte { return b[:5000] }, diag.JournalCorrupt},
		"overwritten":   {`SELECT 1`, func(b []byte) []byte { clear(b[100:4096]); return b }, diag.JournalCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			path := testdb.SQLite(t)
			db := testdb.Open(t, path)
			testdb.Must(db.SQL().ExecContext(t.Context(), c.statement))
			testdb.Check(db.Close())
			testdb.Check(os.WriteFile(path, c.damage(testdb.Must(os.ReadFile(path))), 0o600))
			before := contents(path)
			for _, open := range []func(context.Context, string) (*sqlstore.DB, error){sqlite.Open, sqlite.OpenReadOnly} {
				_, err := open(t.Context(), path)
				testdb.WantCode(t, err, c.want)
			}
			if !maps.Equal(contents(path), before) {
				t.Error("the files changed")
			}
		})
	}
}

func TestFullStoreTakesNothingAndRecovers(t *testing.T) {
	ctx, db := t.Context(), testdb.Open(t, testdb.SQLite(t))
	db.SQL().SetMaxOpenConns(1) // the limit is a connection's
	lease, large := testdb.Must(db.Acquire(ctx, "s")), note(1, strings.Repeat("x", 1<<20))
	testdb.Must(db.SQL().ExecContext(ctx, `PRAGMA max_page_count = 1`))
	testdb.WantCode(t, lease.Append(ctx, large), diag.StoreFull)
	testdb.Must(db.SQL().ExecContext(ctx, `PRAGMA max_page_count = 10000`))
	testdb.Check(lease.Append(ctx, large))
}

// The files in testdata are dumps of stores that earlier schemas wrote. They
// are never regenerated.
func TestEarlierStoresOpen(t *testing.T) {
	for _, version := range []int{1, 3} {
		ctx, path := t.Context(), filepath.Join(t.TempDir(), "store.db")
		pool := testdb.Must(sql.Open("sqlite", path))
		testdb.Must(pool.ExecContext(ctx, string(testdb.Must(os.ReadFile(fmt.Sprintf("testdata/version%d.sql", version))))))
		testdb.Check(pool.Close())

		db := testdb.Open(t, path)
		if v := testdb.Must(marker.Verify(ctx, db)); v.Transactions != 1 || len(v.Findings) > 0 {
			t.Errorf("version %d: the audit found %+v", version, v)
		}
		if markers := testdb.Must(marker.Collect(ctx, db, marker.Query{Source: "session:old", WithText: true})); markers[3].Text != "They agreed." {
			t.Errorf("version %d: the summary is %q", version, markers[3].Text)
		}
		session := testdb.Must(db.Session(ctx, "old", sqlstore.SessionOptions{}))
		testdb.Check(session.Append(ctx, history.Say(history.User, "hello")))
		if _, compacted := testdb.Must(session.History(ctx)).Checkpoint(); compacted != (version > 1) {
			t.Errorf("version %d: the session has a checkpoint: %t", version, compacted)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	existing := testdb.SQLite(b)
	for name, path := range map[string]func() string{
		"new":      func() string { return testdb.SQLite(b) },
		"existing": func() string { return existing },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				testdb.Check(testdb.Must(sqlite.Open(b.Context(), path())).Close())
			}
		})
	}
}
