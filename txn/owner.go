package txn

import (
	"cmp"
	"context"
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

// An owner is one run of the engine on one source. It holds that source's lease.
type owner struct {
	journal  Journal
	source   Source
	identity identity
	reporter reporter

	lease     Lease
	last      marker.Marker // the end of the source's chain
	recovered Result        // of the transaction that an earlier owner left open
}

// A request is what a run does once it owns its source.
type request struct {
	admit func(identity) error // is called however the run ends, and may refuse it; may be nil
	work  func(*owner) (Result, error)
}

// own carries out a request as the owner of src, once no earlier transaction on
// it is open.
func own(ctx context.Context, journal Journal, src Source, r reporter, req request) (result Result, err error) {
	o := &owner{journal: journal, source: src, reporter: r}
	// An error that gets this far, or a panic, was outside any bracket.
	outside := diag.Survive(func() (refusal error) {
		o.identity, refusal = identify(ctx, src)
		if req.admit != nil {
			refusal = cmp.Or(refusal, req.admit(o.identity))
		}
		if refusal == nil {
			result, err = o.whileLeased(ctx, req.work)
		}
		return refusal
	})
	if outside != nil {
		result, err = refused(outside)
	}
	if result.ID == uuid.Nil {
		result.Preview = o.identity.preview
	}
	return result, err
}

func (o *owner) whileLeased(ctx context.Context, work func(*owner) (Result, error)) (_ Result, err error) {
	if ctx.Err() != nil {
		return refused(diag.Stopped(ctx))
	}
	if o.lease, err = o.journal.Acquire(ctx, o.identity.id); err != nil {
		return refused(diag.Or(err, diag.JournalFailed))
	}
	defer o.release(ctx)
	if result, err := o.recover(ctx); err != nil {
		return result, err
	}
	return work(o)
}

// release only logs a failure, as a lease that is not released lapses by itself.
func (o *owner) release(ctx context.Context) {
	ctx, cancel := detach(ctx, journalTimeout)
	defer cancel()
	if err := diag.Survive(func() error { return o.lease.Release(ctx) }); err != nil {
		o.reporter.logger.WarnContext(ctx, "compaction lease not released", "source", o.identity.id, "code", string(diag.Or(err, diag.JournalFailed).Code))
	}
}

// begin returns a new transaction, which opens with its first record.
func (o *owner) begin(p *proof.Proof, account string) *transaction {
	if p == nil {
		p = proof.New(proof.Claim{Source: o.identity.payer})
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
	last, err := marker.Collect(ctx, o.journal, marker.Query{Source: o.identity.id, Last: 1})
	if err != nil {
		return refused(err)
	}
	if len(last) == 0 {
		return Result{}, nil
	}
	o.last = last[0]
	if o.last.State.Closed() {
		return Result{}, nil
	}
	t := o.begin(nil, "")
	t.id, t.recovered = o.last.Txn, true
	if err := t.reload(ctx); err != nil {
		return refused(err)
	}
	failure := diag.New(diag.Interrupted, "in %s", t.bracket.State())
	if t.bracket.State() == fsm.Committing {
		failure = diag.Of(diag.Survive(func() error { return t.apply(ctx) }))
	}
	unclosed := t.closeAfter(ctx, failure)
	o.recovered, err = t.conclude(failure)
	if o.recovered.State == fsm.Committing {
		return o.recovered, err
	}
	if !t.bracket.State().Closed() {
		return o.recovered, diag.Of(unclosed)
	}
	return o.recovered, nil
}

func recovered(o *owner) (Result, error) { return o.recovered, nil }

// Recover finishes the transaction that an owner who is gone left open on src,
// as [Engine.Compact] does before it starts. A transaction that had decided is
// applied; any other closes as [diag.Interrupted].
//
// The result has no ID if none was open, and its Code says why one closed as
// failed. An error means that it is still open.
func Recover(ctx context.Context, journal Journal, src Source) (Result, error) {
	return own(ctx, journal, src, Options{}.reporter(), request{work: recovered})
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
	for _, last := range open {
		result, failure := sweep(ctx, journal, last)
		switch {
		case failure == nil && result.ID != uuid.Nil:
			closed = append(closed, result)
		case failure != nil && !errors.Is(failure, diag.Busy) && !errors.Is(failure, diag.CommitUnknown):
			err = failure
		}
	}
	return closed, err
}

// sweep closes the transaction whose last marker is given, unless it needs its source.
func sweep(ctx context.Context, journal Journal, last marker.Marker) (Result, error) {
	if last.State == fsm.Committing {
		// Taking the lease for nothing could make the source's real owner find it busy.
		ends, err := marker.Collect(ctx, journal, marker.Query{Txn: last.Txn, Ends: true})
		if len(ends) == 0 || ends[0].Plan == nil || ends[0].Plan.Effect != marker.EffectDiscarded {
			return Result{}, err
		}
	}
	return Recover(ctx, journal, absent(last.Source))
}
