// Package subagent lets an agent list its direct children, and compact one of
// them on that child's own route.
//
// A child that is loaded is compacted between its turns. One that has finished
// is restored for the purpose, if its stored record passes every check. A host
// takes part through the small interfaces in [Config]; package manager is a
// host that keeps its agents in the bundled session log.
package subagent

import (
	"cmp"
	"context"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/txn"
)

// Config is what a host supplies. It needs Journal, one of Engine and Presets,
// and at least one of Agents and Sessions.
type Config struct {
	Agents     Registry   // nil for a host that runs no agents
	Catalog    Catalog    // without it, listing is diag.ListingUnavailable
	Sessions   Query      // without it, a finished child is diag.QueryUnavailable
	Maintainer Maintainer // without it, a finished child is diag.HostCapabilityMissing
	// Versions are those of the descriptors that the host can restore. Nil
	// means [DescriptorVersion].
	Versions []int

	Journal txn.Journal
	// Engine serves every child of a host that has no presets.
	Engine Resolver
	// Presets finds a preset by its ID or an earlier one. If it is set, a child
	// gets the engine of its own preset or none: Engine is never used.
	Presets func(id string) (Preset, bool)

	// NoWait makes a loaded child's running turn diag.Busy. By default the
	// request waits for the turn to end.
	NoWait bool
	// Middleware wraps every transaction, as package telemetry does. It may be nil.
	Middleware func(txn.CompactFunc) txn.CompactFunc
}

// A Preset is a named set-up that agents run under.
type Preset struct {
	ID     string
	Engine Resolver // nil if it has none
}

// A Resolver returns what compacts a child that runs on the given route.
type Resolver func(ctx context.Context, route Route) (txn.Summarizer, txn.Options, error)

// A Compactor serves every way of asking, such as a command and a model's tool,
// so that they share one lock for each child. It is safe for concurrent use.
// It does nothing unless asked.
type Compactor struct {
	config   Config
	pacer    txn.Pacer
	requests task.Group
	locks    sync.Map // has the ID of each child that a request is for
}

// New returns a compactor, or refuses a host that lacks what every request needs.
func New(config Config) (*Compactor, error) {
	switch {
	case config.Journal == nil:
		return nil, diag.New(diag.InvalidOption, "compacting subagents needs a Journal")
	case config.Engine == nil && config.Presets == nil:
		return nil, diag.New(diag.InvalidOption, "compacting subagents needs an Engine or Presets")
	case config.Agents == nil && config.Sessions == nil:
		return nil, diag.New(diag.InvalidOption, "compacting subagents needs Agents or Sessions")
	}
	if config.Versions == nil {
		config.Versions = []int{DescriptorVersion}
	}
	return &Compactor{config: config}, nil
}

// Children lists the caller's direct children. It reserves none of them.
func (c *Compactor) Children(ctx context.Context, caller Caller) ([]Child, error) {
	if c.config.Catalog == nil {
		return nil, diag.New(diag.ListingUnavailable, "")
	}
	if err := c.checkCaller(caller); err != nil {
		return nil, err
	}
	listed, err := c.config.Catalog.Children(ctx, caller.ID())
	if err != nil {
		return nil, diag.Or(err, diag.ListingUnavailable)
	}
	children := make([]Child, len(listed))
	for i, child := range listed {
		if c.live(child.ID) != nil {
			child.State = Live
		} else if child.State == "" && c.config.Agents != nil {
			child.State = Persisted
		}
		child.State = cmp.Or(child.State, Unknown)
		children[i] = child
	}
	return children, nil
}

// Compact compacts the caller's direct child with the given ID. The result
// describes a failure too, and the error is its Failure. With
// [diag.ReleaseFailed], the child was compacted all the same.
func (c *Compactor) Compact(ctx context.Context, caller Caller, id string) (Result, error) {
	return c.CompactObserved(ctx, caller, id, nil)
}

// CompactObserved is [Compactor.Compact], and tells observer of each transition
// as [txn.Options.Observer] does.
func (c *Compactor) CompactObserved(ctx context.Context, caller Caller, id string, observer func(txn.Event)) (Result, error) {
	r := &request{Compactor: c, caller: caller, observer: observer, Result: Result{Target: id}}
	r.conclude(r.run(ctx))
	if r.Failure != nil {
		return r.Result, r.Failure
	}
	return r.Result, nil
}

// Close cancels every request, refuses new ones, and waits for at most ten
// seconds. One that outlasts the wait decides no commit, and
// [diag.ShutdownIncomplete] names its child.
func (c *Compactor) Close() error { return c.requests.Close(context.Background()) }

func (c *Compactor) live(id string) Agent {
	if c.config.Agents == nil {
		return nil
	}
	return c.config.Agents.Live(id)
}

// checkCaller refuses an agent that has been unloaded, even if another has its ID now.
func (c *Compactor) checkCaller(caller Caller) error {
	if caller == nil || caller.ID() == "" || c.config.Agents != nil && c.live(caller.ID()) != caller {
		return diag.New(diag.NotAuthorized, "the caller is not a running agent")
	}
	return nil
}
