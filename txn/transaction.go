package txn

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
)

// A transaction is one bracket: the markers from an open to a close. Its state
// is that of the bracket's machine, and record is the only way to move it.
//
// The machine takes a step only once its marker is durable, so it is never ahead
// of the journal. It can be behind, when a write that was reported as failed
// lands all the same. That is safe, because the journal accepts only the next
// sequence number: of the doubtful marker and whatever we write in its place,
// exactly one is stored.
type transaction struct {
	owner     *owner
	id        uuid.UUID
	bracket   marker.Bracket
	proof     *proof.Proof
	account   string
	recovered bool // an earlier owner opened it

	progress struct{ done, total int } // in summaries, for events
}

// errMayBeDecided is in the chain of a failure to write a decision, unless the
// decision certainly was not stored.
var errMayBeDecided = errors.New("the decision may yet be stored")

// open writes the first marker, which also says whether anything will be applied.
func (t *transaction) open(ctx context.Context, plan marker.Plan) error {
	plan.Effect = marker.EffectApplied
	if t.owner.identity.preview {
		plan.Effect = marker.EffectDiscarded
	}
	return t.step(ctx, marker.Marker{Event: fsm.Open, Plan: &plan})
}

// step records a transition whose guards need to know nothing of the source.
func (t *transaction) step(ctx context.Context, m marker.Marker) error {
	return t.record(ctx, m, fsm.Evidence{})
}

// record takes one step: the machine's guards allow it, then the journal stores
// it, and only then may the caller act on it. The proof is held throughout, so
// that Revoke falls wholly before or wholly after.
func (t *transaction) record(ctx context.Context, m marker.Marker, now fsm.Evidence) error {
	o := t.owner
	m.Source, m.Seq, m.Epoch = o.identity.id, o.last.Seq+1, o.lease.Epoch()
	m.Txn, m.Time = t.id, time.Now().UTC()
	err := t.proof.Hold(func(standing proof.Standing) (err error) {
		if ctx.Err() != nil && (m.Event == fsm.Dispatch || m.Event == fsm.Decide) {
			return diag.Stopped(ctx) // it may have waited long for the proof
		}
		now.Proof, now.Charge = standing, t.charge()
		if m.State, err = t.bracket.Allow(m, now); err != nil {
			return err
		}
		return t.store(ctx, m)
	})
	if err != nil {
		return err
	}
	o.reporter.report(ctx, Event{o.last, t.progress.done, t.progress.total}, t.bracket.Opened.Time)
	return nil
}

func (t *transaction) charge() guard.Charge {
	return guard.Charge{Source: t.owner.identity.payer, Account: t.account, Now: time.Now()}
}

// checkProof is for the moments that no transition guards.
func (t *transaction) checkProof() error {
	return t.proof.Hold(func(standing proof.Standing) error { return guard.Proof(standing, t.charge()) })
}

// store appends m and takes its step. If the journal reports a failure, store
// reads back whether the marker landed all the same.
func (t *transaction) store(ctx context.Context, m marker.Marker) error {
	m, err := marker.Seal(m, t.owner.last)
	if err != nil {
		return err
	}
	bounded, cancel := detach(ctx, journalTimeout)
	defer cancel()
	if err = diag.Survive(func() error { return t.owner.lease.Append(bounded, m) }); err == nil {
		t.owner.last = m
		return t.bracket.Replay(m)
	}
	if diag.Survive(func() error { return t.reload(ctx) }) == nil && t.owner.last.Hash == m.Hash {
		return nil
	}
	failure := journalError(err)
	unstored := failure.Code == diag.Fenced || failure.Code == diag.StoreFull || failure.Code == diag.StoreReadOnly
	if m.Event == fsm.Decide && !unstored {
		return diag.Wrap(errors.Join(failure, errMayBeDecided), failure.Code, "%s", failure.Detail)
	}
	return failure
}

// journalError names a failure of a write that the caller's context did not govern.
func journalError(err error) *diag.Error {
	if failure := diag.Or(err, diag.JournalFailed); failure.Code != diag.Cancelled {
		return failure
	}
	return diag.Wrap(err, diag.JournalFailed, "it timed out")
}

// reload rebuilds the machine from the journal.
func (t *transaction) reload(ctx context.Context) error {
	ctx, cancel := detach(ctx, journalTimeout)
	defer cancel()
	markers, err := marker.Collect(ctx, t.owner.journal, marker.Query{Txn: t.id, WithText: true})
	if err != nil {
		return journalError(err)
	}
	var bracket marker.Bracket
	last := t.owner.last
	for i, m := range markers {
		if !m.Intact() || i > 0 && m.Prev != last.Hash || bracket.Replay(m) != nil {
			return diag.New(diag.JournalCorrupt, "transaction %s, at marker %d", t.id, m.Seq)
		}
		last = m
	}
	t.bracket, t.owner.last = bracket, last
	return nil
}

// enclose runs work and leaves the bracket closed, whether work returns an
// error or panics, unless the transaction has to stay committing.
func (t *transaction) enclose(ctx context.Context, work func() error) (Result, error) {
	failure := diag.Of(diag.Survive(work))
	_ = t.closeAfter(ctx, failure) // if it stays open, the next owner closes it
	return t.conclude(failure)
}

// closeAfter writes the closing marker of a failure, which may be nil.
func (t *transaction) closeAfter(ctx context.Context, failure *diag.Error) error {
	if failure == nil || failure.Code == diag.CommitUnknown {
		return nil
	}
	return diag.Survive(func() error {
		for {
			state, seq := t.bracket.State(), t.owner.last.Seq
			if state == "" || state.Closed() {
				return nil
			}
			outcome := &marker.Outcome{Code: failure.Code, Detail: failure.Detail, Totals: t.bracket.Totals(), Recovered: t.recovered}
			outcome.MayHaveApplied = t.recovered && state == fsm.Committing && !t.discards()
			err := t.step(ctx, marker.Marker{Event: fsm.Fail, Outcome: outcome})
			if err == nil || t.owner.last.Seq == seq {
				return err
			}
			// A doubtful write had taken that place, and the machine has now caught up with it.
		}
	})
}

// conclude says how the transaction stands after its work ended in failure,
// which may be nil.
func (t *transaction) conclude(failure *diag.Error) (Result, error) {
	result, state := t.result(), t.bracket.State()
	switch {
	case state == fsm.Committed:
		return result, nil
	case state == fsm.Committing || !state.Closed() && errors.Is(failure, errMayBeDecided):
		if failure.Code != diag.CommitUnknown {
			failure = diag.Wrap(failure, diag.CommitUnknown, "after %s", string(failure.Code))
		}
		result.State = fsm.Committing
	default: // undecided, it can only ever close as failed
		result.State, result.TokensAfter = fsm.ClosedFailed, result.TokensBefore
	}
	result.Code = failure.Code
	return result, failure
}

// A source that hands over has another program apply each replacement, and names it.
type handsOver interface{ Applier() string }

// apply carries out the decision, and closes the transaction if it is carried out.
func (t *transaction) apply(ctx context.Context) error {
	decided := t.bracket.Decided
	err := t.write(ctx, decided)
	if code := diag.CodeOf(err); err != nil {
		// A source that is busy or cannot be read says nothing of an earlier owner's write.
		conclusive := fsm.Refused(code) && (!t.recovered || code.Class() == diag.ClassChanged || code == diag.OriginalMissing)
		if conclusive {
			return err
		}
		return diag.Wrap(err, diag.CommitUnknown, "the source answered %s", string(code))
	}
	outcome := &marker.Outcome{Totals: t.bracket.Totals(), TokensAfter: decided.Decision.Replacement.TokensAfter, Recovered: t.recovered}
	if source, ok := t.owner.source.(handsOver); ok && !t.discards() {
		outcome.AppliedBy = source.Applier()
	}
	if err := t.step(ctx, marker.Marker{Event: fsm.Applied, Outcome: outcome}); err != nil {
		return diag.Wrap(err, diag.CommitUnknown, "the source took it, but the journal answered %s", string(diag.CodeOf(err)))
	}
	return nil
}

// discards reports whether the decision is only to be journaled. The plan says
// so, and not the source at hand: a real source and a preview can share an ID.
func (t *transaction) discards() bool {
	plan := t.bracket.Opened.Plan
	if plan == nil || plan.Effect == "" { // the first release did not say
		return t.owner.identity.preview
	}
	return plan.Effect == marker.EffectDiscarded
}

func (t *transaction) write(ctx context.Context, decided marker.Marker) error {
	ctx, cancel := detach(ctx, applyTimeout)
	defer cancel()
	source := t.owner.source
	archive, reversible := source.(Archive)
	switch undoes := decided.Decision.Undoes; {
	case t.discards():
		return nil
	case t.owner.identity.preview:
		return diag.New(diag.SourceUnreadable, "only a preview of it is at hand")
	case undoes != uuid.Nil && reversible:
		return archive.Restore(ctx, undoes)
	case undoes != uuid.Nil:
		return diag.New(diag.SourceUnreadable, "it is no archive")
	case decided.Text == "":
		return diag.New(diag.JournalCorrupt, "the checkpoint is missing")
	}
	return source.Apply(ctx, decided.Step().Replacement)
}
