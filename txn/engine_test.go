package txn_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/txn"
)

func parse(t *testing.T, text string) history.History {
	t.Helper()
	doc, err := document.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return doc.History
}

func TestNewRejectsMissingParts(t *testing.T) {
	w := newWorld(t, 0)
	if _, err := txn.New(nil, w.model); !errors.Is(err, diag.InvalidOption) {
		t.Errorf("with no journal: %v", err)
	}
	if _, err := txn.New(w.journal, w.model); !errors.Is(err, diag.WindowUnknown) {
		t.Errorf("with no window: %v", err)
	}
}

func TestProofMustCoverTheCompaction(t *testing.T) {
	for _, c := range []struct {
		claim proof.Claim
		want  diag.Code
	}{
		{proof.Claim{Source: "another"}, diag.ProofMismatch},
		{proof.Claim{Source: "s", Account: "another"}, diag.ProofMismatch},
		{proof.Claim{Source: "s", Expires: time.Now().Add(-time.Second)}, diag.ProofExpired},
	} {
		w := newWorld(t, 8000, turns(0, 8, 500))
		w.fail(c.want, txn.Options{Proof: proof.New(c.claim)})
		w.wantCalls(0)
	}
}

func TestChangingAccountStopsTheCompaction(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 24, 500))
	var selection proof.Selection
	w.model.script = during(2, func() { selection.Select(proof.Claim{Source: "s", Account: "b"}) })
	w.fail(diag.ProofRevoked, txn.Options{Concurrency: 1, Proof: selection.Select(proof.Claim{Source: "s", Account: "a"})})
	w.wantCalls(2)
	if result := w.commit(txn.Options{}); result.Reused != 1 {
		t.Errorf("%d summaries were reused; the one that came after the revocation must not be", result.Reused)
	}
}

func TestOneAccountsSummariesDoNotServeAnother(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 24, 500))
	if _, err := w.engine().Compact(t.Context(), txn.Preview(w.source), txn.Options{}); err != nil {
		t.Fatal(err)
	}
	w.model.route.Account = "b"
	if plan, err := w.engine().Plan(t.Context(), w.source, txn.Options{}); err != nil || plan.Reused != 0 {
		t.Errorf("another account's plan: %+v, %v", plan, err)
	}
	w.model.route.Account = "a"
	if result := w.commit(txn.Options{}); result.Calls != 0 {
		t.Errorf("the previewed checkpoint cost %d more calls", result.Calls)
	}
}

func TestUsageIsSummedOnlyWhereEveryCallHasIt(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 16, 500))
	w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
		usage := &marker.Usage{Input: 4000, Output: 10, Reasoning: new(2)}
		if n == 1 {
			usage.Cached = new(7)
		}
		return txn.Reply{Text: summaryOf(req, n), Finish: marker.FinishStop, Usage: usage}, nil
	}
	result := w.commit(txn.Options{})
	if u := result.Usage; result.Calls < 2 || u.Input != 4000*result.Calls || u.Cached != nil || *u.Reasoning != 2*result.Calls {
		t.Errorf("%d calls sum to %+v", result.Calls, u)
	}
}

func TestPanicClosesTheBracket(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 16, 500))
	w.model.script = during(2, func() { panic("secret") })
	if err := w.fail(diag.Internal, txn.Options{}); strings.Contains(err.Error(), "secret") {
		t.Errorf("the error quotes the panic: %v", &err)
	}
	w.fail(diag.Internal, txn.Options{Observer: func(e txn.Event) {
		if e.Event == fsm.Dispatch {
			panic("observer")
		}
	}})
}

func TestUnnamedFailureKeepsItsCauseOutOfTheJournal(t *testing.T) {
	cause := errors.New("the provider's own words")
	w := newWorld(t, 8000, turns(0, 8, 500))
	w.model.script = on(txn.Reply{}, cause)
	err := w.fail(diag.SummarizerFailed, txn.Options{})
	closing := w.markers()[len(w.markers())-1]
	if !errors.Is(&err, cause) || strings.Contains(err.Error()+closing.Outcome.Detail, "own words") {
		t.Errorf("error %v, outcome %+v", &err, closing.Outcome)
	}
}

func TestObserversAndLogsSeeEachTransitionAndNoText(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 16, 500))
	var events []txn.Event
	var log bytes.Buffer
	result := w.commit(txn.Options{
		Observer: func(e txn.Event) { events = append(events, e) },
		Logger:   slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if !slices.EqualFunc(events, w.markers(), func(e txn.Event, m marker.Marker) bool { return e.Hash == m.Hash && e.Text == "" }) {
		t.Error("the events are not the markers without their text")
	}
	if last := events[len(events)-1]; last.Done != result.Calls || last.Total != result.Calls {
		t.Errorf("progress ended at %d of %d after %d calls", last.Done, last.Total, result.Calls)
	}
	if text := log.String(); !strings.Contains(text, "max_calls=16") || !strings.Contains(text, "bytes=") || strings.Contains(text, "FACT") || strings.Contains(text, "Summary number") {
		t.Errorf("the log:\n%s", text)
	}
}

// reasoned returns a Responses history in which each turn has encrypted reasoning.
func reasoned(t *testing.T, turns int, status string) history.History {
	var items []string
	for i := range turns {
		items = append(items, fmt.Sprintf(`{"role":"user","content":%q}`, fact(i)+prose(i, 500)),
			fmt.Sprintf(`{"type":"reasoning","id":"rs_%d","status":%q,"summary":[{"type":"summary_text","text":"NOTE"}],"encrypted_content":"c2VhbGVk"}`, i, status),
			`{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`)
	}
	return parse(t, `{"instructions":"Be exact.","input":[`+strings.Join(items, ",")+`]}`)
}

func TestRendering(t *testing.T) {
	plain := func(turns int) history.History {
		h := reasoned(t, turns, "completed")
		h.Messages = slices.DeleteFunc(h.Messages, func(m history.Message) bool { return m.Has(history.SealedReasoning) })
		return h
	}
	for _, c := range []struct {
		name          string
		history       history.History
		format        string
		consent       bool
		replay, notes bool
		unread        int
	}{
		{name: "one call in the route's format", history: plain(4), format: "responses", replay: true},
		{name: "one call in another format", history: plain(4), format: "anthropic"},
		{name: "segments", history: plain(24), format: "responses"},
		{name: "segments with sealed reasoning", history: reasoned(t, 24, "completed"), format: "responses", replay: true, notes: true},
		{name: "another vendor's sealed reasoning", history: reasoned(t, 24, "completed"), format: "anthropic", notes: true, unread: 24},
		{name: "with consent", history: reasoned(t, 4, "completed"), format: "responses", consent: true, unread: 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := worldOf(t, 8000, c.history)
			w.model.route.Format = c.format
			opts := txn.Options{KeepTokens: txn.KeepNothing}
			if c.consent {
				opts.Consent = proof.Grant("s", "m")
			}
			plan, err := w.engine().Plan(t.Context(), w.source, opts)
			result := w.commit(opts)
			if replay := w.model.requests[0].Replay != nil; replay != c.replay || strings.Contains(w.model.read(), "NOTE") != c.notes {
				t.Errorf("replay is %v", replay)
			}
			if err != nil || plan.Unread != result.Unread || result.Unread.SealedReasoning != c.unread {
				t.Errorf("unread: planned %+v, then %+v; %v", plan.Unread, result.Unread, err)
			}
		})
	}
}

func TestConsentCoversOneCompaction(t *testing.T) {
	w := worldOf(t, 8000, reasoned(t, 8, "completed"))
	w.fail(diag.ConsentInvalid, txn.Options{Consent: proof.Grant("another", "m")})
	w.fail(diag.ConsentInvalid, txn.Options{Consent: proof.Grant("s", "another")})

	opts := txn.Options{Consent: proof.Grant("s", "m")}
	w.model.script = on(txn.Reply{}, refusal(diag.AuthFailed))
	w.fail(diag.AuthFailed, opts)
	w.fail(diag.ConsentInvalid, opts)
	w.wantCalls(1)

	worldOf(t, 8000, reasoned(t, 8, "in_progress")).fail(diag.ReasoningUnknown, txn.Options{Consent: proof.Grant("s", "m")})
}

func TestScopeMismatchNeedsConsentOnlyForSealedReasoning(t *testing.T) {
	w := worldOf(t, 16_000, reasoned(t, 8, "completed"))
	w.model.route.Format, w.model.script = "responses", on(txn.Reply{}, refusal(diag.ReplayScopeMismatch))
	if err := w.fail(diag.ReplayScopeMismatch, txn.Options{}); !strings.Contains(err.Hint, term.Consent) {
		t.Errorf("the hint is %q", err.Hint)
	}
	w.wantCalls(1)

	h := w.source.History()
	h.Messages = slices.DeleteFunc(slices.Clone(h.Messages), func(m history.Message) bool { return m.Has(history.SealedReasoning) })
	w.source.Set(h)
	w.model.script = on(txn.Reply{}, refusal(diag.ReplayScopeMismatch), 2)
	if w.commit(txn.Options{}); w.model.requests[1].Replay == nil || w.model.requests[2].Replay != nil {
		t.Error("the refused replay was not followed by a transcript")
	}
}

func TestLosingASealedSummaryNeedsConsent(t *testing.T) {
	sealed := []history.Message{{Role: history.Assistant, Parts: []history.Part{{Kind: history.SealedSummary, OpaqueBytes: 900}}}}
	w := newWorld(t, 8000, sealed, turns(0, 8, 500))
	w.fail(diag.ConsentRequired, txn.Options{})
	w.wantCalls(0)
	if result := w.commit(txn.Options{Consent: proof.Grant("s", "m")}); result.Unread.SealedSummaries != 1 {
		t.Errorf("unread: %+v", result.Unread)
	}
}

func TestImagesReachAModelThatSeesAndAreCountedOtherwise(t *testing.T) {
	image := []history.Message{{Role: history.User, Parts: []history.Part{{Kind: history.Image, URL: "data:image/png;base64,AAAA"}}}}
	for _, sees := range []bool{true, false} {
		w := newWorld(t, 16_000, image, turns(0, 30, 500), image, turns(30, 40, 500))
		w.model.route.Images = sees
		result, attached := w.commit(txn.Options{}), 0
		for _, req := range w.model.requests {
			attached += len(req.Images)
		}
		if attached+result.Unread.Images != 2 || (attached == 2) != sees {
			t.Errorf("sees: %v; %d attached and %d unread", sees, attached, result.Unread.Images)
		}
	}
}

func TestTailHoldsNothingThatItsSourceCannotKeep(t *testing.T) {
	w := worldOf(t, 8000, history.History{Messages: turns(0, 20, 100), KeepFrom: 74})
	if result := w.commit(txn.Options{}); result.ReplacedMessages != 75 {
		t.Errorf("%d messages were replaced; the unit with message 73 ends at 75", result.ReplacedMessages)
	}
}

func TestImagesThatOverfillABodyAreCompacted(t *testing.T) {
	image := []history.Message{{Role: history.User, Parts: []history.Part{{Kind: history.Image, URL: "data:image/png;base64," + strings.Repeat("A", 1<<20)}}}}
	w := newWorld(t, 200_000, image, image, image)
	if result := w.commit(txn.Options{}); result.ReplacedMessages != 2 || result.ReplacedTokens != 2*(history.History{Messages: image}).Tokens() {
		t.Errorf("%+v", result)
	}
}

func TestSealedReasoningInTheTailIsNotReplayed(t *testing.T) {
	h := reasoned(t, 24, "completed")
	last := len(h.Messages) - 3
	h.Messages = append(slices.DeleteFunc(h.Messages[:last:last], func(m history.Message) bool { return m.Has(history.SealedReasoning) }), h.Messages[last:]...)
	h.Tools = []byte(prose(0, 6000))
	w := worldOf(t, 8000, h)
	w.model.route.Format = "responses"
	w.commit(txn.Options{TargetWindow: 16_000})
}

// A vanishing source stops being a history after its first snapshot.
type vanishing struct {
	txn.Source
	seen bool
}

func (v *vanishing) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	if v.seen {
		return txn.Snapshot{}, diag.New(diag.InputEmpty, "")
	}
	v.seen = true
	return v.Source.Snapshot(ctx)
}

func TestSourceThatIsEmptiedHasChanged(t *testing.T) {
	w := newWorld(t, 8000, turns(0, 8, 500))
	if _, err := w.engine().Compact(t.Context(), &vanishing{Source: w.source}, txn.Options{}); diag.CodeOf(err) != diag.SourceChanged {
		t.Error(err)
	}
}

func TestSealedReasoningIsReplayedAndKeptExactlyAsItCame(t *testing.T) {
	h := reasoned(t, 24, "completed")
	w := worldOf(t, 8000, h)
	w.model.route.Format = "responses"
	w.commit(txn.Options{Concurrency: 1})
	var seen []history.Message
	for _, req := range w.model.requests {
		if req.Replay != nil {
			seen = append(seen, req.Replay.Messages...)
		}
	}
	after := w.source.History().Messages
	if !slices.Equal(history.Digests(append(seen, after[1:]...)), history.Digests(h.Messages)) || bytes.Contains(after[0].Raw, []byte("c2VhbGVk")) {
		t.Error("what was replayed and kept is not the original, or the checkpoint holds ciphertext")
	}
}
