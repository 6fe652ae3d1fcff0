package sim

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// These are the world as a process sees it. Their methods run on the engine's
// goroutines, and the functions that they leave at the gate on the script's.
type (
	gatedJournal struct{ *process }
	gatedLease   struct{ *process }
	gatedSource  struct{ *process }
	gatedArchive struct {
		gatedSource
		archive txn.Archive
	}
)

func (p gatedJournal) Acquire(ctx context.Context, source string) (txn.Lease, error) {
	return gatedLease(p), p.gate(&effect{point: "acquire", ctx: ctx, perform: func() error {
		var lease txn.Lease
		if err := p.outside(func(ctx context.Context) (err error) { lease, err = p.journal.Acquire(ctx, source); return err }); err != nil {
			return err
		}
		for _, other := range p.live {
			p.model.Require(other.leased != source, model.NothingStale, "two owners hold one lease")
		}
		p.lapse() // a sweep takes one lease after another
		p.lease, p.leased, p.run.Lapsed = lease, source, false
		return nil
	}})
}

func (p gatedJournal) Read(ctx context.Context, q marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) {
		var markers listing
		err := p.gate(&effect{point: "read", ctx: ctx,
			perform: func() (err error) { markers, err = p.read(q); return err },
			garble: func() {
				for i := range markers {
					markers[i].Epoch++
					markers[i].Text = strings.ToUpper(markers[i].Text)
				}
			},
		})
		if err != nil {
			yield(marker.Marker{}, err)
			return
		}
		markers.Read(ctx, q)(yield)
	}
}

func (p gatedLease) Epoch() uint64 { return p.lease.Epoch() }

func (p gatedLease) Append(ctx context.Context, m marker.Marker) error {
	now := time.Now()
	return p.gate(&effect{point: "write:" + string(m.Event), ctx: ctx,
		arrive: func() { p.model.Writing(p.run, m, now) },
		perform: func() error {
			p.land()
			err := p.outside(func(ctx context.Context) error { return p.lease.Append(ctx, m) })
			if err == nil {
				p.stored(m)
			}
			return err
		},
	})
}

func (p gatedLease) Release(ctx context.Context) error {
	return p.gate(&effect{point: "release", ctx: ctx, perform: func() error {
		p.land()
		p.leased = ""
		return p.outside(p.lease.Release)
	}})
}

// stored traces a marker, and counts what it reached.
func (p *process) stored(m marker.Marker) {
	line := string(m.Event)
	switch {
	case m.Plan != nil && m.Plan.Undoes != uuid.Nil:
		line += " an undo"
	case m.Plan != nil && m.Plan.Refused:
		line += " a refusal"
	case m.Plan != nil:
		line += fmt.Sprintf(" %s, span %d, calls %d of %d", m.Plan.Strategy, m.Plan.SpanMessages, m.Plan.Calls, m.Plan.Budget)
	case m.Event == fsm.Dispatch:
		rendering := "transcript"
		if m.Call.Replay {
			rendering = "replay"
		}
		p.Paths[fmt.Sprintf("%s %s %s", p.strategy(), m.Call.Purpose, rendering)]++
		line += fmt.Sprintf(" %d: %s %s, %s", m.Call.Number, m.Call.Purpose, m.Call.Range, rendering)
	case m.Call != nil:
		line += fmt.Sprintf(" %d %s", m.Call.Number, string(m.Call.Code))
		p.Codes[m.Call.Code]++
	case m.Outcome != nil:
		line += " " + string(m.Outcome.Code)
		p.Codes[m.Outcome.Code]++
	}
	for _, before := range slices.Backward(p.model.Markers) {
		if before.Txn == m.Txn {
			p.Transitions[fsm.Transition{From: before.State, Event: m.Event, To: m.State}]++
			break
		}
	}
	p.note("%s %-13s %s", p.name, m.State, strings.TrimSpace(line))
	p.model.Stored(p.run, m)
}

func (p *process) strategy() txn.Strategy {
	if p.run.Fold {
		return txn.Fold
	}
	return txn.Tree
}

func (p *process) observe(e txn.Event) {
	_ = p.gate(&effect{point: "wrote:" + string(e.Event), ctx: context.Background(),
		arrive:  func() { p.model.Shown("an event", e.Text) },
		perform: func() error { return nil },
	})
}

// source returns the world's source, as an archive if it is one.
func (p *process) source() txn.Source {
	if archive, ok := p.subject.Source.(txn.Archive); ok {
		return gatedArchive{gatedSource{p}, archive}
	}
	return gatedSource{p}
}

func (p gatedSource) ID() string { return p.subject.Source.ID() }

func (p gatedSource) Snapshot(ctx context.Context) (snapshot txn.Snapshot, err error) {
	err = p.gate(&effect{point: "snapshot", ctx: ctx, perform: func() error {
		err := p.outside(func(ctx context.Context) (err error) { snapshot, err = p.subject.Source.Snapshot(ctx); return err })
		if err == nil {
			p.model.Saw(p.run, snapshot.History)
		}
		return err
	}})
	return snapshot, err
}

func (p gatedSource) Apply(ctx context.Context, r history.Replacement) error {
	return p.gate(&effect{point: "apply", ctx: ctx, perform: func() error {
		err := p.outside(func(ctx context.Context) error { return p.subject.Source.Apply(ctx, r) })
		before := len(p.model.History.Messages)
		p.model.Applied(r, err, p.look())
		p.changed(before, err)
		return err
	}})
}

func (p gatedArchive) Restore(ctx context.Context, id uuid.UUID) error {
	return p.gate(&effect{point: "apply", ctx: ctx, perform: func() error {
		err := p.outside(func(ctx context.Context) error { return p.archive.Restore(ctx, id) })
		before := len(p.model.History.Messages)
		p.model.Restored(id, err, p.look())
		p.changed(before, err)
		return err
	}})
}

func (p gatedArchive) Replaced(ctx context.Context, visit func(history.Message)) error {
	var replaced []history.Message
	err := p.gate(&effect{point: "replaced", ctx: ctx, perform: func() error {
		return p.outside(func(ctx context.Context) error {
			return p.archive.Replaced(ctx, func(m history.Message) { replaced = append(replaced, m) })
		})
	}})
	if err != nil {
		p.model.Forget() // the messages may now be numbered otherwise, and a summary cites them by number
	}
	for _, m := range replaced {
		visit(m)
	}
	return err
}

func (p *process) changed(before int, err error) {
	if err == nil {
		p.note("%s applies it: %d messages become %d", p.name, before, len(p.model.History.Messages))
	}
}
