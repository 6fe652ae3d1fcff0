package model

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// A transaction is what the model has seen of one.
type transaction struct {
	id      uuid.UUID
	run     *Run            // that opened it
	planned history.History // the snapshot that it opened on
	plan    marker.Plan

	state          fsm.State // in the journal
	calls, refused int       // that were dispatched, and of those that the provider turned away unread

	// Its decision.
	count      int
	checkpoint string
	unread     marker.Unread
	madeOf     []*summary

	applied     bool // the source took it
	overwritten bool // and has lost it since, so it may not be able to tell
	disowned    bool // its caller was told that it failed
}

func (t *transaction) closed() bool { return t.state == "committed" || t.state == "closed-failed" }

// Writing checks a marker that r is about to write.
func (m *Model) Writing(r *Run, k marker.Marker, now time.Time) {
	if k.Event == fsm.Open && k.Plan.Refused { // it only records that the run had no transaction of its own
		m.Require(r.own == nil && k.Plan.Budget == 0, BoundedSpend, "a refusal has a budget, or follows a transaction of its run")
		m.transactions[k.Txn] = &transaction{id: k.Txn, run: r, plan: *k.Plan}
	} else if k.Event == fsm.Open {
		if r.own != nil { // only a budget that the engine chose may be followed by another
			m.Require(r.Budget == 0 && r.own.state == "closed-failed", BoundedSpend, "a run opened a second transaction")
			r.earlierCalls += r.own.calls
		}
		// A default budget also allows for merging the summaries that there already are.
		own := k.Plan.Budget <= max(16, 4*(k.Plan.Calls+len(m.summaries))+8) || r.Route.Promptless || k.Plan.Calls == 0
		m.Require(r.Budget == 0 && own || k.Plan.Budget == r.Budget && k.Plan.Refusals == 0, BoundedSpend,
			"a plan of %d calls has a budget of %d, where %d was asked for", k.Plan.Calls, k.Plan.Budget, r.Budget)
		r.own = &transaction{id: k.Txn, run: r, planned: r.planned, plan: *k.Plan}
		m.transactions[k.Txn] = r.own
	}
	t := m.transactions[k.Txn]
	if !m.Require(t != nil, BracketCloses, "%s in a transaction that never opened", k.Event) {
		return
	}
	if k.Event == fsm.Dispatch || k.Event == fsm.Decide {
		expired := !r.Expires.IsZero() && !now.Before(r.Expires)
		m.Require(!r.Unproven && !expired, NothingStale, "%s began without a standing proof", k.Event)
	}
	switch {
	case k.Event == fsm.Dispatch:
		m.Require(t.plan.Calls <= t.plan.Budget, BoundedSpend, "a plan of %d calls began on a budget of %d", t.plan.Calls, t.plan.Budget)
	case k.Event == fsm.Decide && t.plan.Undoes == uuid.Nil:
		t.count, t.checkpoint, t.unread = k.Decision.Replacement.Count, k.Text, k.Decision.Unread
		if m.Require(t.count > 0 && startsWith(r.seen, t.planned, t.count), NothingStale, "a commit was decided over a span that was seen to have changed") {
			m.checkRead(t)
			m.checkWorks(t)
		}
	}
}

// Stored notes that the journal took a marker from r.
func (m *Model) Stored(r *Run, k marker.Marker) {
	m.Require(!r.Lapsed, NothingStale, "the journal took %s from an owner who had lost the lease", k.Event)
	data, _ := marker.Encode(k) // the engine has encoded it once already
	m.Shown("a marker", string(data))
	var last marker.Marker
	for _, earlier := range slices.Backward(m.Markers) {
		if earlier.Source == k.Source {
			last = earlier
			break
		}
	}
	m.Require(k.Seq == last.Seq+1 && k.Prev == last.Hash, BracketCloses, "marker %d does not follow marker %d", k.Seq, last.Seq)
	m.Markers = append(m.Markers, k)

	t := m.transactions[k.Txn]
	if t == nil {
		return
	}
	if k.Event == fsm.Open {
		m.Require(last.Seq == 0 || m.transactions[last.Txn].closed(), BracketCloses, "a transaction opened inside another")
	} else {
		m.Require(last.Txn == t.id && !t.closed(), BracketCloses, "%s outside its transaction", k.Event)
	}
	t.state = k.State
	switch k.Event {
	case fsm.Dispatch:
		t.calls++
		m.Require(t.calls-min(t.refused, t.plan.Refusals) <= t.plan.Budget, BoundedSpend, "call %d was charged to a budget of %d", t.calls, t.plan.Budget)
	case fsm.Settle:
		if slices.Contains([]diag.Code{diag.RateLimited, diag.ProviderUnavailable, diag.FieldRefused}, k.Call.Code) {
			t.refused++
		}
		m.journaled(r, k.Text)
	case fsm.Applied:
		m.Require(t.applied || t.run.Preview, AllOrNothing, "the journal says committed, and the source was not changed")
	case fsm.Fail:
		m.Require(!t.applied || t.overwritten, AllOrNothing, "the journal says failed, and the source was changed")
		m.Require(k.Outcome.Code.Known(), BracketCloses, "a transaction failed with no code")
	default:
	}
}

// Applied checks what became of the source when it was handed a replacement.
func (m *Model) Applied(r history.Replacement, err error, now history.History) {
	t := m.transactions[r.ID]
	if !m.Require(t != nil && t.checkpoint == r.Checkpoint && t.count == r.Count && m.decided(t), AllOrNothing, "a replacement was applied that the journal lacks") {
		return
	}
	m.Require(!t.run.Preview, AllOrNothing, "a run that was to change nothing applied its result")
	if t.applied || err != nil {
		t.overwritten = t.applied && !opensWith(m.History, t.id)
		m.Require(err == nil || !t.applied || t.overwritten, AllOrNothing, "the source refused a replacement that it holds")
		m.Unchanged(now)
		return
	}
	if !m.Require(startsWith(m.History, t.planned, t.count), NothingStale, "the source took a replacement of a span that had changed") {
		return
	}
	m.took(t)
	m.become(append([]history.Message{Checkpoint(r)}, m.History.Messages[t.count:]...), now, "the commit")
	for _, part := range parts(now.Messages) {
		m.Require(!part.Bound, ResultWorks, "thinking was kept that is bound to the span")
	}
}

// Restored checks what became of the source when it was asked to undo transaction id.
func (m *Model) Restored(id uuid.UUID, err error, now history.History) {
	for _, t := range m.transactions {
		if err == nil && t.plan.Undoes == id && t.state == "committing" {
			m.took(t)
		}
	}
	if err != nil || !opensWith(m.History, id) {
		m.Unchanged(now)
		return
	}
	if undone := m.transactions[id]; m.Require(undone != nil, AllOrNothing, "a checkpoint was undone whose original was never kept") {
		for _, s := range undone.madeOf {
			s.retired = m.runs
		}
		m.become(slices.Concat(undone.planned.Messages[:undone.count], m.History.Messages[1:]), now, "the undo")
	}
}

func (m *Model) decided(t *transaction) bool {
	return slices.ContainsFunc(m.Markers, func(k marker.Marker) bool { return k.Txn == t.id && k.Event == fsm.Decide })
}

func (m *Model) took(t *transaction) {
	m.Require(!t.disowned && t.state == "committing", AllOrNothing, "a transaction was applied after it had failed")
	t.applied = true
	m.Forget()
}

// checkWorks checks the history that a decision would make.
func (m *Model) checkWorks(t *transaction) {
	if t.run.SummaryOnly {
		m.Require(t.count == len(t.planned.Messages), NothingUnread, "a summary-only run left messages out")
		return
	}
	// Long histories are measured by sampling, so two counts differ a little.
	const slack = 1.03
	h := t.planned
	span, tail := h.Messages[:t.count], h.Messages[t.count:]
	var meter history.Meter
	checkpoint, replaced := meter.Text(t.checkpoint), 0
	for i := 0; i < len(span) && replaced <= checkpoint; i++ {
		replaced += meter.Message(span[i])
	}
	m.Require(float64(checkpoint) < slack*float64(replaced), ResultWorks, "%d tokens replace %d", checkpoint, replaced)
	h.Messages = tail
	after := checkpoint + h.Tokens()
	m.Require(float64(after) <= slack*float64(t.run.Target), ResultWorks, "%d tokens are left for a window of %d", after, t.run.Target)

	awaited := awaitedFrom(t.planned)
	m.Require(t.count <= awaited, ResultWorks, "a call was replaced that awaits its result")
	if awaited == len(t.planned.Messages) || !answersAcross(t.planned, awaited) {
		h.Messages = t.planned.Messages[min(t.count, awaited):awaited]
		m.Require(paired(h), ResultWorks, "a provider would reject the tail")
	}
	m.Require(len(tail) == 0 || tail[0].Role != history.Assistant || !onlyThinks(span[len(span)-1]) || !itemized(h),
		ResultWorks, "reasoning was parted from what it led to")
}
