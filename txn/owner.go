package txn

import (
	"context"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
)

// Durable steps run to their end whatever becomes of the caller's context: a
// write that is cut short leaves more doubt than it saves time.
const (
	journalTimeout = 30 * time.Second
	applyTimeout   = 5 * time.Minute
)

func detach(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// An owner holds the lease on a source.
type owner struct {
	reporter
	journal Journal
	lease   Lease
	source  Source

	last      marker.Marker // the end of the source's chain
	recovered Result        // of the transaction that an earlier owner left open
}

// own calls work as the owner of src, once no earlier transaction on it is open.
func own(ctx context.Context, journal Journal, src Source, r reporter, work func(*owner) (Result, error)) (result Result, err error) {
	// A panic that gets this far was outside any bracket.
	if panicked := diag.Survive(func() error {
		result, err = whileLeased(ctx, journal, src, r, work)
		return nil
	}); panicked != nil {
		return refused(panicked)
	}
	return result, err
}

func whileLeased(ctx context.Context, journal Journal, src Source, r reporter, work func(*owner) (Result, error)) (Result, error) {
	if ctx.Err() != nil {
		return refused(diag.Stopped(ctx))
	}
	lease, err := journal.Acquire(ctx, src.ID())
	if err != nil {
		return refused(diag.Or(err, diag.JournalFailed))
	}
	defer func() {
		ctx, cancel := detach(ctx, journalTimeout)
		defer cancel()
		if err := diag.Survive(func() error { return lease.Release(ctx) }); err != nil { // it lapses by itself
			r.logger.WarnContext(ctx, "compaction lease not released", "source", src.ID(), "code", string(diag.Or(err, diag.JournalFailed).Code))
		}
	}()
	o := &owner{reporter: r, journal: journal, lease: lease, source: src}
	if result, err := o.recover(ctx); err != nil {
		return result, err
	}
	return work(o)
}

// begin returns a new transaction, which opens with its first record.
func (o *owner) begin(p *proof.Proof, account string) *transaction {
	if p == nil {
		p = proof.New(proof.Claim{Source: payer(o.source)})
	}
	return &transaction{owner: o, id: uuid.New(), proof: p, account: account}
}

// idle is the result when there is nothing to do, or nothing more.
func (o *owner) idle(tokens int) Result {
	if o.recovered.Committed() {
		return o.recovered
	}
	return Result{TokensBefore: tokens, TokensAfter: tokens}
}

// recover closes the transaction that an earlier owner left open, if there is
// one. That owner is gone or fenced, since we hold the lease. It returns an
// error only if the transaction is still open.
func (o *owner) recover(ctx context.Context) (Result, error) {
	t := o.begin(nil, "")
	if err := o.readLast(ctx); err != nil {
		return refused(err)
	}
	if o.last.Seq == 0 || o.last.State.Closed() {
		return Result{}, nil
	}
	t.id, t.recovered = o.last.Txn, true
	if err := t.reload(ctx); err != nil {
		return refused(err)
	}
	result, err := t.enclose(ctx, func() error {
		if t.bracket.State() == fsm.Committing {
			return t.apply(ctx)
		}
		return diag.New(diag.Interrupted, "in %s", t.bracket.State())
	})
	if o.recovered = result; t.bracket.State().Closed() && !t.unsure {
		return result, nil
	}
	if result.State != fsm.Committing {
		err = t.unclosed
	}
	return result, err
}

func (o *owner) readLast(ctx context.Context) error {
	last, err := marker.Collect(ctx, o.journal, marker.Query{Source: o.source.ID(), Last: 1})
	if len(last) == 1 {
		o.last = last[0]
	}
	return err
}

// Recover finishes the transaction that an owner who is gone left open on src,
// as [Engine.Compact] does before it starts. A transaction that had decided is
// applied; any other closes as [diag.Interrupted]. The result has no ID if none
// was open.
func Recover(ctx context.Context, journal Journal, src Source) (Result, error) {
	return own(ctx, journal, src, Options{}.reporter(), func(o *owner) (Result, error) { return o.recovered, nil })
}

// Sweep closes every transaction whose owner is gone and that can be closed
// without its source, and returns them. That leaves those that were committing
// to a real source, which take [Recover].
func Sweep(ctx context.Context, journal Journal) ([]Result, error) {
	open, err := marker.Collect(ctx, journal, marker.Query{Unclosed: true})
	if err != nil {
		return nil, err
	}
	var closed []Result
	for _, m := range open {
		var src Source = absent(m.Source)
		if strings.HasPrefix(m.Source, previewPrefix) {
			src = preview{src, m.Source}
		} else if m.State == fsm.Committing {
			continue
		}
		result, failure := Recover(ctx, journal, src)
		switch {
		case failure == nil && result.ID != uuid.Nil:
			closed = append(closed, result)
		case failure != nil && !errors.Is(failure, diag.Busy) && !errors.Is(failure, diag.CommitUnknown):
			err = failure
		}
	}
	return closed, err
}
