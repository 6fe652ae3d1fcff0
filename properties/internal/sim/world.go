// Package sim plays scripts against the real engine, in a world that it controls.
//
// The engine's every effect, on the journal, the source, the provider or its
// observer, stops at a gate. A script says which goes next and how it ends, and
// what the host does meanwhile. So a script plays the same way each time, and
// the model sees all that happens. docs/properties.md lists the commands.
package sim

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/model"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// A Subject is a source, with the means to change it as its host would.
type Subject struct {
	Source txn.Source
	Append func(...history.Message) error
	Set    func(history.History) error
	Reopen func() (Subject, error)
}

// A Stage is what scripts are played on. What is left nil is simulated.
type Stage struct {
	Journal    txn.Journal
	NewSource  func(history.History) (Subject, error)
	Summarizer txn.Summarizer

	// These count what the scripts so far have reached.
	Transitions map[fsm.Transition]int
	Codes       map[diag.Code]int
	Paths       map[string]int

	work chan func()
	done chan struct{}
}

// Open readies the stage until the returned function is called. Call it outside
// any synctest bubble.
func (s *Stage) Open() (closeStage func()) {
	s.Transitions, s.Codes, s.Paths = map[fsm.Transition]int{}, map[diag.Code]int{}, map[string]int{}
	s.work, s.done = make(chan func()), make(chan struct{})
	go func() {
		for work := range s.work {
			work()
			s.done <- struct{}{}
		}
	}()
	return func() { close(s.work) }
}

// outside runs a host's code outside the bubble, where it may use sockets,
// real timers and goroutines of its own. The fake clock stands still meanwhile.
func (s *Stage) outside(work func(context.Context) error) (err error) {
	s.work <- func() { err = work(context.Background()) }
	<-s.done
	return err
}

// Play runs a script, inside a synctest bubble. It returns the script with what
// each line caused indented below it, and the first violation or mistake.
func (s *Stage) Play(script string) (trace string, err error) {
	w := &world{Stage: s, journal: s.Journal, provider: provider{window: 2000, tokenizer: 100}, account: uuid.NewString()}
	if w.journal == nil {
		w.journal = new(store.Memory)
	}
	defer w.crashAll()
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "\t") {
			continue // the trace of an earlier playing
		}
		w.trace.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			w.do(words[0], words[1:])
		}
		if w.err() != nil {
			return w.trace.String(), w.err()
		}
	}
	if w.model != nil {
		w.audit()
	}
	return w.trace.String(), w.err()
}

// A world is one playing of a script. Only the script's goroutine touches it.
type world struct {
	*Stage
	journal  txn.Journal
	subject  Subject
	provider provider
	account  string
	used     int // of its limit on rate, when it was last metered
	metered  time.Time
	standing []string // options of every compaction

	author author.Author
	model  *model.Model
	live   []*process // the last is the one that commands address
	count  int        // of the processes so far

	trace   strings.Builder
	mistake error // in the script, or a failure of the host's code that was not injected
}

func (w *world) err() error {
	if w.mistake != nil || w.model == nil {
		return w.mistake
	}
	return w.model.Err()
}

// must stops the script at err, and reports whether there was none.
func (w *world) must(err error) bool {
	if w.mistake == nil {
		w.mistake = err
	}
	return err == nil
}

func (w *world) note(format string, args ...any) { fmt.Fprintf(&w.trace, "\t"+format+"\n", args...) }

// create makes the source.
func (w *world) create(h history.History) {
	newSource := w.NewSource
	if newSource == nil {
		newSource = NewShelf
	}
	if w.must(w.outside(func(context.Context) (err error) { w.subject, err = newSource(h); return err })) {
		w.model = model.New(w.look())
	}
}

// reopen opens the source afresh, once no process is left that has it open.
func (w *world) reopen() {
	if w.subject.Reopen == nil || len(w.live) > 0 {
		return
	}
	if w.must(w.outside(func(context.Context) (err error) {
		w.subject, err = w.subject.Reopen()
		return errors.Wrap(err, "Reopen")
	})) {
		w.model.Unchanged(w.look())
	}
}

// look returns the history that the source really holds.
func (w *world) look() (h history.History) {
	w.must(w.outside(func(ctx context.Context) error {
		snapshot, err := w.subject.Source.Snapshot(ctx)
		h = snapshot.History
		return errors.Wrap(err, "Snapshot")
	}))
	return h
}

func (w *world) append(messages []history.Message) {
	if w.must(w.outside(func(context.Context) error { return errors.Wrap(w.subject.Append(messages...), "Append") })) {
		w.model.Appended(messages, w.look())
	}
}

func (w *world) rewrite(h history.History) {
	if w.subject.Set == nil {
		w.note("no effect: the source cannot be rewritten")
	} else if w.must(w.outside(func(context.Context) error { return errors.Wrap(w.subject.Set(h), "Set") })) {
		w.model.Rewritten(w.look())
	}
}

// sources returns the IDs under which this world's markers are journaled.
func (w *world) sources() []string {
	return []string{w.subject.Source.ID(), txn.PreviewID(w.subject.Source.ID())}
}

// read queries the real journal, which other worlds may have used too.
func (w *world) read(q marker.Query) (markers []marker.Marker, err error) {
	err = w.outside(func(ctx context.Context) error {
		markers, err = marker.Collect(ctx, w.journal, q)
		return err
	})
	sources := w.sources()
	return slices.DeleteFunc(markers, func(m marker.Marker) bool { return !slices.Contains(sources, m.Source) }), err
}

// audit checks that the journal kept what it took, and that the product's own
// verifier finds no fault in it either.
func (w *world) audit() {
	w.model.Unchanged(w.look())
	var all listing
	for _, source := range w.sources() {
		markers, err := w.read(marker.Query{Source: source, WithText: true})
		w.must(err)
		all = append(all, markers...)
	}
	w.model.Require(len(all) == len(w.model.Markers), model.BracketCloses, "the journal took %d markers and has %d", len(w.model.Markers), len(all))
	verified, err := marker.Verify(context.Background(), all)
	w.model.Require(err == nil && len(verified.Findings) == 0, model.BracketCloses, "the audit finds %v", verified.Findings)
}

// A listing is a reader that gives the same markers whatever it is asked.
type listing []marker.Marker

func (l listing) Read(context.Context, marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) {
		for _, m := range l {
			if !yield(m, nil) {
				return
			}
		}
	}
}
