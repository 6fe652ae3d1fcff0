// Package planner chooses what a compaction replaces and which calls it makes.
//
// It does no I/O. The messages to be replaced are the span, and every summary
// covers a range of it. The planner keeps the summaries that are finished,
// whichever transaction paid for them. Asked for the next round, it returns the
// calls that cover what is still missing, under the limits that are known by
// then. That one idea serves retries, splits, merges and recovery alike.
//
// Each job has a type of its own:
//
//	material     the history, measured once
//	span         how much of it is replaced
//	Goal         what is made of the span: a checkpoint, or a bare reply
//	Calibration  what the provider has shown of its limits and its tokenizer
//	Capacity     how much one call can hold
//	packer       where to cut a range into segments that each fit a call
//	Strategy     which calls make up a round, and what follows a failed one
//	Summaries    those that are finished, and the keys under which they are reused
//	prompts      the words that we add to a request
//	Renderer     a job's request, and its size
//
// Sizes are in our own estimate of tokens unless a comment says that they are
// the provider's.
package planner

import (
	"sync"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/story"
	"github.com/compactx/compactx/txn/internal/spec"
)

// Config is a transaction's settings. It is a plain copy of txn.Options, which
// documents each, with the modes resolved into a Goal and a Strategy.
type Config struct {
	Route    spec.Route
	Goal     Goal
	Strategy Strategy

	Cap         int // on a call's output; 0 means the route's default
	Concurrency int

	Divide       bool // one call is known not to be enough
	OneCall      bool // the host allows no more
	WarmCache    bool
	VisibleOnly  bool // consent lets encrypted reasoning be left out
	References   bool
	IgnoreCounts bool

	Directive, Focus string
}

// A Planner plans one transaction. It is not safe for concurrent use.
type Planner struct {
	Provider  *Calibration
	Capacity  *Capacity
	Summaries *Summaries
	Requests  *Renderer

	config  Config
	span    *span
	adopted *Summary // a stored summary of the whole span
}

// New measures h, which must have messages and whose story is given. Call [Planner.Select] next.
func New(h history.History, told story.Story, config Config) *Planner {
	span := &span{material: measure(h, told, config.Route), visibleOnly: config.VisibleOnly}
	provider := newCalibration(config)
	words := newPrompts(span.material, config)
	capacity := &Capacity{span: span, provider: provider, prompts: words, config: config}
	summaries := newSummaries(span.material, words, config)
	return &Planner{
		Provider: provider, Capacity: capacity, Summaries: summaries,
		Requests: &Renderer{span: span, provider: provider, capacity: capacity, prompts: words, summaries: summaries, config: config},
		config:   config, span: span,
	}
}

// target returns the goal as it applies to this history, by what is known now.
func (p *Planner) target() target { return p.config.Goal.target(p.span.material, p.Provider) }

// Select chooses the span. It returns false if compacting would gain nothing.
func (p *Planner) Select() (worthwhile bool, err error) {
	end, worthwhile, err := p.target().choose()
	p.span.extendTo(end)
	if !worthwhile || err != nil {
		return false, err
	}
	return true, p.span.checkReasoning()
}

// TargetWindow returns the window that the result must fit, or 0 for none.
func (p *Planner) TargetWindow() int { return p.target().window() }

// Span describes the span as it stands.
func (p *Planner) Span() Span { return p.span.describe(p.target().ratio()) }

// Prepare starts on the part of the checkpoint that needs no summary, and returns a
// function that waits for that. If it panics, so does Assemble, where that can be reported.
func (p *Planner) Prepare() (wait func()) {
	var preparing sync.WaitGroup
	gather := p.span.gatherer()
	preparing.Go(func() { _ = diag.Survive(func() error { gather(); return nil }) })
	return preparing.Wait
}

// Assemble makes the replacement from the summary of the whole span. It fails
// if the result would be no smaller, or would not fit.
func (p *Planner) Assemble(id uuid.UUID, summary string) (Assembly, error) {
	return p.assemble(*p.span, id, summary)
}

// An Assembly is a replacement, with a report of what its checkpoint pins.
type Assembly struct {
	Replacement history.Replacement
	Pinned      checkpoint.Report
	LeftOut     int // tokens of the span that a summariser which works by rule did not quote
}

func (p *Planner) assemble(s span, id uuid.UUID, summary string) (Assembly, error) {
	target := p.target()
	text, pinned := target.write(s, id, summary)
	sizes := s.describe(target.ratio())
	r := history.Replacement{
		ID: id, Count: s.end, Digest: s.digest(), Checkpoint: text, Model: p.config.Route.Model,
		TokensBefore: sizes.Total(),
		TokensAfter:  sizes.HeadTokens + target.ratio().Theirs(history.MessageTokens+s.meter.Count(text)) + sizes.TailTokens,
	}
	return Assembly{r, pinned, p.leftOut(sizes, r.TokensAfter-sizes.HeadTokens-sizes.TailTokens)}, guard.Shrink(r.TokensBefore, r.TokensAfter, target.window())
}

// leftOut returns how much of a span is left out by rule, if so many tokens stand
// for it. A model reads all of the span, so nothing is.
func (p *Planner) leftOut(s Span, kept int) int {
	if !p.config.Route.Promptless {
		return 0
	}
	return max(0, s.Tokens-kept)
}

// Claim returns the part of a replacement that names the span, for checking
// that a source still holds it.
func (p *Planner) Claim() history.Replacement {
	return history.Replacement{Count: p.span.end, Digest: p.span.digest()}
}
