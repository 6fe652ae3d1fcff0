package postgres_test

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/postgres"
	"github.com/compactx/compactx/store/sqlstore"
)

func TestOwnerPastItsLeaseIsFenced(t *testing.T) {
	ctx, name := t.Context(), testdb.Postgres(t)+"&lease=1h" // so that it is not renewed
	stalled, next := testdb.Open(t, name), testdb.Open(t, name)
	session := testdb.Must(stalled.Session(ctx, "s", sqlstore.SessionOptions{}))
	lease, turn := testdb.Must(stalled.Acquire(ctx, session.ID())), testdb.Must(session.BeginTurn(ctx))
	testdb.Must(next.SQL().ExecContext(ctx, `UPDATE compactx_owners SET expires = 0`))

	testdb.Must(next.Acquire(ctx, session.ID()))
	testdb.WantCode(t, lease.Append(ctx, marker.Marker{Source: session.ID(), Seq: 1}), diag.Fenced)
	testdb.WantCode(t, session.Apply(ctx, history.Replacement{ID: uuid.New(), Digest: history.History{}.Digest(0)}), diag.Fenced)

	testdb.Must(testdb.Must(next.OpenSession(ctx, "s")).BeginTurn(ctx))
	testdb.WantCode(t, turn.Append(ctx, history.Say(history.User, "late")), diag.Fenced)
	if status := testdb.Must(session.Status(ctx)); status.Messages != 0 {
		t.Errorf("a fenced owner wrote %d messages", status.Messages)
	}

	testdb.Check(lease.Release(ctx))
	_, err := stalled.Acquire(ctx, session.ID())
	testdb.WantCode(t, err, diag.Busy)
}

func TestLeaseIsRenewedAcrossLostConnections(t *testing.T) {
	application := uuid.NewString()
	ctx, name := t.Context(), testdb.Postgres(t)
	owner, rival := testdb.Open(t, name+"&lease=400ms&application_name="+application), testdb.Open(t, name)
	testdb.Must(owner.Acquire(ctx, "s"))
	testdb.Must(rival.SQL().ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1`, application))
	testdb.Must(rival.SQL().ExecContext(ctx, `UPDATE compactx_owners SET expires = 0`))

	for expires, deadline := 0, time.Now().Add(time.Minute); expires == 0; time.Sleep(10 * time.Millisecond) {
		testdb.Check(rival.SQL().QueryRowContext(ctx, `SELECT expires FROM compactx_owners`).Scan(&expires))
		if time.Now().After(deadline) {
			t.Fatal("the lease was never renewed")
		}
	}
}

func TestReadOnlyCreatesNothing(t *testing.T) {
	ctx, name := t.Context(), testdb.Postgres(t)
	for range 2 {
		_, err := postgres.OpenReadOnly(ctx, name)
		testdb.WantCode(t, err, diag.StoreMissing)
	}
	_, err := postgres.Open(ctx, name+"&default_transaction_read_only=on")
	testdb.WantCode(t, err, diag.StoreReadOnly)

	testdb.Open(t, name)
	db := testdb.Must(postgres.OpenReadOnly(ctx, name))
	defer db.Close()
	testdb.Must(db.Heads(ctx))
	_, err = db.Acquire(ctx, "s")
	testdb.WantCode(t, err, diag.StoreReadOnly)
}

func TestNoErrorHoldsThePassword(t *testing.T) {
	const password = "hunter2"
	refuses := func(t *testing.T, name string, want diag.Code) {
		_, err := postgres.Open(t.Context(), name)
		testdb.WantCode(t, err, want)
		for ; err != nil; err = errors.Unwrap(err) {
			if text := fmt.Sprintf("%+v", err); strings.Contains(text, password) {
				t.Fatal(text)
			}
		}
	}
	listener := testdb.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() { // it hangs up on everyone
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	base := "postgres://me:" + password + "@" + listener.Addr().String() + "/db"
	refuses(t, base, diag.JournalFailed)
	refuses(t, base+"?sslmode="+password, diag.InvalidOption)
	refuses(t, base+"?lease=1", diag.InvalidOption)
	refuses(t, strings.Replace(base, password, "%zz"+password, 1), diag.InvalidOption)

	t.Run("unknown user", func(t *testing.T) {
		u := testdb.Must(url.Parse(testdb.Postgres(t)))
		u.User = url.UserPassword("nobody", password)
		refuses(t, u.String(), diag.JournalFailed)
	})
}
