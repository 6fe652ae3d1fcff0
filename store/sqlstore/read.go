package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// batchBytes is how much of a long read is decoded by one goroutine.
const batchBytes = 256 << 10

// Read implements [marker.Reader]. It sees the journal as it was at one moment.
//
// Decoding costs more than fetching, so a long read decodes a few batches
// ahead of its caller.
func (db *DB) Read(ctx context.Context, q marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) {
		var decoders sync.WaitGroup
		defer decoders.Wait()
		var ahead []*batch
		last := &batch{}

		query, args := selection(q)
		for row, err := range stream[markerRow](ctx, db.base.Pool, query, args...) {
			row.err = db.named(ctx, err)
			last.add(row)
			if last.bytes < batchBytes {
				continue
			}
			decoders.Go(last.decode)
			if ahead, last = append(ahead, last), (&batch{}); len(ahead) > runtime.GOMAXPROCS(0) {
				if !ahead[0].each(yield) {
					return
				}
				ahead = ahead[1:]
			}
		}
		for _, b := range append(ahead, last) {
			if !b.each(yield) {
				return
			}
		}
	}
}

type markerRow struct {
	source, body, text []byte
	index              index // only if the query is Checked
	err                error
}

func (r *markerRow) columns() []any {
	return []any{&r.source, &r.body, &r.text, &r.index.chain, &r.index.txn, &r.index.family, &r.index.ends}
}

// A batch is a run of rows, decoded by whoever first needs them.
type batch struct {
	rows    []markerRow
	bytes   int
	once    sync.Once
	markers []marker.Marker
}

func (b *batch) add(row markerRow) {
	b.rows = append(b.rows, row)
	b.bytes += len(row.body) + len(row.text)
}

func (b *batch) decode() {
	b.once.Do(func() {
		b.markers = make([]marker.Marker, len(b.rows))
		chains := map[string][]byte{}
		for i := range b.rows {
			row, m := &b.rows[i], &b.markers[i]
			if row.err != nil {
				continue
			}
			if *m, row.err = marker.Decode(row.body); row.err != nil {
				continue
			}
			m.Text = string(row.text)
			if row.source != nil {
				m.Source = string(row.source)
			}
			if row.index.chain != nil {
				if chains[m.Source] == nil {
					chains[m.Source] = chainOf(m.Source).column()
				}
				row.err = row.index.check(indexOf(*m, chains[m.Source]))
			}
		}
	})
}

func (b *batch) each(yield func(marker.Marker, error) bool) bool {
	b.decode()
	for i := range b.markers {
		if !yield(b.markers[i], b.rows[i].err) {
			return false
		}
	}
	return true
}

const unclosedMarkers = `SELECT unclosed FROM compactx_claims WHERE unclosed IS NOT NULL`

// selection returns the query for the markers that q selects.
func selection(q marker.Query) (query string, args []any) {
	var where conditions
	// The first filter is the narrowest. It is written as a range and leads the
	// order, which leaves a planner no index to choose but its own, whatever
	// the statistics say. The others are written so that they use none.
	narrowed, index := q.Unclosed, "id"
	filter := func(column string, value []byte) {
		if narrowed {
			where.add(fmt.Sprintf(`(%s = %s) IS TRUE`, column, where.arg(value)))
			return
		}
		where.add(fmt.Sprintf(`%s BETWEEN %s AND %[2]s`, column, where.arg(value)))
		narrowed, index = true, column
	}
	if q.Unclosed {
		where.add(`id IN (` + unclosedMarkers + `)`)
	}
	if q.Txn != uuid.Nil {
		filter("txn", q.Txn[:])
	}
	if q.Family != (history.Digest{}) {
		filter("family", q.Family[:])
	}
	if q.Source != "" {
		filter("chain", chainOf(q.Source).column())
	}
	if q.Ends {
		where.add(`ends`)
	}

	text := `NULL`
	if q.WithText {
		text = `(SELECT t.body FROM compactx_texts t WHERE t.marker = m.id)`
	}
	checked := `NULL, NULL, NULL, FALSE`
	if q.Checked {
		checked = `chain, txn, family, ends`
	}
	from := fmt.Sprintf(`compactx_markers m%s ORDER BY %s, id`, where.sql, index)
	if q.Last > 0 {
		from = fmt.Sprintf(`(SELECT * FROM compactx_markers%s ORDER BY %s DESC, id DESC LIMIT %s) m ORDER BY id`,
			where.sql, index, where.arg(q.Last))
	}
	return `SELECT source, body, ` + text + `, ` + checked + ` FROM ` + from, where.args
}

// conditions build a WHERE clause and its arguments.
type conditions struct {
	sql  string
	args []any
}

func (c *conditions) add(condition string) {
	if c.sql == "" {
		c.sql = " WHERE " + condition
	} else {
		c.sql += " AND " + condition
	}
}

// arg returns the placeholder of a new argument.
func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return fmt.Sprintf("$%d", len(c.args))
}
