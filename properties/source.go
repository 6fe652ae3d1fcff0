package properties

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/txn"
)

// CheckSource returns all that the sources from newSource get wrong of
// [txn.Source], and of [txn.Archive] if they are archives, or nil. Their
// histories are in the given format, as [HistoriesIn] takes it.
func CheckSource(ctx context.Context, format history.Format, newSource NewSource) error {
	var r report
	for _, check := range []func(*sourceCheck){
		(*sourceCheck).commit, (*sourceCheck).appendFirst, (*sourceCheck).appendMeanwhile,
		(*sourceCheck).otherSpan, (*sourceCheck).editedSpan, (*sourceCheck).editedHead, (*sourceCheck).archive,
		(*sourceCheck).durable, (*sourceCheck).remembers,
	} {
		c := sourceCheck{report: &r, ctx: ctx, author: author.Author{Format: format}}
		if c.open(newSource) {
			check(&c)
		}
	}
	return r.err()
}

// A sourceCheck has a new source, and a replacement of all but its last turns.
type sourceCheck struct {
	*report
	Subject
	ctx    context.Context
	author author.Author

	first       txn.Snapshot
	span, tail  []history.Message
	replacement history.Replacement
}

func (c *sourceCheck) open(newSource NewSource) bool {
	h := c.author.History(turn("ask"), turn("parallel"), turn("cjk"))
	count := len(h.Messages)
	h.Messages = append(h.Messages, c.author.Write(turn("ask"), turn("think"), turn("say"))...)
	c.span, c.tail = slices.Clone(h.Messages[:count]), slices.Clone(h.Messages[count:])
	var err error
	if c.Subject, err = newSource(h); !c.succeeded(err, "making a source") {
		return false
	}
	if c.first = c.snapshot(); !c.same("making a source", c.first.History.Messages, h.Messages) {
		return false
	}
	id := uuid.New()
	c.replacement = history.Replacement{
		ID: id, Generation: c.first.Generation, Count: count, Digest: c.first.History.Digest(count),
		Checkpoint: history.CheckpointHeader(id) + "\n\"what was done\" 要約\n</checkpoint>", TokensBefore: 200, TokensAfter: 100,
	}
	return c.expect(c.Source.ID() != "", "a source has no ID")
}

func turn(kind string) author.Turn { return author.Turn{Kind: kind, Lines: 2} }

func (c *sourceCheck) snapshot() txn.Snapshot {
	snapshot, err := c.Source.Snapshot(c.ctx)
	c.succeeded(err, "Snapshot")
	return snapshot
}

func (c *sourceCheck) apply() error { return c.Source.Apply(c.ctx, c.replacement) }

// say appends a message, and returns it.
func (c *sourceCheck) say() []history.Message {
	added := c.author.Write(turn("ask"))
	c.succeeded(c.Append(added...), "Append")
	return added
}

func (c *sourceCheck) same(step string, got, want []history.Message) bool {
	difference := model.Difference(got, want)
	return c.expect(difference == "", "after %s, the messages are wrong: %s", step, difference)
}

// reopen goes on as a new process, and reports whether it can.
func (c *sourceCheck) reopen() bool {
	if c.Reopen == nil {
		return false
	}
	id := c.Source.ID()
	reopened, err := c.Reopen()
	c.Subject = reopened
	return c.succeeded(err, "Reopen") && c.expect(c.Source.ID() == id, "after a restart, the ID has changed")
}

// holds checks the history after a step.
func (c *sourceCheck) holds(step string, want ...[]history.Message) {
	now, first := c.snapshot(), c.first.History
	c.same(step, now.History.Messages, slices.Concat(want...))
	c.expect(model.Same(now.History.Head, first.Head) && bytes.Equal(now.History.Tools, first.Tools), "after %s, the head or the tools have changed", step)
	c.expect(model.Same(first.Messages, slices.Concat(c.span, c.tail)), "after %s, an earlier snapshot has changed", step)
	c.expect(now.Generation == "" || now.Generation != c.first.Generation || model.Same(now.History.Messages, first.Messages),
		"after %s, the generation is the same", step)
}

// compacted returns the messages that the replacement makes of the first history.
func (c *sourceCheck) compacted() []history.Message {
	return append([]history.Message{model.Checkpoint(c.replacement)}, model.Unbound(c.tail)...)
}

func (c *sourceCheck) commit() {
	id := c.Source.ID()
	c.succeeded(c.apply(), "Apply")
	c.holds("Apply", c.compacted())
	added := c.say()
	c.succeeded(c.apply(), "Apply of the same replacement again")
	c.holds("Apply of the same replacement again", c.compacted(), added)
	c.expect(c.Source.ID() == id, "the ID changed")
}

// durable kills the process as soon as each write has been acknowledged.
func (c *sourceCheck) durable() {
	if !c.succeeded(c.apply(), "Apply") || !c.reopen() {
		return
	}
	c.holds("Apply and a restart", c.compacted())
	c.succeeded(c.apply(), "Apply of the same replacement after a restart")
	if added := c.say(); c.reopen() {
		c.holds("Append and a restart", c.compacted(), added)
	}
}

// remembers checks a source that knows a replacement even when its checkpoint has
// gone. It is after a crash that this is asked, so it must know then too.
func (c *sourceCheck) remembers() {
	if c.Set == nil || c.Reopen == nil || !c.succeeded(c.apply(), "Apply") {
		return
	}
	cleared := c.first.History
	cleared.Messages = c.author.Write(turn("ask"))
	if c.succeeded(c.Set(cleared), "Set") && c.apply() == nil && c.reopen() {
		c.succeeded(c.apply(), "Apply of a replacement that it knew before a restart")
		c.holds("Apply to a history that was cleared", cleared.Messages)
	}
}

func (c *sourceCheck) appendFirst() {
	added := c.say()
	c.holds("Append", c.span, c.tail, added)
	c.survived(c.apply(), "Append and then Apply", added)
}

func (c *sourceCheck) appendMeanwhile() {
	added := c.author.Write(slices.Repeat([]author.Turn{turn("ask")}, racers)...)
	var host sync.WaitGroup
	var appendErr error
	host.Go(func() {
		for _, m := range added {
			appendErr = errors.CombineErrors(appendErr, c.Append(m))
		}
	})
	err := c.apply()
	host.Wait()
	c.succeeded(appendErr, "Append during Apply")
	c.survived(err, "Append during Apply", added)
}

// survived checks that messages outlast an Apply. A source that cannot tell
// them from an edit may refuse.
func (c *sourceCheck) survived(err error, step string, added []history.Message) {
	if errors.Is(err, diag.SourceChanged) {
		c.holds(step, c.span, c.tail, added)
	} else if c.succeeded(err, step) {
		c.holds(step, c.compacted(), added)
	}
}

func (c *sourceCheck) refuses(what string) {
	before := c.snapshot().History.Messages
	err := c.apply()
	c.expect(errors.Is(err, diag.SourceChanged), "Apply %s gave %v, not source-changed", what, err)
	c.same("Apply "+what, c.snapshot().History.Messages, before)
}

func (c *sourceCheck) otherSpan() {
	c.replacement.Generation, c.replacement.Digest = "", history.Sum("another span")
	c.refuses("of another history's span")
	c.replacement.Count = len(c.first.History.Messages) + 1
	c.refuses("of more messages than there are")
}

func (c *sourceCheck) editedSpan() {
	h := c.first.History
	h.Messages = slices.Concat(c.author.Write(turn("ask")), h.Messages[1:])
	if c.Set != nil && c.succeeded(c.Set(h), "Set") {
		c.holds("an edit", h.Messages)
		c.refuses("after an edit inside the span")
	}
}

func (c *sourceCheck) editedHead() {
	h := c.first.History
	h.Head = c.author.Head()
	if c.Set != nil && len(c.first.History.Head) > 0 && c.succeeded(c.Set(h), "Set") {
		c.refuses("after a change to the head")
	}
}

func (c *sourceCheck) archive() {
	archive, ok := c.Source.(txn.Archive)
	if !ok || !c.succeeded(c.apply(), "Apply") {
		return
	}
	var replaced []history.Message
	c.succeeded(archive.Replaced(c.ctx, func(m history.Message) { replaced = append(replaced, m) }), "Replaced")
	c.expect(model.Same(replaced, c.span), "Replaced gave %d messages that are not the span's %d", len(replaced), len(c.span))

	c.succeeded(archive.Restore(c.ctx, uuid.New()), "Restore of another transaction")
	c.holds("Restore of another transaction", c.compacted())

	added := c.say()
	err := archive.Restore(c.ctx, c.replacement.ID)
	if errors.Is(err, diag.UndoRefused) {
		c.holds("a Restore that was refused", c.compacted(), added)
		return
	}
	c.succeeded(err, "Restore")
	restored := c.snapshot().History.Messages
	c.same("Restore", model.Unbound(restored), model.Unbound(slices.Concat(c.span, c.tail, added)))
	c.succeeded(archive.Restore(c.ctx, c.replacement.ID), "Restore again")
	c.holds("Restore again", restored)
}
