package sqlstore_test

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// transaction returns the markers of a compaction in one call, following prev.
func transaction(source string, prev marker.Marker) []marker.Marker {
	call := &marker.Call{Number: 1, Purpose: marker.PurposeFinal, Model: "m", Family: history.Sum(source), Key: history.Sum(rand.Text())}
	markers := []marker.Marker{
		{Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{Strategy: "tree", Budget: 16}},
		{Event: fsm.Finalize, State: fsm.Final},
		{Event: fsm.Dispatch, State: fsm.Final, Call: call},
		{Event: fsm.Settle, State: fsm.Final, Call: call, Text: "summary \x00\xff"},
		{Event: fsm.Decide, State: fsm.Committing, Decision: &marker.Decision{Target: 1}, Text: "checkpoint"},
		{Event: fsm.Applied, State: fsm.Committed, Outcome: &marker.Outcome{}},
	}
	id := uuid.New()
	for i, m := range markers {
		m.Source, m.Txn, m.Time = source, id, epoch.Add(time.Duration(prev.Seq))
		prev = testdb.Must(marker.Seal(m, prev))
		markers[i] = prev
	}
	return markers
}

func write(ctx context.Context, j txn.Journal, markers ...marker.Marker) {
	lease := testdb.Must(j.Acquire(ctx, markers[0].Source))
	for _, m := range markers {
		testdb.Check(lease.Append(ctx, m))
	}
	testdb.Check(lease.Release(ctx))
}

func TestEveryQueryAndPurgeAgreesWithMemory(t *testing.T) {
	var long strings.Builder // too long for an index, however it is compressed
	for range 400 {
		long.WriteString(rand.Text())
	}
	sources := []string{"plain", "nul\x00 \xff", "nul\x00 \xfe", long.String()}
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, db, memory := t.Context(), testdb.Open(t, name), &store.Memory{}
		var all []marker.Marker
		var heads []marker.Head
		last := map[string]marker.Marker{}
		for round := range 3 {
			for i, source := range sources {
				markers := transaction(source, last[source])
				if round == 2 { // leave some open, at different steps
					markers = markers[:6-i]
					heads = append(heads, marker.Head{Source: source, Seq: uint64(12 + len(markers))})
				}
				write(ctx, db, markers...)
				write(ctx, memory, markers...)
				all, last[source] = append(all, markers...), markers[len(markers)-1]
			}
		}
		slices.SortFunc(heads, func(a, b marker.Head) int { return strings.Compare(a.Source, b.Source) })
		if got := testdb.Must(db.Heads(ctx)); !slices.Equal(got, heads) {
			t.Errorf("heads are %.20v, want %.20v", got, heads)
		}

		random := mathrand.New(mathrand.NewPCG(1, 2))
		for _, purge := range []marker.Purge{{Source: "none"}, {Txn: all[0].Txn}, {Before: epoch.Add(4)}, {Source: sources[1]}, {}} {
			if got, want := testdb.Must(db.Purge(ctx, purge)), testdb.Must(memory.Purge(ctx, purge)); got != want {
				t.Errorf("%+v purged %d, want %d", purge, got, want)
			}
			for bits := range 1 << 7 {
				m := all[random.IntN(len(all))]
				q := marker.Query{Ends: bits&1 != 0, Unclosed: bits&2 != 0, WithText: bits&4 != 0, Last: bits & 8 / 4}
				if bits&16 != 0 {
					q.Source = m.Source
				}
				if bits&32 != 0 {
					q.Txn = m.Txn
				}
				if bits&64 != 0 {
					q.Family = history.Sum(m.Source)
				}
				if got, want := testdb.Must(marker.Collect(ctx, db, q)), testdb.Must(marker.Collect(ctx, memory, q)); !reflect.DeepEqual(got, want) {
					t.Fatalf("%.20v selects %d markers that differ from the %d wanted", q, len(got), len(want))
				}
			}
		}
		left := slices.DeleteFunc(testdb.Must(marker.Collect(ctx, db, marker.Query{WithText: true})), func(m marker.Marker) bool { return m.Text == "" })
		if len(left) != 1 || left[0].State != fsm.Committing || !left[0].Intact() {
			t.Errorf("text is left in %+v, want only the checkpoint that is committing", left)
		}
	})
}

func TestLongReadKeepsOrderAndGoesOnPastDamage(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, db := t.Context(), testdb.Open(t, name)
		markers := make([]marker.Marker, 40)
		for i := range markers {
			markers[i] = marker.Marker{Version: marker.Version, Source: "s", Seq: uint64(i + 1), Text: strings.Repeat("x", 100_000)}
		}
		write(ctx, db, markers...)
		testdb.Must(db.SQL().ExecContext(ctx, `UPDATE compactx_markers SET body = $1 WHERE id = 7`, []byte("{")))

		seq := uint64(0)
		for m, err := range db.Read(ctx, marker.Query{WithText: true}) {
			if seq++; seq == 7 {
				testdb.WantCode(t, err, diag.JournalCorrupt)
			} else if err != nil || m.Seq != seq {
				t.Fatalf("read marker %d, %v; want %d", m.Seq, err, seq)
			}
		}
		if seq != 40 {
			t.Errorf("read %d markers, want 40", seq)
		}
		for _, err := range db.Read(ctx, marker.Query{WithText: true}) {
			testdb.Check(err)
			break
		}
		if n := db.SQL().Stats().InUse; n != 0 {
			t.Errorf("a read that stopped early keeps %d connections", n)
		}
	})
}

func TestOneOwnerAmongHandles(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, first, second := t.Context(), testdb.Open(t, name), testdb.Open(t, name)
		markers := transaction("s", marker.Marker{})
		old := testdb.Must(first.Acquire(ctx, "s"))
		_, err := second.Acquire(ctx, "s")
		testdb.WantCode(t, err, diag.Busy)

		testdb.Check(first.Close())
		next := testdb.Must(second.Acquire(ctx, "s"))
		if next.Epoch() <= old.Epoch() {
			t.Errorf("epoch %d follows %d", next.Epoch(), old.Epoch())
		}
		testdb.WantCode(t, old.Append(ctx, markers[0]), diag.Fenced)
		testdb.WantCode(t, next.Append(ctx, markers[1]), diag.Fenced)
		testdb.Check(next.Append(ctx, markers[0]))
		if got := testdb.Must(marker.Collect(ctx, second, marker.Query{})); len(got) != 1 {
			t.Errorf("%d markers are stored, want 1", len(got))
		}
	})
}

func TestSimultaneousFirstOpensElectOneOwner(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		outcomes := make([]diag.Code, 8)
		var opens sync.WaitGroup
		for i := range outcomes {
			opens.Go(func() {
				_, err := testdb.Open(t, name).Acquire(t.Context(), "s")
				outcomes[i] = diag.CodeOf(err)
			})
		}
		opens.Wait()
		slices.Sort(outcomes)
		if want := append([]diag.Code{""}, slices.Repeat([]diag.Code{diag.Busy}, 7)...); !slices.Equal(outcomes, want) {
			t.Errorf("outcomes are %q", outcomes)
		}
	})
}
