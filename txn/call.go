package txn

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/planner"
)

// minSummaryRunes is the length below which a reply is no summary.
const minSummaryRunes = 10

// An answer is how a call ended.
type answer struct {
	task
	sent planner.Rendered
	call marker.Call // as it was sent, and then as it ended

	reply   Reply
	err     error
	refusal CallError // what err tells of the provider, if anything
}

// dispatch charges a call to the budget, durably, and only then lets it leave.
func (r *round) dispatch(ctx context.Context, t task) error {
	if ctx.Err() != nil {
		return diag.Stopped(ctx)
	}
	rendered := r.planner.Requests.Render(t.Job)
	rendered.Call.Number = r.txn.bracket.Spent() + 1
	if err := r.txn.step(ctx, marker.Marker{Event: fsm.Dispatch, Call: new(rendered.Call)}); err != nil {
		return err
	}
	a := answer{task: t, sent: rendered, call: rendered.Call}
	go func() {
		start := time.Now()
		a.err = diag.Survive(func() (err error) {
			if err = ctx.Err(); err == nil { // an observer may have revoked the proof
				a.reply, err = r.compaction.summarizer.Summarize(ctx, rendered.Request)
			}
			return err
		})
		a.call.Millis = time.Since(start).Milliseconds()
		r.answers <- a
	}()
	return nil
}

// settle judges an answer and journals it, with its summary if it has one.
// failure is why it has none, and err is a failure to journal.
func (r *round) settle(ctx context.Context, a *answer) (failure *diag.Error, err error) {
	if refusal := (*CallError)(nil); errors.As(a.err, &refusal) {
		a.refusal = *refusal
	}
	call := &a.call
	call.Finish, call.Usage, call.Counted = knownFinish(a.reply.Finish), a.reply.Usage, a.refusal.Counted
	if usage := a.reply.Usage; usage != nil {
		call.Counted, call.Cost = usage.Input, r.compaction.draft.route.Price.Cost(usage.Input, usage.Output)
	}
	summary := planner.Summary{Range: call.Range, Unread: call.Unread, Counted: call.Counted}
	summary.Text = strings.TrimSpace(strings.ToValidUTF8(a.reply.Text, "\uFFFD"))

	failure = r.judge(ctx, *a, summary.Text)
	if failure != nil {
		call.Code = failure.Code
	}
	r.planner.Learn(*call)
	if failure == nil {
		failure = diag.Of(r.keep(call.Purpose, summary))
	}
	m := marker.Marker{Event: fsm.Settle, Call: call}
	if failure != nil {
		call.Code = failure.Code
	} else {
		m.Text = summary.Text
		r.txn.progress.done++
	}
	return failure, r.txn.step(ctx, m)
}

// knownFinish keeps a provider's own words out of the journal.
func knownFinish(finish marker.Finish) marker.Finish {
	switch finish {
	case "", marker.FinishStop, marker.FinishLength, marker.FinishToolCall, marker.FinishRefusal:
		return finish
	default:
		return marker.FinishUnknown
	}
}

// judge returns why an answer is no summary, or nil if it is one.
func (r *round) judge(ctx context.Context, a answer, text string) *diag.Error {
	if err := r.txn.checkProof(); err != nil {
		return diag.Of(err)
	}
	call := a.call
	switch {
	case a.err != nil && ctx.Err() != nil:
		return diag.Of(diag.Stopped(ctx))
	case diag.CodeOf(a.err) == diag.Cancelled: // by a deadline of the summariser's own
		return diag.Wrap(a.err, diag.ProviderTimeout, "call %d", call.Number)
	case a.err != nil:
		return diag.Or(a.err, diag.SummarizerFailed)
	case call.Finish == marker.FinishRefusal:
		return diag.New(diag.SummaryRefused, "call %d", call.Number)
	case call.Finish == marker.FinishToolCall:
		return diag.New(diag.SummaryToolCall, "call %d", call.Number)
	case r.planner.Provider.Dropped(a.sent, call.Counted):
		return diag.New(diag.InputDropped, "call %d sent about %d tokens, and it read %d", call.Number, call.Estimate, call.Counted)
	case call.Finish != marker.FinishStop:
		return diag.New(diag.SummaryTruncated, "call %d had no normal finish", call.Number)
	case call.Usage != nil && call.Usage.Output >= call.Cap: // some servers call that a normal finish
		return diag.New(diag.SummaryTruncated, "call %d used all of its %d output tokens", call.Number, call.Cap)
	case utf8.RuneCountInString(text) < minSummaryRunes:
		return diag.New(diag.SummaryEmpty, "call %d gave under %d characters", call.Number, minSummaryRunes)
	}
	return nil
}

// keep takes a summary into the plan, unless it could never lead to a commit.
// One that could not is not journaled, or every later run would reuse it.
func (r *round) keep(purpose marker.Purpose, summary planner.Summary) error {
	if purpose == marker.PurposeFinal {
		return r.compaction.assemble(summary)
	}
	if !r.planner.Capacity.Mergeable(summary.Text) {
		return diag.New(diag.SummaryTooLarge, "%d bytes, for %s", len(summary.Text), summary.Range)
	}
	r.planner.Summaries.Add(summary)
	return nil
}
