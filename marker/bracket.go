package marker

import (
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
)

// A Bracket is one transaction as its markers tell it. The engine advances one
// as it works, and recovery and the audit rebuild one from the journal, so all
// three hold a transaction to the same rules. The zero value has not opened.
type Bracket struct {
	machine *fsm.Machine
	settled []Call

	Opened  Marker
	Decided Marker // zero until the transaction is committing
}

// Fire takes the step that m records, if the machine and its guards allow it,
// and fills in m.State.
func (b *Bracket) Fire(m *Marker, now fsm.Evidence) error {
	err := b.step(*m, func(step fsm.Step) error { return b.machine.Fire(step, now) })
	m.State = b.State()
	return err
}

// Replay takes the step that a stored marker records.
func (b *Bracket) Replay(m Marker) error {
	if err := b.step(m, func(step fsm.Step) error { return b.machine.Replay(step) }); err != nil {
		return err
	}
	if m.State != b.State() {
		return diag.New(diag.JournalCorrupt, "%s leads to %s, not to %s", m.Event, b.State(), m.State)
	}
	return nil
}

func (b *Bracket) step(m Marker, take func(fsm.Step) error) error {
	switch {
	case !m.complete():
		return diag.New(diag.JournalCorrupt, "%s lacks its particulars", m.Event)
	case b.machine == nil && m.Event == fsm.Open:
		b.machine, b.Opened = fsm.New(m.Plan.Budget), m
		return nil
	case b.machine == nil:
		return diag.New(diag.JournalCorrupt, "%s before the transaction opened", m.Event)
	}
	if err := take(m.Step()); err != nil {
		return err
	}
	if m.Event == fsm.Settle {
		b.settled = append(b.settled, *m.Call)
	}
	if m.Event == fsm.Decide {
		b.Decided = m
	}
	return nil
}

// complete reports whether m has the particulars that go with its event, and no others.
func (m Marker) complete() bool {
	return (m.Plan != nil) == (m.Event == fsm.Open) &&
		(m.Call != nil) == (m.Event == fsm.Dispatch || m.Event == fsm.Settle) &&
		(m.Decision != nil) == (m.Event == fsm.Decide) &&
		(m.Outcome != nil) == (m.Event == fsm.Applied || m.Event == fsm.Fail)
}

// State returns where the transaction stands, or "" before it opens.
func (b *Bracket) State() fsm.State {
	if b.machine == nil {
		return ""
	}
	return b.machine.State()
}

// Totals adds up the calls so far.
func (b *Bracket) Totals() Totals { return total(b.Spent(), b.settled) }

// Spent returns how many calls have been dispatched.
func (b *Bracket) Spent() int {
	if b.machine == nil {
		return 0
	}
	return b.machine.Spent()
}
