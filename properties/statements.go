package properties

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/faultsql"
	"github.com/compactx/compactx/properties/internal/model"
)

// A rival that has not ended after leastPatience, or after patienceFactor times
// what it takes to store a whole history, is taken to be waiting for a lock.
const leastPatience, patienceFactor = 50 * time.Millisecond, 10

// CheckDatabase returns all that a host's storage gets wrong, or nil. After
// [CheckSource], it goes through every statement of an Apply. At each it fails the
// statement, loses its answer, kills the process, and lets a rival append, edit,
// read and apply. It also applies at each statement of an Append and of a Snapshot.
func CheckDatabase(ctx context.Context, format history.Format, db Database) error {
	d := &deployment{Database: db}
	defer d.kill()
	if err := CheckSource(ctx, format, d.create); err != nil {
		return err // which would only be found again at every statement
	}
	var r report
	for _, trial := range trials(db.OneProcess) {
		// Each trial stops at its first fault, or once it has passed the last statement.
		for skip, before := 0, len(r.faults); len(r.faults) == before; skip++ {
			c := statementCheck{sourceCheck: sourceCheck{report: &r, ctx: ctx, author: author.Author{Format: format}}, deployment: d, skip: skip}
			began := time.Now()
			if !c.open(d.create) {
				return r.err()
			}
			c.patience = max(leastPatience, patienceFactor*time.Since(began))
			if trial(&c); c.statement == "" {
				break
			}
		}
	}
	return r.err()
}

func trials(oneProcess bool) (all []func(*statementCheck)) {
	for _, f := range []fault{{faultsql.Crash, "a crash at"}, {faultsql.Lost, "a failure of"}, {faultsql.Unacknowledged, "a lost answer to"}} {
		all = append(all, func(c *statementCheck) { c.suffer(f) })
	}
	for _, pair := range [][2]action{{applying, appending}, {applying, editing}, {applying, reading}, {applying, applying}, {appending, applying}, {reading, applying}} {
		all = append(all, func(c *statementCheck) { c.race(pair[0], pair[1], false) })
		if !oneProcess {
			all = append(all, func(c *statementCheck) { c.race(pair[0], pair[1], true) })
		}
	}
	return all
}

type fault struct {
	kind faultsql.Fault
	name string
}

// A statementCheck is one trial, at the statement that comes after skip others.
type statementCheck struct {
	sourceCheck
	deployment *deployment
	skip       int
	patience   time.Duration

	statement string // that it came to, if there were that many
}

// trap runs work, in which spring decides what becomes of the statement.
func (c *statementCheck) trap(work func(), spring func() faultsql.Fault) {
	process, sprung := c.deployment.processes[0], make(chan string, 1)
	process.Trap(c.skip, func(step string) faultsql.Fault {
		sprung <- step
		return spring()
	})
	work()
	process.Trap(0, nil)
	select {
	case step := <-sprung:
		c.statement = fmt.Sprintf("statement %d (%.60s)", c.skip+1, strings.Join(strings.Fields(step), " "))
	default:
	}
}

// suffer checks that an Apply is all or nothing under a fault, that its answer
// is true, and that it can be finished afterwards.
func (c *statementCheck) suffer(f fault) {
	var err error
	c.trap(func() { err = c.apply() }, func() faultsql.Fault { return f.kind })
	if c.statement == "" || !c.reopen() {
		return
	}
	step, stored := f.name+" "+c.statement+" of Apply", c.snapshot().History.Messages
	switch applied := model.Same(stored, c.compacted()); {
	case err == nil:
		c.holds(step+", which returned nil", c.compacted())
	case !applied:
		c.holds(step, c.span, c.tail)
	case f.kind != faultsql.Crash: // nobody hears what a dead process answers
		c.expect(!fsm.Refused(diag.CodeOf(err)), "after %s, it answered %s, which promises that nothing changed, and the checkpoint is stored", step, string(diag.CodeOf(err)))
	}
	c.succeeded(c.apply(), "Apply again after "+step)
	c.holds("Apply again after "+step, c.compacted())
}

// An action is something that a host does to its history.
type action string

const (
	applying  action = "Apply"
	appending action = "Append"
	editing   action = "Set"
	reading   action = "Snapshot"
)

// An attempt is an action, with its messages and how it ended.
type attempt struct {
	action   action
	messages []history.Message // that it writes, or read
	err      error
}

func (c *statementCheck) prepare(what action) *attempt {
	a := &attempt{action: what}
	switch what {
	case appending:
		a.messages = c.author.Write(turn("ask"))
	case editing:
		a.messages = slices.Concat(c.author.Write(turn("ask")), c.span[1:], c.tail)
	default:
	}
	return a
}

func (c *statementCheck) perform(a *attempt, s Subject) {
	switch a.action {
	case applying:
		a.err = s.Source.Apply(c.ctx, c.replacement)
	case appending:
		a.err = s.Append(a.messages...)
	case editing:
		h := c.first.History
		h.Messages = a.messages
		a.err = s.Set(h)
	case reading:
		snapshot, err := s.Source.Snapshot(c.ctx)
		a.messages, a.err = snapshot.History.Messages, err
	}
}

// race lets a rival act in the middle of another action, or as soon after as locks allow.
func (c *statementCheck) race(outer, inner action, elsewhere bool) {
	rival, where := c.Subject, ""
	if elsewhere {
		var err error
		if rival, err = c.deployment.start(); !c.succeeded(err, "opening a history in a second process") {
			return
		}
		where = " by another process"
	}
	first, second, ended := c.prepare(outer), c.prepare(inner), make(chan struct{})
	c.trap(func() { c.perform(first, c.Subject) }, func() faultsql.Fault {
		go func() {
			defer close(ended)
			c.perform(second, rival)
		}()
		select {
		case <-ended:
		case <-time.After(c.patience):
		}
		return faultsql.None
	})
	if c.statement == "" {
		return
	}
	if <-ended; !c.reopen() {
		return
	}
	if outer != applying {
		first, second = second, first
	}
	c.judge(fmt.Sprintf("%s%s before %s of %s", inner, where, c.statement, outer), first, second)
}

// judge checks that an Apply and another action ended as if one had come first.
// Either may fail, as a database refuses one side of a conflict, and an error
// alone does not say whether it took effect.
func (c *statementCheck) judge(step string, apply, other *attempt) {
	original, stored := slices.Concat(c.span, c.tail), c.snapshot().History
	want := original
	if apply.err == nil || other.action == applying && other.err == nil || stored.Holds(c.replacement) && !fsm.Refused(diag.CodeOf(apply.err)) {
		want = c.compacted()
	}
	written := want
	switch other.action {
	case appending:
		written = slices.Concat(want, other.messages)
	case editing:
		written = other.messages
	case reading:
		c.expect(other.err != nil || model.Same(other.messages, original) || model.Same(other.messages, c.compacted()),
			"with %s, the snapshot is neither the old history nor the new: %s", step, model.Difference(other.messages, c.compacted()))
	case applying:
		c.expect(!fsm.Refused(diag.CodeOf(apply.err)) && !fsm.Refused(diag.CodeOf(other.err)) || !stored.Holds(c.replacement),
			"with %s, the checkpoint is stored and an Apply of it was refused", step)
	}
	if other.err == nil || model.Same(stored.Messages, written) {
		want = written
	}
	c.holds(step, want)
}
