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

// Allow returns the state that m would lead to, if the machine and its guards
// allow its step. It changes nothing: the engine stores m, and then replays it.
func (b *Bracket) Allow(m Marker, now fsm.Evidence) (fsm.State, error) {
	if err := b.checkForm(m); err != nil {
		return "", err
	}
	if b.machine == nil {
		return fsm.Planned, nil
	}
	return b.machine.Allow(m.Step(), now)
}

// Replay takes the step that a stored marker records.
func (b *Bracket) Replay(m Marker) error {
	if err := b.checkForm(m); err != nil {
		return err
	}
	if b.machine == nil {
		b.machine, b.Opened = fsm.New(m.Plan.Budget), m
		b.machine.AllowRefusals(m.Plan.Refusals)
	} else if err := b.machine.Replay(m.Step()); err != nil {
		return err
	}
	if m.Event == fsm.Settle {
		b.settled = append(b.settled, *m.Call)
	}
	if m.Event == fsm.Decide {
		b.Decided = m
	}
	if m.State != b.State() {
		return diag.New(diag.JournalCorrupt, "%s leads to %s, not to %s", m.Event, b.State(), m.State)
	}
	return nil
}

func (b *Bracket) checkForm(m Marker) error {
	switch {
	case !m.complete():
		return diag.New(diag.JournalCorrupt, "%s lacks its particulars", m.Event)
	case b.machine == nil && m.Event != fsm.Open:
		return diag.New(diag.JournalCorrupt, "%s before the transaction opened", m.Event)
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

// Charged returns how many calls count against the budget. The transaction must have opened.
func (b *Bracket) Charged() int { return b.machine.Charged() }

// RefusalsLeft returns how many more calls may be refused at no charge. The
// transaction must have opened.
func (b *Bracket) RefusalsLeft() int { return b.machine.RefusalsLeft() }
