package marker

import (
	"context"
	"iter"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
)

// A Reader reads a journal back.
type Reader interface {
	// Read yields the markers that q selects, in the order they were appended.
	// The caller makes no other use of the journal until it stops iterating.
	//
	// A marker that cannot be decoded is yielded as an error, and reading goes
	// on if the caller does.
	Read(ctx context.Context, q Query) iter.Seq2[Marker, error]
}

// A Query selects markers. Each field that is set narrows it.
type Query struct {
	Source string
	Txn    uuid.UUID
	// Family selects the Settle markers of calls in that family.
	Family history.Digest
	// Ends selects the markers that open and close transactions.
	Ends bool
	// Unclosed selects the last marker of each source, if its state is not closed.
	Unclosed bool

	// Last, if above zero, keeps only that many of the newest markers selected.
	Last int
	// WithText fills in each marker's Text, unless it has been purged.
	WithText bool
	// Checked asks a store to compare each marker with what it keeps to find that
	// marker by. If they differ, it yields both the marker and diag.JournalCorrupt.
	Checked bool
}

// Matches reports whether q selects m, as far as one marker can show: Unclosed
// and Last depend on the others.
func (q Query) Matches(m Marker) bool {
	return (q.Source == "" || m.Source == q.Source) &&
		(q.Txn == uuid.Nil || m.Txn == q.Txn) &&
		(q.Family == history.Digest{} || m.Family() == q.Family) &&
		(!q.Ends || m.Event == fsm.Open || m.State.Closed()) &&
		(!q.Unclosed || !m.State.Closed())
}

// Family returns the family of the call that m settles, or the zero digest.
func (m Marker) Family() history.Digest {
	if m.Event != fsm.Settle || m.Call == nil {
		return history.Digest{}
	}
	return m.Call.Family
}

// Collect returns the markers that q selects.
func Collect(ctx context.Context, r Reader, q Query) ([]Marker, error) {
	var markers []Marker
	for m, err := range r.Read(ctx, q) {
		if err != nil {
			return nil, diag.Or(err, diag.JournalFailed)
		}
		markers = append(markers, m)
	}
	return markers, nil
}

// A Purge selects stored text to delete. Each field that is set narrows it.
// The markers stay, and so does the checkpoint of a transaction that is still
// committing.
type Purge struct {
	Source string
	Before time.Time // markers written before this
	Txn    uuid.UUID
}

// A Head is where a source's chain ends, as a store records it apart from the
// markers. It lets the audit see that the newest markers were lost.
type Head struct {
	Source string
	Seq    uint64
}
