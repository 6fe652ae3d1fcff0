package properties

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/seeded"
	"github.com/compactx/compactx/properties/internal/sim"
	"github.com/compactx/compactx/txn"
)

// A Suite is what [Run] puts under the engine. What is left nil is simulated.
type Suite struct {
	// Journal serves every history in turn. It need not be empty.
	Journal txn.Journal
	// NewSource makes the source of one history.
	NewSource NewSource
	// Database takes the place of NewSource, for storage on database/sql.
	Database Database
	// Formats are those that the source can hold, as [HistoriesIn] takes them.
	// None means all.
	Formats []history.Format
	// Summarizer writes the replies that are not faults. It is called several
	// times for each history, so give it a server that costs nothing.
	Summarizer txn.Summarizer

	// Histories is how many to try. 0 means 1,000. With fewer, Run does not
	// demand that everything is reached.
	Histories int
}

// A NewSource returns a source that starts as h and has an ID of its own.
type NewSource func(h history.History) (Subject, error)

// A Subject is a source, with the means to change it as its host would.
type Subject struct {
	// Source is also tested as an archive, if it is a [txn.Archive].
	Source txn.Source
	// Append adds messages to the end of its history.
	Append func(...history.Message) error
	// Set replaces its whole history. It is nil if nothing ever does.
	Set func(history.History) error
	// Reopen returns the same history as a new process would find it, had this
	// one been killed. Nothing may be flushed first. It is nil if the history
	// lasts no longer than its process.
	Reopen func() (Subject, error)
}

const defaultHistories = 1000

// Run compacts random histories while everything that can go wrong does, and
// fails t if the engine breaks a guarantee, makes no progress once the faults
// stop, or never reaches one of its transitions or diagnostics. A failure
// shrinks to a short script, printed with the markers that it wrote.
//
// The seed is fixed. The flags -rapid.seed and -rapid.checks override it and
// the number of histories. Run sets those flags and the source of UUIDs while
// it runs, so t must not be parallel.
func Run(t *testing.T, s Suite) {
	t.Helper()
	histories := seeded.Rapid(t, s.histories())

	stage, generator := s.stage(t), scripts(s.formats())
	stage.NewSource = s.simSources(t)
	rapid.Check(t, func(t *rapid.T) {
		script := generator.Draw(t, "script")
		rapid.SyncTest(t, func(t *rapid.T) {
			if trace, err := stage.Play(script); err != nil {
				t.Log("\n" + trace)
				t.Fatal(err)
			}
		})
	})
	if histories >= defaultHistories && !testing.Short() {
		for _, missed := range s.unreached(stage) {
			t.Errorf("never reached: %s", missed)
		}
	}
}

func (s Suite) histories() int { return cmp.Or(s.Histories, defaultHistories) }

// simulated reports whether the source and the summariser are our own, which can do everything.
func (s Suite) simulated() bool {
	return s.NewSource == nil && s.Database.Open == nil && s.Summarizer == nil && s.Formats == nil
}

// simSources returns the way to make a source, which serves until the next is made.
func (s Suite) simSources(t *testing.T) func(history.History) (sim.Subject, error) {
	newSource := s.NewSource
	if s.Database.Open != nil {
		d := &deployment{Database: s.Database}
		t.Cleanup(d.kill)
		newSource = d.create
	}
	if newSource == nil {
		return sim.NewShelf
	}
	return func(h history.History) (sim.Subject, error) { return simSubject(newSource(h)) }
}

func simSubject(s Subject, err error) (sim.Subject, error) {
	subject := sim.Subject{Source: s.Source, Append: s.Append, Set: s.Set}
	if s.Reopen != nil {
		subject.Reopen = func() (sim.Subject, error) { return simSubject(s.Reopen()) }
	}
	return subject, err
}

func (s Suite) stage(t *testing.T) *sim.Stage {
	uuid.SetRand(decimal{})
	t.Cleanup(func() { uuid.SetRand(nil) })
	stage := &sim.Stage{Journal: s.Journal, Summarizer: s.Summarizer}
	t.Cleanup(stage.Open())
	return stage
}

// decimal makes random UUIDs that have no letters. They all weigh the same in
// tokens, so a checkpoint's ID has no bearing on how a script plays.
type decimal struct{}

func (decimal) Read(p []byte) (int, error) {
	_, _ = rand.Read(p) // it never fails
	for i, b := range p {
		p[i] = b>>4%2<<4 | b&0xf%10
	}
	return len(p), nil
}

func (s Suite) formats() *rapid.Generator[string] {
	if len(s.Formats) == 0 {
		return formats
	}
	var names []string
	for _, format := range s.Formats {
		names = append(names, formatName(format))
	}
	return evenly(names)
}

// engineCodes are those that the engine itself gives or acts on.
var engineCodes = append([]diag.Code{
	diag.Busy, diag.Cancelled, diag.Interrupted, diag.ProofRevoked, diag.ProofExpired, diag.ProofMismatch,
	diag.ConsentInvalid, diag.SourceUnreadable, diag.CallLimit, diag.HeadTooLarge, diag.IndivisibleUnit, diag.InputTooLarge,
	diag.SummaryEmpty, diag.SummaryTruncated, diag.SummaryToolCall, diag.SummaryRefused, diag.SummaryTooLarge, diag.SummarizerFailed,
	diag.NotASummary, diag.NotSmaller, diag.TargetExceeded, diag.WriteFailed, diag.CommitUnknown, diag.WindowUnknown, diag.InvalidOption, diag.Internal,
	diag.JournalFailed, diag.JournalCorrupt, diag.StoreFull, diag.Fenced,
}, sim.Refusals...)

// These depend on what a source and a summariser can do, so they are demanded
// only of the simulated ones.
var (
	sourceCodes = []diag.Code{
		diag.SourceChanged, diag.NothingToUndo, diag.UndoRefused, diag.OriginalMissing, diag.ConsentRequired, diag.ReasoningUnknown, diag.InputDropped,
	}
	paths = []string{
		"reuse", "tree segment transcript", "tree merge transcript", "tree final transcript", "fold segment transcript", "fold final transcript",
		"tree segment replay", "tree final replay", "fold segment replay", "fold final replay",
	}
)

func (s Suite) unreached(stage *sim.Stage) (missed []string) {
	missed = absent(fsm.Transitions(), stage.Transitions, "the transition")
	missed = append(missed, absent(engineCodes, stage.Codes, "the diagnostic")...)
	if s.simulated() {
		missed = append(missed, absent(sourceCodes, stage.Codes, "the diagnostic")...)
		missed = append(missed, absent(paths, stage.Paths, "the path")...)
	}
	return missed
}

func absent[T comparable](wanted []T, counts map[T]int, what string) (missed []string) {
	for _, w := range wanted {
		if counts[w] == 0 {
			missed = append(missed, fmt.Sprint(what, " ", w))
		}
	}
	return missed
}
