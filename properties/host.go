package properties

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/seeded"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/hosting"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

// A conversation under [RunHost] has some thirty steps, so it stands for this many histories of [Run].
const historiesPerConversation = 20

// RunHost puts the suite's journal and source under package host, on two
// replicas, and holds random conversations on them: with triggers, refusals,
// preparation, jobs, consent, proofs, notices, crashes and restarts. The
// summariser is always simulated. It takes the flags that [Run] does, and t must
// not be parallel.
//
// Jobs race with turns on the real clock, so a failure may not repeat at once.
func RunHost(t *testing.T, s Suite) {
	t.Helper()
	conversations := seeded.Rapid(t, max(1, s.histories()/historiesPerConversation))
	ctx, newSource, formats := t.Context(), s.simSources(t), s.formats()
	stage := hosting.Stage{Journal: cmp.Or(s.Journal, txn.Journal(new(store.Memory))), Reached: map[string]bool{}}
	rapid.Check(t, func(t *rapid.T) {
		format := author.Formats[formats.Draw(t, "format")]
		var err error
		if stage.Subject, err = newSource(HistoriesIn(format).Draw(t, "history")); err != nil {
			t.Fatal(err)
		}
		stage.Turns = Turns(format)
		stage.Play(ctx, t)
	})
	if s.simulated() && conversations >= defaultHistories/historiesPerConversation && !testing.Short() {
		for _, outcome := range hosting.Outcomes {
			if !stage.Reached[outcome] {
				t.Errorf("never reached: %s", outcome)
			}
		}
	}
}

// RunAll is the whole suite, as subtests: the checks of each implementation that
// s has, then [Run] and [RunHost].
func RunAll(t *testing.T, s Suite) {
	t.Helper()
	check := func(name string, given bool, check func() error) {
		if given {
			t.Run(name, func(t *testing.T) {
				if err := check(); err != nil {
					t.Error(err)
				}
			})
		}
	}
	ctx, formats := t.Context(), s.Formats
	if len(formats) == 0 {
		for _, name := range slices.Sorted(maps.Keys(author.Formats)) {
			formats = append(formats, author.Formats[name])
		}
	}
	check("journal", s.Journal != nil, func() error { return CheckJournal(ctx, s.Journal) })
	check("summariser", s.Summarizer != nil, func() error { return CheckSummarizer(ctx, s.Summarizer) })
	for _, format := range formats {
		check("source/"+formatName(format), s.NewSource != nil, func() error { return CheckSource(ctx, format, s.NewSource) })
		check("database/"+formatName(format), s.Database.Open != nil, func() error { return CheckDatabase(ctx, format, s.Database) })
	}
	t.Run("engine", func(t *testing.T) { Run(t, s) })
	t.Run("host", func(t *testing.T) { RunHost(t, s) })
}

func formatName(format history.Format) string {
	if format == nil {
		return "parts"
	}
	return format.Name()
}
