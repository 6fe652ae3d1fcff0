package postgres_test

import (
	"testing"
	"time"

	"github.com/compactx/compactx/internal/testkit/testdb"
)

// A digest that left out the slower marker would not match the journal afterwards.
func TestSettledWaitsForAMarkerThatCommitsOutOfOrder(t *testing.T) {
	const insert = `INSERT INTO compactx_markers (chain, txn, ends, body) VALUES ('', '', FALSE, '')`
	ctx, db := t.Context(), testdb.Open(t, testdb.Postgres(t))
	slower := testdb.Must(db.SQL().BeginTx(ctx, nil))
	testdb.Must(slower.ExecContext(ctx, insert))
	testdb.Must(db.SQL().ExecContext(ctx, insert))
	time.AfterFunc(100*time.Millisecond, func() { testdb.Check(slower.Commit()) })
	if settled := testdb.Must(db.Settled(ctx)); settled != 2 {
		t.Errorf("%d markers are settled, want 2", settled)
	}
}
