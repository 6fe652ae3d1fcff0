package sqlstore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/sqlstore"
)

func eachSize(b *testing.B, sizes []int, run func(b *testing.B, db *sqlstore.DB, size int)) {
	for _, kind := range []struct {
		name  string
		store func(testing.TB) string
	}{{"sqlite", testdb.SQLite}, {"postgres", testdb.Postgres}} {
		for _, size := range sizes {
			b.Run(fmt.Sprint(kind.name, "/", size), func(b *testing.B) { run(b, testdb.Open(b, kind.store(b)), size) })
		}
	}
}

// BenchmarkRead puts half of the transactions on one source, as the worst case
// for a planner is a source with many markers, all of them old.
func BenchmarkRead(b *testing.B) {
	eachSize(b, []int{2, 100_000}, func(b *testing.B, db *sqlstore.DB, size int) {
		ctx := b.Context()
		markers := transaction("busy", marker.Marker{})
		write(ctx, db, markers...)
		write(ctx, db, transaction("other", marker.Marker{})[:5]...)
		for first, rows := range []int{6, 5} {
			testdb.Must(db.SQL().ExecContext(ctx, `
				WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < $1)
				INSERT INTO compactx_markers (chain, txn, family, ends, body)
				SELECT chain, $2, family, ends, body FROM copies CROSS JOIN compactx_markers
				WHERE n < $1 AND id > $3 AND id <= $4`, size/2, []byte("a copy"), first*6, first*6+rows))
		}
		testdb.Must(db.SQL().ExecContext(ctx, `ANALYZE compactx_markers`))
		for name, q := range map[string]marker.Query{
			"source":   {Source: "busy", Last: 1},
			"txn":      {Txn: markers[0].Txn, WithText: true},
			"family":   {Family: history.Sum("busy"), Last: 1, WithText: true},
			"unclosed": {Unclosed: true},
			"ends":     {Ends: true},
			"all":      {},
		} {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					for _, err := range db.Read(ctx, q) {
						testdb.Check(err)
					}
				}
			})
		}
	})
}

func BenchmarkAppendAndMeasure(b *testing.B) {
	message := say(strings.Repeat("A message of about a hundred tokens. ", 12))
	eachSize(b, []int{10, 50_000}, func(b *testing.B, db *sqlstore.DB, size int) {
		ctx := b.Context()
		s := testdb.Must(db.Session(ctx, "s", sqlstore.SessionOptions{}))
		testdb.Check(s.Append(ctx, slices.Repeat(message, size)...))
		for b.Loop() {
			testdb.Check(s.Append(ctx, message...))
			testdb.Must(s.Status(ctx))
		}
	})
}
