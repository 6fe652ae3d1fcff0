package hosting

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// granted is the focus by which a demand that has consent is known.
const granted = "granted"

// A watch is the hosts' summariser and their middleware, so it sees every call
// and every transaction, on whichever goroutine.
type watch struct {
	window  int
	account string
	barred  atomic.Bool // the history's proof has been revoked

	mu        sync.Mutex
	failure   diag.Code // of the provider
	grants    int       // one-time consents that no transaction has used
	allowed   bool      // the policy is on, or was when work that may still run was admitted
	violation error
	reached   map[string]bool
}

func (w *watch) Route() txn.Route {
	return txn.Route{Provider: "fake", Model: "own", Account: w.account, Format: "responses", Limits: guard.Limits{Window: w.window}}
}

func (w *watch) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A call that was dispatched before a revocation has been cancelled by it.
	w.require(!w.barred.Load() || ctx.Err() != nil, "a call was made after the history's proof was revoked")
	sealed := req.Replay != nil && slices.ContainsFunc(req.Replay.Messages, func(m history.Message) bool { return m.Has(history.SealedReasoning) })
	if w.failure != "" && (sealed || w.failure != diag.ReplayScopeMismatch) {
		return txn.Reply{}, &txn.CallError{Err: diag.New(w.failure, ""), Permanent: true}
	}
	return txn.Reply{Text: "The work so far. " + mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop}, ctx.Err()
}

func (w *watch) transactions(next host.CompactFunc) host.CompactFunc {
	return func(ctx context.Context, src txn.Source, opts txn.Options) (txn.Result, error) {
		consented := opts.Consent != nil
		w.locked(func() {
			if consented && opts.Focus == granted {
				w.grants--
			}
			w.require(!consented || opts.Focus == granted && w.grants >= 0 || w.allowed, "a consent was used that nobody gave")
		})
		result, err := next(ctx, src, opts)
		committed := result.Committed() && !result.Preview
		w.reach(string(diag.CodeOf(err)), true)
		w.reach("committed", committed)
		w.reach("prepared", committed && result.Calls == 0 && opts.UsePrepared)
		w.reach("filtered", committed && consented && result.Unread.SealedReasoning > 0)
		w.locked(func() {
			w.require(!consented || !errors.Is(err, diag.ReplayScopeMismatch), "reasoning was sent that consent should have left out")
			w.require(!consented || opts.Consent.Covers(src.ID(), w.Route().Model) != nil, "a consent outlived its transaction")
		})
		return result, err
	}
}

func (w *watch) locked(step func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	step()
}

// require keeps the first violation. The caller holds the lock.
func (w *watch) require(ok bool, otherwise string) {
	if !ok && w.violation == nil {
		w.violation = errors.New(otherwise)
	}
}

func (w *watch) broken() (err error) {
	w.locked(func() { err = w.violation })
	return err
}

func (w *watch) reach(outcome string, met bool) {
	w.locked(func() { w.reached[outcome] = w.reached[outcome] || met })
}

func (w *watch) grant() host.Demand {
	w.locked(func() { w.grants++ })
	return host.Demand{VisibleHistory: true, Focus: granted}
}

func (w *watch) allow(policy bool)       { w.locked(func() { w.allowed = w.allowed || policy }) }
func (w *watch) restart(policy bool)     { w.locked(func() { w.allowed, w.grants = policy, 0 }) }
func (w *watch) failWith(code diag.Code) { w.locked(func() { w.failure = code }) }
