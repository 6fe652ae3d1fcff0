// Package fsm is the state machine of one compaction.
//
// It decides and does nothing: it sees no clock, disk or network. The engine
// asks it before every effect, and the audit replays journals through it.
package fsm

import (
	"fmt"
	"slices"
	"strings"
)

// A State is where a transaction stands.
type State string

// The states.
const (
	Planned      State = "planned"       // the span is chosen and nothing is spent
	Segmenting   State = "segmenting"    // parts of the span are being summarised
	Final        State = "final"         // the call that writes the checkpoint
	Committing   State = "committing"    // the replacement is decided, and may have been applied
	Committed    State = "committed"     // the replacement was applied
	ClosedFailed State = "closed-failed" // the history is as it was
)

// Closed reports whether s ends a transaction.
func (s State) Closed() bool { return s == Committed || s == ClosedFailed }

// An Event moves a transaction along.
type Event string

// The events. Open is in no transition: it is what [New] does.
const (
	Open     Event = "open"
	Segment  Event = "segment"  // the span needs more than one call
	Finalize Event = "finalize" // what is left fits one call
	Overflow Event = "overflow" // the provider says that it did not
	Dispatch Event = "dispatch" // a call is charged, and may leave
	Settle   Event = "settle"   // a call has ended
	Decide   Event = "decide"   // the replacement is fixed
	Applied  Event = "applied"  // the source holds the replacement
	Fail     Event = "fail"
)

// A Transition is one edge of the machine.
type Transition struct {
	From  State
	Event Event
	To    State
}

var table = []Transition{
	{Planned, Segment, Segmenting},
	{Planned, Finalize, Final},
	{Planned, Fail, ClosedFailed},

	{Segmenting, Dispatch, Segmenting},
	{Segmenting, Settle, Segmenting},
	{Segmenting, Finalize, Final},
	{Segmenting, Fail, ClosedFailed},

	{Final, Dispatch, Final},
	{Final, Settle, Final},
	{Final, Overflow, Segmenting},
	{Final, Decide, Committing},
	{Final, Fail, ClosedFailed},

	{Committing, Applied, Committed},
	{Committing, Fail, ClosedFailed},
}

// destination returns where an edge that is in the table leads.
func destination(from State, event Event) State {
	return table[slices.IndexFunc(table, func(t Transition) bool { return t.From == from && t.Event == event })].To
}

// Transitions returns every edge of the machine.
func Transitions() []Transition { return slices.Clone(table) }

// Diagram draws the machine in Mermaid's notation.
func Diagram() string {
	var b strings.Builder
	node := func(s State) string { return strings.ReplaceAll(string(s), "-", "_") }
	fmt.Fprintf(&b, "stateDiagram-v2\n    %s: %s\n", node(ClosedFailed), ClosedFailed)
	fmt.Fprintf(&b, "    [*] --> %s: %s\n", Planned, Open)
	for i := 0; i < len(table); {
		edge := table[i]
		var events []string // a renderer shows one label for each pair of states
		for ; i < len(table) && table[i].From == edge.From && table[i].To == edge.To; i++ {
			events = append(events, string(table[i].Event))
		}
		fmt.Fprintf(&b, "    %s --> %s: %s\n", node(edge.From), node(edge.To), strings.Join(events, ", "))
	}
	return b.String()
}
