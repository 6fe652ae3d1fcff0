package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

// This file gives [marker.Verify] what only the store can see.

// An index is what is stored beside a marker, for queries to find it by.
type index struct {
	chain, txn, family []byte
	ends               bool
}

// indexOf returns the index of m, given the key of its source's chain.
func indexOf(m marker.Marker, chain []byte) index {
	i := index{chain: chain, txn: m.Txn[:], ends: marker.Query{Ends: true}.Matches(m)}
	if family := m.Family(); family != [len(family)]byte{} {
		i.family = family[:]
	}
	return i
}

// check returns an error that names a column in which i differs from want.
func (i index) check(want index) error {
	var column string
	switch {
	case !bytes.Equal(i.chain, want.chain):
		column = "chain"
	case !bytes.Equal(i.txn, want.txn):
		column = "txn"
	case !bytes.Equal(i.family, want.family):
		column = "family"
	case i.ends != want.ends:
		column = "ends"
	default:
		return nil
	}
	return diag.New(diag.JournalCorrupt, "its column %s does not agree with it", column)
}

// A probe counts rows that a sound store does not have. Each is one statement,
// so that writers at work cannot make it see a fault.
type probe struct {
	fault        marker.Fault
	query, found string
}

var probes = []probe{
	{marker.MissingRecord, `SELECT count(*) FROM compactx_texts WHERE NOT EXISTS (SELECT 1 FROM compactx_markers m WHERE m.id = marker)`,
		"summaries and checkpoints whose marker is gone"},
	{marker.AlteredIndex, `SELECT count(*) FROM compactx_texts t JOIN compactx_markers m ON m.id = t.marker WHERE m.chain <> t.chain`,
		"summaries and checkpoints that are filed under another source"},
	// Each transaction has two ends once it has closed, so an odd count means that the last is open.
	{marker.AlteredIndex, `
		SELECT count(*) FROM (
			SELECT chain, count(*) AS markers, max(id) AS newest, sum(CASE WHEN ends THEN 1 ELSE 0 END) % 2 AS odd
			FROM compactx_markers GROUP BY chain
		) m LEFT JOIN compactx_claims c ON c.key = m.chain
		WHERE c.key IS NULL OR c.seq < m.markers OR c.seq = m.markers AND coalesce(c.unclosed, 0) <> m.newest * m.odd`,
		"sources whose claim is gone, or does not say where their chain ends"},
}

// gaps holds only where writers take turns. Elsewhere a write that is rolled back uses up an ID.
var gaps = probe{marker.MissingRecord, `SELECT coalesce(max(id), 0) - count(*) FROM compactx_markers`, "markers that are gone from between others"}

// Inspect implements [marker.Inspector].
func (db *DB) Inspect(ctx context.Context) (findings []marker.Finding, err error) {
	all := probes
	if db.base.OneWriter {
		all = append([]probe{gaps}, probes...)
	}
	for _, p := range all {
		var rows int
		if err := db.base.Pool.QueryRowContext(ctx, p.query).Scan(&rows); err != nil {
			return nil, db.named(ctx, err)
		}
		if rows != 0 {
			findings = append(findings, marker.Finding{Fault: p.fault, Detail: fmt.Sprintf("%s: %d", p.found, rows)})
		}
	}
	return findings, nil
}

// Settled implements [marker.Inspector]. Where writers overlap, one may yet
// commit a marker with a lower ID than the newest, so Settled waits for those at work.
func (db *DB) Settled(ctx context.Context) (markers int, err error) {
	var newest sql.NullInt64
	err = db.base.Pool.QueryRowContext(ctx, `SELECT max(id) FROM compactx_markers`).Scan(&newest)
	if err == nil && !db.base.OneWriter {
		err = db.base.AwaitAppends(ctx)
	}
	if err == nil {
		err = db.base.Pool.QueryRowContext(ctx, `SELECT count(*) FROM compactx_markers WHERE id <= $1`, newest).Scan(&markers)
	}
	return markers, db.named(ctx, err)
}
