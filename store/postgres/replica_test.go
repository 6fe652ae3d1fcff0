//go:build linux

package postgres_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"go.uber.org/goleak"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/postgres"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

var rounds = flag.Int("rounds", 1, "of faults in TestReplicas; with 0 it only measures")

const (
	replicaURL = "COMPACTX_TEST_REPLICA" // makes the test binary a replica
	replicas   = 4
	sessions   = 200
	lease      = 500 * time.Millisecond
)

func TestMain(m *testing.M) {
	if name := os.Getenv(replicaURL); name != "" {
		serve(name)
	}
	goleak.VerifyTestMain(m)
}

// serve appends to sessions and compacts them until it is killed, and prints
// what it was told of each step.
func serve(name string) {
	ctx := context.Background()
	db, err := postgres.Open(ctx, name)
	for ; err != nil; db, err = postgres.Open(ctx, name) {
		time.Sleep(50 * time.Millisecond)
	}
	engine := testdb.Must(txn.New(db, extractive.Summarizer{}))
	forever := func(step func(*sqlstore.Session) error) {
		for {
			session, err := db.OpenSession(ctx, fmt.Sprint(mathrand.IntN(sessions)))
			if err == nil {
				err = step(session)
			}
			if err != nil {
				fmt.Println("failed", string(diag.CodeOf(err)))
				time.Sleep(10 * time.Millisecond)
			}
		}
	}
	go forever(func(session *sqlstore.Session) error {
		id := rand.Text()
		err := session.Append(ctx, history.Say(history.Assistant, id+strings.Repeat(" and so on", 100)))
		if err == nil {
			fmt.Println("appended", id)
		}
		return err
	})
	compact := func(session *sqlstore.Session) error {
		result, err := engine.Compact(ctx, session, txn.Options{TargetWindow: 8000, KeepTokens: 300})
		if result.Committed() {
			fmt.Println("committed", result.ID)
			fmt.Println("compacted", session.Name())
		} else if errors.Is(err, diag.Fenced) {
			fmt.Println("fenced", result.ID)
		}
		return err
	}
	go forever(compact)
	forever(compact)
}

// A fleet is the replicas, and all that they have printed.
type fleet struct {
	url       string
	processes [replicas]*exec.Cmd
	readers   [replicas]sync.WaitGroup

	mu   sync.Mutex
	said map[string]map[string]int // by a line's first word, and then its second
}

func (f *fleet) start(i int) {
	cmd := exec.Command(testdb.Must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), replicaURL+"="+f.url), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	lines := bufio.NewScanner(testdb.Must(cmd.StdoutPipe()))
	testdb.Check(cmd.Start())
	f.processes[i] = cmd
	f.readers[i].Go(func() {
		for lines.Scan() {
			verb, object, _ := strings.Cut(lines.Text(), " ")
			f.mu.Lock()
			f.said[verb][object]++
			f.mu.Unlock()
		}
	})
}

func (f *fleet) kill(t *testing.T, i int) {
	if cmd := f.processes[i]; cmd.ProcessState == nil {
		_ = cmd.Process.Kill() // if it is dead already, its status says why
		f.readers[i].Wait()
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Errorf("a replica ended by itself: %v", err)
		}
	}
}

func (f *fleet) count(verb string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.said[verb])
}

// progress waits for more commits.
func (f *fleet) progress(t *testing.T, commits int) {
	for goal, deadline := f.count("committed")+commits, time.Now().Add(2*time.Minute); f.count("committed") < goal; {
		if time.Sleep(5 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the replicas have stopped committing")
		}
	}
}

// pause stops a replica for longer than its lease, and lets the others take over.
func (f *fleet) pause(t *testing.T, i int) {
	testdb.Check(f.processes[i].Process.Signal(syscall.SIGSTOP))
	time.Sleep(lease)
	f.progress(t, sessions/2)
	testdb.Check(f.processes[i].Process.Signal(syscall.SIGCONT))
	f.progress(t, 20)
}

func TestReplicas(t *testing.T) {
	testdb.Postgres(t)                                           // skips where there is no PostgreSQL; this test restarts it, so it has its own
	folder := testdb.Must(os.MkdirTemp("", "compactx-replicas")) //nolint:usetesting // the server's user cannot enter t.TempDir
	server := func(action string) string {
		return strings.TrimSpace(string(testdb.Must(exec.Command("../../.ci/postgres", action, folder).Output())))
	}
	ctx, name := t.Context(), server("start")
	defer server("stop")
	db := testdb.Open(t, name)
	for i := range sessions {
		testdb.Must(db.Session(ctx, fmt.Sprint(i), sqlstore.SessionOptions{}))
	}
	testdb.Check(db.Close())

	f := &fleet{url: name + "&lease=" + lease.String(), said: map[string]map[string]int{
		"appended": {}, "committed": {}, "compacted": {}, "fenced": {}, "failed": {}}}
	began := time.Now()
	for i := range replicas {
		f.start(i)
		defer f.kill(t, i)
	}
	for range *rounds {
		for i := range replicas {
			f.progress(t, 20)
			f.kill(t, i)
			f.start(i)
		}
		f.pause(t, 0)
		server("restart")
		f.progress(t, 20)
	}
	for i := 0; *rounds > 0 && f.count("fenced") == 0; i++ { // a pause may fall between transactions
		if f.pause(t, i%replicas); i == 50 {
			t.Fatal("no owner was ever fenced")
		}
	}
	for f.count("compacted") < sessions {
		f.progress(t, 20)
	}
	for i := range replicas {
		f.kill(t, i)
	}
	elapsed := time.Since(began)
	t.Logf("%d commits (%.0f a second) and %d appends in %s; %d fenced; failures: %v", f.count("committed"),
		float64(f.count("committed"))/elapsed.Seconds(), f.count("appended"), elapsed.Round(time.Second), f.count("fenced"), f.said["failed"])

	db = testdb.Open(t, name)
	defer db.Close()
	stored := map[string]int{}
	for i := range sessions {
		tally(ctx, db, testdb.Must(db.OpenSession(ctx, fmt.Sprint(i))), stored)
	}
	audit(t, db, f, stored)
}

// tally closes what the replicas left open on a session, and counts its
// messages and checkpoints by their IDs.
func tally(ctx context.Context, db *sqlstore.DB, session *sqlstore.Session, stored map[string]int) {
	_, err := txn.Recover(ctx, db, session)
	for ; errors.Is(err, diag.Busy); _, err = txn.Recover(ctx, db, session) {
		time.Sleep(lease / 4)
	}
	testdb.Check(err)
	visit := func(m history.Message) {
		id, _, _ := strings.Cut(m.Parts[0].Text, " ")
		if txn, ok := history.CheckpointID(m.Parts[0].Text); ok {
			id = txn.String()
		}
		stored[id]++
	}
	testdb.Check(session.Replaced(ctx, visit))
	for _, m := range testdb.Must(session.History(ctx)).Messages {
		visit(m)
	}
}

func audit(t *testing.T, db *sqlstore.DB, f *fleet, stored map[string]int) {
	for id, n := range stored {
		if n > 1 {
			t.Errorf("%s is stored %d times", id, n)
		}
	}
	for _, verb := range []string{"appended", "committed"} {
		for id := range f.said[verb] {
			if stored[id] == 0 {
				t.Errorf("%s was %s, and is lost", id, verb)
			}
		}
	}
	epochs, recovered := map[string]uint64{}, 0
	for _, m := range testdb.Must(marker.Collect(t.Context(), db, marker.Query{})) {
		if m.Epoch < epochs[m.Source] {
			t.Errorf("marker %d of %s is from a fenced owner", m.Seq, m.Source)
		}
		if epochs[m.Source] = m.Epoch; !m.State.Closed() {
			continue
		}
		if applied := stored[m.Txn.String()] > 0; applied != (m.State == fsm.Committed) {
			t.Errorf("transaction %s is %s, and its checkpoint is stored: %t", m.Txn, m.State, applied)
		}
		if m.Outcome.Recovered {
			recovered++
		}
	}
	v := testdb.Must(marker.Verify(t.Context(), db))
	if t.Logf("%d transactions, %d closed by a later owner", v.Transactions, recovered); len(v.Findings) > 0 || v.Unclosed > 0 {
		t.Errorf("the audit found %+v", v)
	}
}
