package subagent

import (
	"context"

	"github.com/google/uuid"

	"github.com/compactx/compactx/txn"
)

// A Caller is the agent that asks. Where there is a [Registry], it must be the
// very [Agent] that the registry holds. Elsewhere a [Named] will do.
type Caller interface {
	// ID is that of the agent's session.
	ID() string
}

// Named is a caller known only by its ID, for a host that runs no agents.
type Named string

// ID implements [Caller].
func (n Named) ID() string { return string(n) }

// A Registry holds the agents that are loaded.
type Registry interface {
	// Live returns the loaded agent with this ID, or nil.
	Live(id string) Agent
}

// An Agent is a session that is loaded. Agents are compared with ==, so one
// that is loaded again under the same ID is another agent.
type Agent interface {
	Caller
	// OwnedBy reports whether the agent runs as a direct child of parent.
	OwnedBy(parent Caller) bool
	// WaitIdle returns when the agent has no turn running, or is unloaded.
	WaitIdle(ctx context.Context) error
	// Maintain calls job, and starts no turn until it returns. It returns
	// diag.Busy if a turn is running.
	Maintain(ctx context.Context, job Job) error
}

// A Job works on a child. It never touches the child's inbox.
type Job func(ctx context.Context, child Target)

// A Target is a child, as a job sees it.
type Target struct {
	Source txn.Source
	Route  Route
	Preset string // that it runs under, if the host has presets
	// VisibleHistory is the child's standing consent to be summarised without
	// its encrypted reasoning.
	VisibleHistory bool
	// RecallCommand is the child's own [txn.Options.RecallCommand], if it has one.
	RecallCommand string
	// SummarySeq returns where in the child's log a transaction's checkpoint
	// is. If it is nil, the decision's place in the journal is reported.
	SummarySeq func(ctx context.Context, txn uuid.UUID) (int64, error)
}

// A Catalog knows whose child is whose. What it says authorises nothing.
type Catalog interface {
	// Children returns the direct children of a session. It need set no State
	// that the [Registry] can tell.
	Children(ctx context.Context, parent string) ([]Child, error)
}

// A Child is one line of a listing.
type Child struct {
	ID    string `json:"session_id"`
	Mode  Mode   `json:"mode"`
	Label string `json:"label"` // untrusted: a model may have chosen it
	State State  `json:"state"`
}

// A State says whether an agent has a child at the moment of a listing.
type State string

// The states.
const (
	Live      State = "live"      // it is loaded, or some process is at work on it
	Persisted State = "persisted" // it is only stored
	Unknown   State = "unknown"   // its agent gives no sign
	Damaged   State = "damaged"   // its log cannot be read; compacting it says why
)

// A Query reads stored sessions without loading them.
type Query interface {
	// Observe returns what is stored of a session, or diag.UnknownSession. It
	// holds nothing once it has returned.
	Observe(ctx context.Context, id string) (Record, error)
}

// A Maintainer works on children that are not loaded.
type Maintainer interface {
	// Maintain restores a child, calls job, and lets the child go again,
	// whatever happened. It keeps any input that the child has or is sent.
	//
	// It returns diag.Busy if the session is owned elsewhere. An error that it
	// returns after calling job means that it could not let the child go.
	Maintain(ctx context.Context, child Restoration, job Job) error
}

// A Restoration is all that a child is restored with. Nothing in it comes from
// the parent's present settings.
type Restoration struct {
	ID         string
	Parent     Caller
	Descriptor Descriptor
	Preset     string // the current ID of the one that the child chose, if it did
}
