package txn

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
)

// A transaction is one bracket. Its state is that of the bracket's machine, and
// record is the only way to move it.
type transaction struct {
	*owner
	id        uuid.UUID
	bracket   marker.Bracket
	proof     *proof.Proof
	account   string
	recovered bool

	done, total int // for events

	// After a write has failed, the machine may be a step ahead of the journal.
	unsure       bool  // it has not been rebuilt since
	mayBeDecided bool  // the write was the decision, and may yet land
	unclosed     error // why the closing marker could not be written
}

// record takes one step: the machine's guards allow it, then the journal stores
// it, and only then may the caller act on it. The proof is held throughout, so
// that Revoke falls wholly before or wholly after.
func (t *transaction) record(ctx context.Context, m marker.Marker, now fsm.Evidence) error {
	if t.unsure {
		if err := t.reload(ctx); err != nil {
			return err
		}
	}
	m.Source, m.Seq, m.Epoch = t.source.ID(), t.last.Seq+1, t.lease.Epoch()
	m.Txn, m.Time = t.id, time.Now().UTC()
	err := t.proof.Hold(func(standing proof.Standing) error {
		if ctx.Err() != nil && (m.Event == fsm.Dispatch || m.Event == fsm.Decide) {
			return diag.Stopped(ctx) // it may have waited long for the proof
		}
		now.Proof, now.Charge = standing, t.charge()
		if err := t.bracket.Fire(&m, now); err != nil {
			return err
		}
		return t.store(ctx, m)
	})
	if err != nil {
		return err
	}
	t.report(ctx, Event{t.last, t.done, t.total})
	return nil
}

func (t *transaction) charge() guard.Charge {
	return guard.Charge{Source: payer(t.source), Account: t.account, Now: time.Now()}
}

// checkProof is for the moments that no transition guards.
func (t *transaction) checkProof() error {
	return t.proof.Hold(func(standing proof.Standing) error { return guard.Proof(standing, t.charge()) })
}

// store appends m. If the journal reports a failure, it reads back whether the
// marker landed all the same.
func (t *transaction) store(ctx context.Context, m marker.Marker) error {
	t.unsure = true
	m, err := marker.Seal(m, t.last)
	if err != nil {
		return err
	}
	t.mayBeDecided = t.mayBeDecided || m.Event == fsm.Decide
	bounded, cancel := detach(ctx, journalTimeout)
	defer cancel()
	if err = t.lease.Append(bounded, m); err == nil {
		t.last, t.unsure = m, false
		return nil
	}
	failure := journalError(err)
	unstored := failure.Code == diag.Fenced || failure.Code == diag.StoreFull || failure.Code == diag.StoreReadOnly
	if unstored && m.Event == fsm.Decide {
		t.mayBeDecided = false
	}
	if t.reload(ctx) == nil && t.last.Hash == m.Hash {
		return nil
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
	markers, err := marker.Collect(ctx, t.journal, marker.Query{Txn: t.id, WithText: true})
	if err != nil {
		return journalError(err)
	}
	var bracket marker.Bracket
	for i, m := range markers {
		if !m.Intact() || i > 0 && m.Prev != markers[i-1].Hash || bracket.Replay(m) != nil {
			return diag.New(diag.JournalCorrupt, "transaction %s, at marker %d", t.id, m.Seq)
		}
		t.last = m
	}
	t.bracket, t.unsure = bracket, false
	return nil
}

// enclose runs work and leaves the bracket closed, whether work returns an
// error or panics, unless the transaction has to stay committing.
func (t *transaction) enclose(ctx context.Context, work func() error) (Result, error) {
	failure := diag.Of(diag.Survive(work))
	if failure != nil && failure.Code != diag.CommitUnknown {
		t.unclosed = diag.Survive(func() error { return t.fail(ctx, failure) })
	}
	result := t.result()
	switch closed := t.bracket.State().Closed() && !t.unsure; {
	case closed && result.Committed():
		return result, nil
	case closed || !t.mayBeDecided && t.bracket.Decided.Decision == nil:
		// Undecided, it can only ever close as failed.
		result.State, result.TokensAfter = fsm.ClosedFailed, result.TokensBefore
		return result, failure
	}
	result.State = fsm.Committing
	if failure.Code != diag.CommitUnknown {
		failure = diag.Wrap(failure, diag.CommitUnknown, "after %s", string(failure.Code))
	}
	return result, failure
}

// fail writes the closing marker of a failure.
func (t *transaction) fail(ctx context.Context, failure *diag.Error) error {
	if t.unsure {
		if err := t.reload(ctx); err != nil {
			return err
		}
	}
	if state := t.bracket.State(); state == "" || state.Closed() {
		return nil
	}
	outcome := &marker.Outcome{Code: failure.Code, Detail: failure.Detail, Totals: t.bracket.Totals(), Recovered: t.recovered}
	return t.record(ctx, marker.Marker{Event: fsm.Fail, Outcome: outcome}, fsm.Evidence{})
}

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
	if err := t.record(ctx, marker.Marker{Event: fsm.Applied, Outcome: outcome}, fsm.Evidence{}); err != nil {
		return diag.Wrap(err, diag.CommitUnknown, "the source took it, but the journal answered %s", string(diag.CodeOf(err)))
	}
	return nil
}

func (t *transaction) write(ctx context.Context, decided marker.Marker) error {
	ctx, cancel := detach(ctx, applyTimeout)
	defer cancel()
	archive, reversible := t.source.(Archive)
	switch undoes := decided.Decision.Undoes; {
	case undoes != uuid.Nil && reversible:
		return archive.Restore(ctx, undoes)
	case undoes != uuid.Nil:
		return diag.New(diag.SourceUnreadable, "it is no archive")
	case decided.Text == "":
		return diag.New(diag.JournalCorrupt, "the checkpoint is missing")
	}
	return t.source.Apply(ctx, decided.Step().Replacement)
}
