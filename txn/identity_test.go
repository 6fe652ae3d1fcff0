package txn_test

import (
	"context"
	"slices"
	"testing"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

func (w *world) untouched(before history.History) {
	w.Helper()
	if now := w.source.History(); !slices.Equal(history.Digests(now.Messages), history.Digests(before.Messages)) {
		w.Errorf("%d messages became %d", len(before.Messages), len(now.Messages))
	}
}

func TestSummaryOnlyNeverApplies(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 400))
	before := w.source.History()
	result, err := w.engine().Compact(t.Context(), w.source, txn.Options{SummaryOnly: true, Proof: proof.New(proof.Claim{Source: "s"})})
	if err != nil || result.Summary == "" || !result.Preview {
		t.Errorf("got %+v, %v", result, err)
	}
	w.untouched(before)
}

// unwritable is a source whose writes end in doubt.
type unwritable struct{ txn.Source }

func (unwritable) Apply(context.Context, history.Replacement) error { return errors.New("lost") }

func TestARealSourceMayBeNamedLikeAPreview(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 400))
	namesake := w.source
	w.source = txn.NewSlice(txn.PreviewID(namesake.ID()), namesake.History())
	before := w.source.History()
	opts := txn.Options{Proof: proof.New(proof.Claim{Source: w.source.ID()})}
	if _, err := w.engine().Compact(t.Context(), unwritable{w.source}, opts); !errors.Is(err, diag.CommitUnknown) {
		t.Fatal(err)
	}

	if closed, err := txn.Sweep(t.Context(), w.journal); len(closed) > 0 || err != nil {
		t.Errorf("the sweep closed %+v, %v", closed, err)
	}
	if result, err := txn.Recover(t.Context(), w.journal, txn.Preview(namesake)); !errors.Is(err, diag.CommitUnknown) {
		t.Errorf("a preview with the same ID closed it: %+v, %v", result, err)
	}
	w.untouched(before)

	result, err := txn.Recover(t.Context(), w.journal, w.source)
	if id, _ := w.source.History().Checkpoint(); err != nil || !result.Committed() || result.Preview || id != result.ID {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAWrappedPreviewIsCoveredAsItsSourceIs(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 400))
	before, wrapped := w.source.History(), struct{ txn.Source }{txn.Preview(w.source)}
	for _, granted := range []string{"s", wrapped.ID()} {
		opts := txn.Options{Proof: proof.New(proof.Claim{Source: "s"}), Consent: proof.Grant(granted, "m")}
		if _, err := w.engine().Plan(t.Context(), wrapped, opts); err != nil {
			t.Errorf("a plan with consent for %s: %v", granted, err)
		}
		if result, err := w.engine().Compact(t.Context(), wrapped, opts); err != nil || !result.Preview {
			t.Errorf("with consent for %s: %+v, %v", granted, result, err)
		}
	}
	w.untouched(before)
	w.fail(diag.ConsentInvalid, txn.Options{Consent: proof.Grant(wrapped.ID(), "m")})
}

type panicking struct{ history.Format }

func (panicking) Itemized() bool { panic("the host's own fault") }

func TestAPanicInAFormatIsAnError(t *testing.T) {
	w := worldOf(t, 8000, history.History{Format: panicking{openai.Format}, Messages: turns(0, 20, 400)})
	_, planning := w.engine().Plan(t.Context(), w.source, txn.Options{})
	_, compacting := w.engine().Compact(t.Context(), w.source, txn.Options{})
	if !errors.Is(planning, diag.Internal) || !errors.Is(compacting, diag.Internal) {
		t.Errorf("got %v and %v", planning, compacting)
	}
}

func TestRecoverSaysWhyItFailed(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 20, 400))
	if _, err := w.engine().Compact(t.Context(), unwritable{w.source}, txn.Options{}); !errors.Is(err, diag.CommitUnknown) {
		t.Fatal(err)
	}
	w.source.Set(history.History{})
	if result, err := txn.Recover(t.Context(), w.journal, w.source); err != nil || result.State != fsm.ClosedFailed || result.Code != diag.SourceChanged {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAClearedHistoryStopsSpending(t *testing.T) {
	for _, opts := range []txn.Options{{Strategy: txn.Fold}, {Concurrency: 1}} {
		w := newWorld(t, 4000, turns(0, 20, 400))
		w.model.script = during(1, func() { w.source.Set(history.History{}) })
		result, err := w.engine().Compact(t.Context(), w.source, opts)
		if !errors.Is(err, diag.SourceChanged) || result.Calls != 1 {
			t.Errorf("%+v: %d calls, %v", opts, result.Calls, err)
		}
	}
}
