// Package store holds the journal that lives in memory. Its subpackages hold
// the durable ones, and the sources that are stored in files.
package store

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// Memory is a journal that lasts as long as its process. It suits a history
// that does too. The zero value is empty and ready to use.
type Memory struct {
	mu      sync.Mutex
	markers []marker.Marker
	chains  map[string]*chain
}

// A chain is what Memory knows of one source.
type chain struct {
	epoch   uint64
	owned   bool
	proven  bool
	markers []int // indexes into Memory.markers
}

// Acquire implements [txn.Journal].
func (j *Memory) Acquire(_ context.Context, source string) (txn.Lease, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.chain(source)
	if c.owned {
		return nil, diag.New(diag.Busy, "")
	}
	c.owned = true
	c.epoch++
	return &memoryLease{j, c, c.epoch}, nil
}

func (j *Memory) chain(source string) *chain {
	if j.chains == nil {
		j.chains = map[string]*chain{}
	}
	if j.chains[source] == nil {
		j.chains[source] = &chain{}
	}
	return j.chains[source]
}

// Owned implements [marker.Owners].
func (j *Memory) Owned(_ context.Context, source string) (bool, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.chains[source]
	return c != nil && c.owned, nil
}

// MarkProven implements host.ProofLedger.
func (j *Memory) MarkProven(_ context.Context, source string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.chain(source).proven = true
	return nil
}

// Proven implements host.ProofLedger.
func (j *Memory) Proven(_ context.Context, source string) (bool, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.chains[source]
	return c != nil && c.proven, nil
}

// Read implements [marker.Reader].
func (j *Memory) Read(_ context.Context, q marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) {
		for _, m := range j.selected(q) {
			if !q.WithText {
				m.Text = ""
			}
			if !yield(m, nil) {
				return
			}
		}
	}
}

func (j *Memory) selected(q marker.Query) []marker.Marker {
	j.mu.Lock()
	defer j.mu.Unlock()
	var selected []marker.Marker
	from, to := j.bounds(q)
	for i := to - 1; i >= from && (q.Last <= 0 || len(selected) < q.Last); i-- {
		m := &j.markers[i]
		if q.Matches(*m) && (!q.Unclosed || j.chains[m.Source].last() == i) {
			selected = append(selected, *m)
		}
	}
	slices.Reverse(selected)
	return selected
}

// bounds returns the part of the journal that q need look at. A host asks for a
// source's open transaction before every request, so that must not search it all.
func (j *Memory) bounds(q marker.Query) (from, to int) {
	c := j.chains[q.Source]
	switch {
	case q.Source == "":
		return 0, len(j.markers)
	case c == nil || len(c.markers) == 0:
		return 0, 0
	case q.Unclosed:
		return c.last(), c.last() + 1
	}
	return c.markers[0], c.last() + 1
}

func (c *chain) last() int { return c.markers[len(c.markers)-1] }

// Purge deletes the text that p selects, and returns how many markers lost theirs.
func (j *Memory) Purge(_ context.Context, p marker.Purge) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	purged := 0
	for i := range j.markers {
		m := &j.markers[i]
		selected := marker.Query{Source: p.Source, Txn: p.Txn}.Matches(*m) && (p.Before.IsZero() || m.Time.Before(p.Before))
		committing := m.Event == fsm.Decide && j.chains[m.Source].last() == i
		if selected && !committing && m.Text != "" {
			m.Text = ""
			purged++
		}
	}
	return purged, nil
}

type memoryLease struct {
	journal *Memory
	chain   *chain
	epoch   uint64
}

func (l *memoryLease) Epoch() uint64 { return l.epoch }

func (l *memoryLease) held() bool { return l.chain.owned && l.chain.epoch == l.epoch }

func (l *memoryLease) Append(_ context.Context, m marker.Marker) error {
	l.journal.mu.Lock()
	defer l.journal.mu.Unlock()
	if !l.held() || m.Seq != uint64(len(l.chain.markers))+1 {
		return diag.New(diag.Fenced, "")
	}
	l.chain.markers = append(l.chain.markers, len(l.journal.markers))
	l.journal.markers = append(l.journal.markers, m)
	return nil
}

func (l *memoryLease) Release(context.Context) error {
	l.journal.mu.Lock()
	defer l.journal.mu.Unlock()
	if l.held() {
		l.chain.owned = false
	}
	return nil
}
