package properties

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// racers is how many goroutines try at once what only one should manage.
const racers = 8

// CheckJournal returns all that j gets wrong of [txn.Journal], or nil. It leaves
// markers of a few new sources in j. It cannot see whether a write is durable,
// or whether the lease of a dead process lapses.
func CheckJournal(ctx context.Context, j txn.Journal) error {
	c := journalCheck{ctx: ctx, journal: j}
	c.leases()
	c.race()
	c.fence()
	c.queries()
	return c.err()
}

type journalCheck struct {
	report
	ctx     context.Context
	journal txn.Journal
}

func newSourceID() string { return "conformance:" + uuid.NewString() }

// with runs use under a new lease on source.
func (c *journalCheck) with(source string, use func(txn.Lease)) {
	if lease, err := c.journal.Acquire(c.ctx, source); c.succeeded(err, "Acquire of a source with no owner") {
		use(lease)
		c.succeeded(lease.Release(c.ctx), "Release")
	}
}

func (c *journalCheck) busy(source, when string) {
	lease, err := c.journal.Acquire(c.ctx, source)
	c.expect(errors.Is(err, diag.Busy), "Acquire %s gave %v, not busy", when, err)
	if err == nil {
		c.succeeded(lease.Release(c.ctx), "Release")
	}
}

func (c *journalCheck) leases() {
	source := newSourceID()
	c.with(source, func(first txn.Lease) {
		c.busy(source, "of an owned source")
		c.with(newSourceID(), func(txn.Lease) {})
		c.succeeded(first.Release(c.ctx), "Release")
		c.with(source, func(second txn.Lease) {
			c.expect(second.Epoch() > first.Epoch(), "epoch %d follows epoch %d", second.Epoch(), first.Epoch())
			c.succeeded(first.Release(c.ctx), "a second Release")
			c.busy(source, "after an earlier owner's second Release")
		})
	})
}

func (c *journalCheck) race() {
	source, leases := newSourceID(), make([]txn.Lease, racers)
	var group sync.WaitGroup
	for i := range leases {
		group.Go(func() {
			if lease, err := c.journal.Acquire(c.ctx, source); err == nil {
				leases[i] = lease
			}
		})
	}
	group.Wait()
	leases = slices.DeleteFunc(leases, func(l txn.Lease) bool { return l == nil })
	c.expect(len(leases) == 1, "%d of %d racing owners got the lease", len(leases), racers)
	for _, lease := range leases {
		c.succeeded(lease.Release(c.ctx), "Release")
	}
}

func (c *journalCheck) fence() {
	source := newSourceID()
	var taken []marker.Marker
	fenced := func(lease txn.Lease, m marker.Marker, what string) {
		err := lease.Append(c.ctx, m)
		c.expect(errors.Is(err, diag.Fenced), "Append %s gave %v, not fenced", what, err)
	}
	c.with(source, func(first txn.Lease) {
		markers := sample(source, first.Epoch())
		taken = markers[:1]
		c.succeeded(first.Append(c.ctx, markers[0]), "Append")
		fenced(first, markers[0], "of a marker again")
		fenced(first, markers[2], "that skips a marker")
		c.succeeded(first.Release(c.ctx), "Release")
		fenced(first, markers[1], "under a released lease")
		c.with(source, func(txn.Lease) { fenced(first, markers[1], "under an earlier lease") })
	})
	c.selects(marker.Query{Source: source}, "a source, after appends that were fenced", taken)
}

func (c *journalCheck) queries() {
	var a, b []marker.Marker // a ends open, and b closed
	first, second := newSourceID(), newSourceID()
	c.with(first, func(la txn.Lease) {
		c.with(second, func(lb txn.Lease) {
			a, b = sample(first, la.Epoch()), sample(second, lb.Epoch())[:5]
			for i := range a {
				c.succeeded(la.Append(c.ctx, a[i]), "Append")
				if i < len(b) {
					c.succeeded(lb.Append(c.ctx, b[i]), "Append")
				}
			}
		})
	})
	if a == nil {
		return
	}
	c.selects(marker.Query{Source: first}, "a source", a)
	c.selects(marker.Query{Source: first, WithText: true}, "a source with its text", a)
	c.selects(marker.Query{Txn: a[0].Txn}, "a transaction", a[:5])
	c.selects(marker.Query{Source: second, Txn: a[0].Txn}, "another source's transaction", nil)
	c.selects(marker.Query{Source: first, Last: 2}, "the last two", a[len(a)-2:])
	c.selects(marker.Query{Source: first, Ends: true}, "the ends", []marker.Marker{a[0], a[4], a[5]})
	c.selects(marker.Query{Family: a[3].Call.Family, Last: 1}, "a family", a[3:4])
	c.selects(marker.Query{Source: first, Unclosed: true}, "what is unclosed", a[len(a)-1:])
	c.selects(marker.Query{Source: second, Unclosed: true}, "what is unclosed of a closed source", nil)

	all, err := marker.Collect(c.ctx, c.journal, marker.Query{Ends: true})
	all = slices.DeleteFunc(all, func(m marker.Marker) bool { return m.Source != first && m.Source != second })
	c.same(all, err, marker.Query{}, "two sources", []marker.Marker{a[0], b[0], a[4], b[4], a[5]})

	for _, err := range c.journal.Read(c.ctx, marker.Query{Source: first}) {
		c.succeeded(err, "Read")
		break
	}
	c.selects(marker.Query{Source: second}, "a source, after a read that stopped early", b)
}

func (c *journalCheck) selects(q marker.Query, what string, want []marker.Marker) {
	got, err := marker.Collect(c.ctx, c.journal, q)
	c.same(got, err, q, what, want)
}

func (c *journalCheck) same(got []marker.Marker, err error, q marker.Query, what string, want []marker.Marker) {
	if !c.succeeded(err, "Read of "+what) ||
		!c.expect(slices.EqualFunc(got, want, func(g, w marker.Marker) bool { return g.Hash == w.Hash }),
			"Read of %s gave %d markers that are not the %d wanted, in order", what, len(got), len(want)) {
		return
	}
	for i, m := range got {
		c.expect(m.Intact(), "Read of %s changed marker %d", what, m.Seq)
		c.expect(q.WithText && m.Text == want[i].Text || !q.WithText && m.Text == "", "Read of %s gave the wrong text for marker %d", what, m.Seq)
	}
}

// sample returns the markers of a transaction that failed after one call, and
// of one that has just begun.
func sample(source string, epoch uint64) []marker.Marker {
	failed, open := uuid.New(), uuid.New()
	call := &marker.Call{Number: 1, Purpose: marker.PurposeSegment, Family: history.Sum(source)}
	markers := []marker.Marker{
		{Txn: failed, Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{Budget: 2}},
		{Txn: failed, Event: fsm.Segment, State: fsm.Segmenting},
		{Txn: failed, Event: fsm.Dispatch, State: fsm.Segmenting, Call: call},
		{Txn: failed, Event: fsm.Settle, State: fsm.Segmenting, Call: call, Text: "any text: \x00 ' \" \\ 要約 🙂\r\n"},
		{Txn: failed, Event: fsm.Fail, State: fsm.ClosedFailed, Outcome: &marker.Outcome{Code: diag.Cancelled, Totals: marker.Totals{Calls: 1}}},
		{Txn: open, Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{Budget: 2}},
		{Txn: open, Event: fsm.Finalize, State: fsm.Final},
	}
	var last marker.Marker
	for i, m := range markers {
		m.Source, m.Epoch, m.Time = source, epoch, time.Now().UTC()
		last, _ = marker.Seal(m, last) // these always encode
		markers[i] = last
	}
	return markers
}
