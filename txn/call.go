package txn

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/judge"
	"github.com/compactx/compactx/txn/internal/pace"
	"github.com/compactx/compactx/txn/internal/planner"
)

// minSummaryRunes is the length below which a reply is no summary.
const minSummaryRunes = 10

// An answer is how a call ended.
type answer struct {
	task
	sent planner.Rendered
	call marker.Call // as it was sent, and then as it ended

	ticket pace.Ticket

	reply   Reply // its Text is without any thinking
	reading planner.Reading
	err     error
	refusal CallError // what err tells of the provider, if anything
}

// dispatch charges a call to the budget, durably, and only then lets it leave.
func (r *round) dispatch(ctx context.Context, t task, ticket pace.Ticket) error {
	if ctx.Err() != nil {
		return diag.Stopped(ctx)
	}
	rendered := r.planner.Requests.Render(t.Job)
	rendered.Call.Number = r.txn.bracket.Spent() + 1
	if err := r.txn.step(ctx, marker.Marker{Event: fsm.Dispatch, Call: new(rendered.Call)}); err != nil {
		return err
	}
	a := answer{task: t, sent: rendered, call: rendered.Call, ticket: ticket}
	go func() {
		start := time.Now()
		a.err = diag.Survive(func() (err error) {
			if err = ctx.Err(); err == nil { // an observer may have revoked the proof
				a.reply, err = r.compaction.summarizer.Summarize(ctx, rendered.Request)
			}
			a.call.Millis = time.Since(start).Milliseconds()
			if err == nil {
				a.reply.Text = judge.Answer(strings.ToValidUTF8(a.reply.Text, "\uFFFD"))
				a.reading = rendered.Read(a.reply.Text, a.reply.Usage)
			}
			return err
		})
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
	call.Reached = a.reading.Reached
	summary := planner.SummaryOf(*call, r.planner.Complete(a.Job, a.reply.Text))

	failure = r.judge(ctx, *a)
	if failure != nil {
		call.Code = failure.Code
	}
	r.learn(*a)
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

// learn takes in what an answer shows of the model and of the account.
func (r *round) learn(a answer) {
	r.planner.Learn(a.call)
	r.planner.Provider.LearnOutput(a.call, a.reply.Text, a.refusal.MaxOutput)
	switch advised := a.refusal.RetryAfter; {
	case a.err == nil:
		r.account.Served(a.ticket, a.reply.Allowance)
	case a.call.Code == diag.RateLimited && advised <= maxWait:
		r.account.Refused(a.ticket, a.refusal.Allowance, advised)
	default:
		r.account.Refused(a.ticket, a.refusal.Allowance, 0)
	}
	r.planner.Allow(r.account.Limit())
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
func (r *round) judge(ctx context.Context, a answer) *diag.Error {
	if err := r.txn.checkProof(); err != nil {
		return diag.Of(err)
	}
	call := a.call
	switch {
	case a.err != nil && ctx.Err() != nil:
		return diag.Of(diag.Stopped(ctx))
	case diag.CodeOf(a.err) == diag.Cancelled: // by a deadline of the summariser's own
		return diag.Wrap(a.err, diag.ProviderTimeout, "call %d", call.Number)
	case diag.CodeOf(a.err) == diag.RateLimited && a.refusal.Allowance.Exceeded(call.Input.Tokens, call.Cap):
		return diag.Wrap(a.err, diag.ContextOverflow, "call %d is over the account's limit of %d tokens a minute", call.Number, a.refusal.Allowance.Tokens.Limit)
	case a.err != nil:
		return diag.Or(a.err, diag.SummarizerFailed)
	case call.Finish == marker.FinishRefusal:
		return diag.New(diag.SummaryRefused, "call %d", call.Number)
	case call.Finish == marker.FinishToolCall:
		return diag.New(diag.SummaryToolCall, "call %d", call.Number)
	case r.planner.Provider.Dropped(a.sent, call.Counted, a.reading):
		return diag.New(diag.InputDropped, "call %d sent about %d tokens, and it read about %d", call.Number, call.Estimate, cmp.Or(call.Counted, call.Reached))
	case call.Finish != marker.FinishStop:
		return diag.New(diag.SummaryTruncated, "call %d had no normal finish", call.Number)
	case call.Usage != nil && call.Usage.Output >= call.Cap: // some servers call that a normal finish
		return diag.New(diag.SummaryTruncated, "call %d used all of its %d output tokens", call.Number, call.Cap)
	case utf8.RuneCountInString(a.reply.Text) < minSummaryRunes:
		return diag.New(diag.SummaryEmpty, "call %d gave under %d characters", call.Number, minSummaryRunes)
	case a.reply.Sealed && call.Purpose == marker.PurposeFinal && r.compaction.draft.opts.SummaryOnly:
	case a.reading.Verdict == judge.Unrelated:
		return diag.New(diag.NotASummary, "the reply to call %d has next to nothing from what it was sent", call.Number)
	case a.reading.Verdict == judge.Continuation:
		return diag.New(diag.NotASummary, "the reply to call %d draws only on the end of what it was sent", call.Number)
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
