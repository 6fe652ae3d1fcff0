// Package host keeps an agent's history within its model's window.
//
// Make one [Host] for the process, and ask it for the [Agent] of each history.
// Call [Agent.BeforeRequest] to get what to send, and [Agent.AfterError] if the
// provider refuses it. An agent also compacts on demand, at once or as a
// background [Job], and a [Board] turns what happened into a [Notice] to show.
//
// Any [txn.Source] will do. One that is also an [Idler], a [Pruner] or a
// [Consenter] gets more. A session of the bundled log, or a turn in it, is all three.
package host

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/internal/task"
	"github.com/compactx/compactx/txn"
)

// A Config is a host's settings. It needs a Journal and some summariser.
type Config struct {
	Journal txn.Journal

	// Summarizer is on the model that agents run on, and tells its window. It
	// is the default of [Agent.Summarizer].
	Summarizer txn.Summarizer
	// Resolve returns a summariser on the model that a history says it runs on,
	// with the account of the agent that owns src. It is called before every
	// request, so it should keep what it makes. Nil serves one model only.
	Resolve func(ctx context.Context, src txn.Source, model string) (txn.Summarizer, error)

	// Account returns the account that is selected now for the history of src.
	// It is called before every request, and again if a proof is revoked under
	// an automatic compaction, which then goes on under the new one.
	Account func(ctx context.Context, src txn.Source) (Account, error)
	// RequireProof refuses to compact any history with no proof. Without it,
	// only a history that has had a proof needs one.
	RequireProof bool

	// Policy applies to each model that has none of its own in Models.
	Policy Policy
	Models map[string]Policy

	// Logger gets the engine's lines and the triggers'. None holds history
	// text. Nil logs nothing.
	Logger *slog.Logger
	// OnPressure is told once each time that a history passes its threshold,
	// before any compaction, on the goroutine of [Agent.BeforeRequest].
	OnPressure func(context.Context, Fill)
	// Middleware wraps every transaction, as package telemetry does.
	Middleware func(CompactFunc) CompactFunc
}

// A CompactFunc runs one transaction, as [txn.Engine.Compact] does.
type CompactFunc = txn.CompactFunc

// An Idler is a source that knows when its agent is in a turn. A compaction on
// demand fails with [diag.Busy] during one, and keeps the next from beginning.
type Idler interface {
	// WhileIdle runs work if no turn is active, and otherwise returns diag.Busy.
	WhileIdle(ctx context.Context, work func() error) error
}

// A Pruner is a source that can shorten its tool results. See [Policy.PruneBytes].
type Pruner interface {
	// Prune durably replaces the text of each tool result, outside the newest
	// keep messages, with what shorten returns. It returns how many messages changed.
	Prune(ctx context.Context, keep int, shorten func(text string) string) (int, error)
}

// A Consenter is a source that keeps its own visible-history policy.
type Consenter interface {
	// VisibleHistory is the default of [Agent.VisibleHistory].
	VisibleHistory(ctx context.Context) (bool, error)
}

// A Host runs compactions for any number of agents. It is safe for concurrent
// use. What it remembers of them only saves work, and dies with the process.
type Host struct {
	config Config
	pacer  txn.Pacer
	tasks  task.Jobs[txn.Result] // by the source's ID, as sessions are

	mu       sync.Mutex
	sessions map[string]*session
	uses     uint64 // a clock for session.used
}

// New returns a host. It starts nothing.
func New(config Config) (*Host, error) {
	if config.Journal == nil {
		return nil, diag.New(diag.InvalidOption, "a host needs a journal")
	}
	if err := config.Policy.validate(); err != nil {
		return nil, err
	}
	for _, policy := range config.Models {
		if err := policy.validate(); err != nil {
			return nil, err
		}
	}
	config.Models = maps.Clone(config.Models)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	return &Host{config: config, sessions: map[string]*session{}}, nil
}

// Shutdown cancels all work, admits no more, and waits until it has stopped,
// ctx is done or 10 seconds have passed. What has not stopped by then makes no
// further call and decides no commit, and [diag.ShutdownIncomplete] names it.
func (h *Host) Shutdown(ctx context.Context) error { return h.tasks.Close(ctx) }

func (h *Host) policy(model string) Policy {
	if policy, ok := h.config.Models[model]; ok {
		return policy
	}
	return h.config.Policy
}
