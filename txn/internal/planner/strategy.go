package planner

import (
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
)

// A Strategy is a way to summarise a span in several calls. It is all that
// differs between [Tree] and [Fold]. A value serves one transaction.
type Strategy interface {
	// MostCalls returns the largest budget that it takes.
	MostCalls() int
	// Remedy says what follows a call that gave no summary.
	Remedy(job Job, call marker.Call) Remedy

	// round plans the next calls. Each holds at most room, and the budget has
	// left calls to spend.
	round(p *Planner, room guard.Size, left int) (Round, error)
	// joins reports whether its summaries of parts may stand in a checkpoint side by side.
	joins() bool
	// buildsOn reports whether a stored summary is of use to it.
	buildsOn(p *Planner, stored Summary) bool
	// boundAfter returns the most tokens of history that a call may hold now that
	// job has overflowed, and narrow applies such a bound to a call's room.
	boundAfter(p *Planner, job Job) int
	narrow(room guard.Size, bound int) guard.Size
}

// A Remedy is what to do about a call that gave no summary.
type Remedy int

// The remedies. Each has a ceiling, past which the transaction fails.
const (
	GiveUp     Remedy = iota
	Divide            // leave the job to the next round, which makes smaller calls
	Wait              // send it again after a pause
	AskAgain          // give the model more room to answer in, and then less to read
	AskPlainly        // send a transcript with no tools and no images
)
