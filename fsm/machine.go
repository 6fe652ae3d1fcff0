package fsm

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"
	looplab "github.com/looplab/fsm"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/proof"
)

// A Step is an event with the facts that the journal keeps about it.
type Step struct {
	Event Event

	Call           int        // Dispatch, Settle: the call's number, from 1
	Input, Ceiling guard.Size // Dispatch
	Code           diag.Code  // Settle, Fail: what went wrong

	Replacement history.Replacement // Decide
	Target      int                 // Decide: the target window, or 0
	Undo        bool                // Decide: the history is put back, so it grows
}

// Evidence is what the guards need to know of the present, which a journal
// cannot show afterwards.
type Evidence struct {
	Proof  proof.Standing // Dispatch, Decide
	Charge guard.Charge   // Dispatch, Decide

	Generation string          // Decide: the source as it is now
	History    history.History // Decide
}

// A Machine is the state of one transaction. It is not safe for concurrent use.
type Machine struct {
	// looplab's machine serves as the table alone. It gets no callbacks and no
	// context that can be cancelled, as either can wedge it for good.
	states *looplab.FSM

	budget   int
	refusals int // calls that may yet be refused at no charge
	spent    int
	charged  int // of those
	inFlight []int
	settled  diag.Code // how the last call in this state ended
}

var edges = func() (edges looplab.Events) {
	for _, t := range table {
		edges = append(edges, looplab.EventDesc{Name: string(t.Event), Src: []string{string(t.From)}, Dst: string(t.To)})
	}
	return edges
}()

// New returns a machine in [Planned] that may dispatch budget calls.
func New(budget int) *Machine {
	return &Machine{states: looplab.NewFSM(string(Planned), edges, nil), budget: budget}
}

// AllowRefusals lets so many calls that are refused unread go uncharged. Call it
// before the first step.
func (m *Machine) AllowRefusals(n int) { m.refusals = n }

// State returns where the transaction stands.
func (m *Machine) State() State { return State(m.states.Current()) }

// Spent returns how many calls have been dispatched.
func (m *Machine) Spent() int { return m.spent }

// Charged returns how many of those count against the budget.
func (m *Machine) Charged() int { return m.charged }

// RefusalsLeft returns how many more calls may be refused unread at no charge.
func (m *Machine) RefusalsLeft() int { return m.refusals }

// Allow returns the state that a step would lead to, if the table has it and
// every guard allows it. It changes nothing.
func (m *Machine) Allow(step Step, now Evidence) (State, error) {
	if step.Event == Dispatch || step.Event == Decide {
		if err := guard.Proof(now.Proof, now.Charge); err != nil {
			return "", err
		}
	}
	if step.Event == Decide && !step.Undo {
		if err := guard.Generation(step.Replacement, now.Generation, now.History); err != nil {
			return "", err
		}
	}
	if err := m.check(step); err != nil {
		return "", err
	}
	return destination(m.State(), step.Event), nil
}

// Replay takes a step that is in the journal. It applies every guard but those
// that need evidence, and changes nothing if one refuses.
func (m *Machine) Replay(step Step) error {
	if err := m.check(step); err != nil {
		return err
	}
	err := m.states.Event(context.Background(), string(step.Event))
	if err != nil && !errors.HasType(err, looplab.NoTransitionError{}) { // its name for a loop
		return diag.Wrap(err, diag.Internal, "%s in %s", step.Event, m.State())
	}
	m.settled = ""
	if step.Event == Dispatch {
		m.spent++
		m.charged++
		m.inFlight = append(m.inFlight, step.Call)
	}
	if step.Event == Settle {
		m.inFlight = slices.DeleteFunc(m.inFlight, func(call int) bool { return call == step.Call })
		m.settled = step.Code
		if Unserved(step.Code) && m.refusals > 0 {
			m.refusals--
			m.charged--
		}
	}
	return nil
}

func (m *Machine) check(step Step) error {
	if !m.states.Can(string(step.Event)) {
		return m.illegal(step, "no such transition")
	}
	alone := step.Event == Finalize || step.Event == Decide || step.Event == Dispatch && m.State() == Final
	if alone && len(m.inFlight) > 0 {
		return m.illegal(step, "a call is in flight")
	}
	switch step.Event {
	case Dispatch:
		if step.Call != m.spent+1 {
			return m.illegal(step, "calls are out of order")
		}
		if err := guard.CallBudget(m.charged, 1, m.budget); err != nil {
			return err
		}
		return guard.Input(step.Input, step.Ceiling)
	case Settle:
		if !slices.Contains(m.inFlight, step.Call) {
			return m.illegal(step, "the call is not in flight")
		}
	case Overflow:
		if !Overflowed(m.settled) {
			return m.illegal(step, "no call overflowed")
		}
	case Decide:
		if m.settled != "" {
			return m.illegal(step, "the last call failed")
		}
		if !step.Undo {
			return guard.Shrink(step.Replacement.TokensBefore, step.Replacement.TokensAfter, step.Target)
		}
	case Fail:
		if step.Code == "" || m.State() == Committing && !Refused(step.Code) {
			return m.illegal(step, "the failure is not certain")
		}
	case Open, Segment, Finalize, Applied:
	}
	return nil
}

func (m *Machine) illegal(step Step, why string) error {
	return diag.Wrap(errors.AssertionFailedf("illegal transition"), diag.Internal, "%s in %s: %s", step.Event, m.State(), why)
}

// Overflowed reports whether a call that ended with code was too large for its provider.
func Overflowed(code diag.Code) bool {
	return code == diag.ContextOverflow || code == diag.BodyTooLarge || code == diag.InputDropped
}

// Unserved reports whether a call that ended with code was turned away unread, and
// may well be served if it is sent again.
func Unserved(code diag.Code) bool {
	return code == diag.RateLimited || code == diag.ProviderUnavailable || code == diag.FieldRefused
}

// Refused reports whether a source that answers a write with code has
// certainly left the history as it was. Only then may [Committing] fail.
func Refused(code diag.Code) bool {
	class := code.Class()
	return code == diag.WriteFailed || class == diag.ClassChanged || class == diag.ClassBusy ||
		class == diag.ClassInput || class == diag.ClassUsage
}
