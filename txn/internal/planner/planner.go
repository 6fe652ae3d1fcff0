// Package planner chooses what a compaction replaces and which calls it makes.
//
// It does no I/O. Every summary covers a range of the span, and the planner
// keeps those that are finished, whichever transaction paid for them. Asked for
// the next round, it returns the calls that cover what is still missing under
// the limits known by then.
package planner

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/spec"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// Config is a transaction's settings, with their defaults filled in.
type Config struct {
	Route spec.Route
	Fold  bool

	Target int // 0: the route's window
	Keep   int // 0: a share of the target; below 0: nothing
	Pins   int // 0: a share of the target
	Cap    int // 0: the route's default

	Budget, Concurrency int
	Divide              bool // one call is known not to be enough
	VisibleOnly         bool
	References          bool
	IgnoreCounts        bool

	Directive, Focus string

	SummaryOnly bool // the host makes the checkpoint, and adds the head to the final call
	FinalCap    int  // 0: Cap
}

// A Planner plans one transaction. It is not safe for concurrent use.
type Planner struct {
	Config
	lessons

	history  history.History
	measured *transcript.Measured
	units    []history.Unit
	digests  []history.Digest
	requests []request // of the user, in order
	media    []int     // media[i] is the bytes of images and attachments in Messages[:i]
	sealedAt int       // the first message with sealed content, or -1
	family   history.Digest
	keys     map[keyed]history.Digest
	meter    tokens.Meter // for text that is not in the history

	head     guard.Size // with the tools
	end      int        // the span is history.Messages[:end]
	prompt   guard.Size // the most that a request holds beside its content
	finished []Summary  // in order, not overlapping
	rewrites int        // rounds running in which no two of them fitted one call
}

// A Summary is a finished summary of a range of the span.
type Summary struct {
	Range   history.Range
	Text    string
	Unread  marker.Unread
	Counted int // the input tokens that its provider reported

	size guard.Size
}

// A Job is one call to make. It reads Inputs, then the messages in Read, which
// follow them.
type Job struct {
	Purpose marker.Purpose
	Inputs  []Summary
	Read    history.Range

	Cap      int
	Aim      int  // how long its summary should be, in tokens
	Plain    bool // offer no tools and attach no images
	Part, Of int  // its place in its round

	content guard.Size
}

// Range returns the part of the span that the job's summary will cover.
func (j Job) Range() history.Range {
	if len(j.Inputs) == 0 {
		return j.Read
	}
	return history.Range{From: j.Inputs[0].Range.From, To: j.Read.To}
}

// New measures h, which must have messages. Call [Planner.Select] next.
func New(h history.History, config Config) *Planner {
	p := &Planner{Config: config, lessons: newLessons(config), history: h, keys: map[keyed]history.Digest{}}
	var others sync.WaitGroup
	others.Go(func() {
		p.digests, p.units = history.Digests(h.Messages), h.Units()
		p.requests, p.media, p.sealedAt = findRequests(h.Messages), sumMedia(h.Messages), slices.IndexFunc(h.Messages, isSealed)
	})
	p.measured = transcript.Measure(h.Messages, p.Route.Promptless)
	others.Wait()

	p.head = guard.Size{Tokens: new(history.Meter).Head(h), Bytes: len(h.Tools)}
	for _, m := range h.Head {
		p.head.Bytes += len(m.Raw)
	}
	p.prompt = p.promptSize()
	p.family = history.Sum(systemPrompt, segmentDirective, mergeDirective, p.finalDirective(), p.Focus,
		p.Route.Provider, p.Route.Model, p.Route.Account, strconv.FormatBool(p.VisibleOnly), p.digests[0].String())
	return p
}

// Family returns the digest shared by the calls whose summaries could serve this plan.
func (p *Planner) Family() history.Digest { return p.family }

// Key identifies a summary by everything that it was made from. How its range
// was divided, and into how many parts the rest was, has no bearing on it.
func (p *Planner) Key(purpose marker.Purpose, r history.Range) history.Digest {
	what := keyed{r, purpose == marker.PurposeFinal}
	if key, ok := p.keys[what]; ok {
		return key
	}
	end := r.To.Message
	if r.To != (history.Position{Message: end}) {
		end++
	}
	fields := []string{p.family.String(), strconv.FormatBool(what.final), r.String(), p.goal(r.From, goalBytes)}
	for _, digest := range p.digests[r.From.Message:end] {
		fields = append(fields, string(digest[:]))
	}
	p.keys[what] = history.Sum(fields...)
	return p.keys[what]
}

type keyed struct {
	history.Range
	final bool
}

// Finish keeps the summary that a job produced, in place of its inputs.
func (p *Planner) Finish(s Summary) {
	s.size = p.summarySize(s.Text)
	p.finished = slices.DeleteFunc(p.finished, func(t Summary) bool { return overlap(s.Range, t.Range) })
	i, _ := slices.BinarySearchFunc(p.finished, s, func(a, b Summary) int { return a.Range.From.Compare(b.Range.From) })
	p.finished = slices.Insert(p.finished, i, s)
}

func overlap(a, b history.Range) bool { return a.From.Compare(b.To) < 0 && b.From.Compare(a.To) < 0 }

func (p *Planner) textSize(text string) guard.Size {
	count, bytes := p.meter.Profile(text).Between(0, len(text))
	return guard.Size{Tokens: count, Bytes: bytes}
}

func (p *Planner) summarySize(text string) guard.Size {
	return p.textSize(text).Plus(transcript.Escapes(text)).Plus(summaryHeader)
}

// outputCap returns the cap that a call starts with.
func (p *Planner) outputCap() int { return p.limits.Cap(p.Cap) }

// sealed reports whether the span holds sealed content that must be replayed.
func (p *Planner) sealed() bool {
	return 0 <= p.sealedAt && p.sealedAt < p.end && !p.VisibleOnly && p.native()
}

// span returns the range that the checkpoint replaces.
func (p *Planner) span() history.Range { return transcript.Messages(0, p.end) }

// unitAt returns the index of the unit that holds a message.
func (p *Planner) unitAt(message int) int {
	i, _ := slices.BinarySearchFunc(p.units, message, func(u history.Unit, m int) int { return cmp.Compare(u.End-1, m) })
	return i
}

// between reports whether at lies between two units.
func (p *Planner) between(at history.Position) bool {
	i := p.unitAt(at.Message)
	return at == history.Position{Message: at.Message} && (i == len(p.units) || p.units[i].Start == at.Message)
}
