package marker_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// A journal is the markers of one source, as they are, however wrong.
type journal []marker.Marker

func (j journal) Read(_ context.Context, q marker.Query) iter.Seq2[marker.Marker, error] {
	return func(yield func(marker.Marker, error) bool) {
		for i, m := range j {
			if q.Matches(m) && (!q.Unclosed || i == len(j)-1) && !yield(m, nil) {
				return
			}
		}
	}
}

var day = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// sound returns a commit, a failure a day later, and a transaction that is still open.
func sound() journal {
	first, second, third := uuid.UUID{1}, uuid.UUID{2}, uuid.UUID{3}
	open := func(id uuid.UUID, days int) marker.Marker {
		return marker.Marker{Txn: id, Time: day.AddDate(0, 0, days), Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{Budget: 1, Tokens: 90}}
	}
	return sealed(journal{
		open(first, 0),
		{Txn: first, Event: fsm.Finalize, State: fsm.Final},
		{Txn: first, Event: fsm.Dispatch, State: fsm.Final, Call: &marker.Call{Number: 1}},
		{Txn: first, Event: fsm.Settle, State: fsm.Final, Call: &marker.Call{Number: 1}, Text: "a summary"},
		{Txn: first, Event: fsm.Decide, State: fsm.Committing, Decision: &marker.Decision{Replacement: history.Replacement{TokensBefore: 90, TokensAfter: 9}}},
		{Txn: first, Event: fsm.Applied, State: fsm.Committed, Outcome: &marker.Outcome{Totals: marker.Totals{Calls: 1}}},
		open(second, 1),
		{Txn: second, Event: fsm.Fail, State: fsm.ClosedFailed, Outcome: &marker.Outcome{Code: diag.CallLimit}},
		open(third, 2),
		{Txn: third, Event: fsm.Segment, State: fsm.Segmenting},
	})
}

// sealed chains markers afresh, as a faulty engine would have written them.
func sealed(j journal) journal {
	var prev marker.Marker
	for i := range j {
		j[i].Source = "s"
		j[i], _ = marker.Seal(j[i], prev)
		prev = j[i]
	}
	return j
}

func TestVerify(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(journal) journal
		want   marker.Fault
	}{
		"nothing":            {func(j journal) journal { return j }, ""},
		"purged text":        {func(j journal) journal { j[3].Text = ""; return j }, ""},
		"a lost marker":      {func(j journal) journal { return slices.Delete(j, 2, 3) }, marker.MissingRecord},
		"a lost close":       {func(j journal) journal { return slices.Delete(j, 5, 6) }, marker.MissingRecord},
		"a lost transaction": {func(j journal) journal { return slices.Delete(j, 6, 8) }, marker.MissingRecord},
		"an edited field":    {func(j journal) journal { j[7].Outcome.Code = diag.Busy; return j }, marker.AlteredRecord},
		"edited text":        {func(j journal) journal { j[3].Text = "another"; return j }, marker.AlteredRecord},
		"an edit with its own hash mended": {func(j journal) journal {
			j[6].Plan.Tokens++
			j[6], _ = marker.Seal(j[6], j[5])
			return j
		}, marker.AlteredRecord},
		"a commit that was never decided": {func(j journal) journal { return sealed(slices.Delete(j, 4, 5)) }, marker.IllegalTransition},
		"overlapping brackets":            {func(j journal) journal { return sealed(slices.Delete(j, 7, 8)) }, marker.IllegalTransition},
		"a step that leads elsewhere":     {func(j journal) journal { j[9].State = fsm.Final; return sealed(j) }, marker.IllegalTransition},
		"a second close":                  {func(j journal) journal { return sealed(append(j, j[5])) }, marker.SecondClose},
		"a call past the budget":          {func(j journal) journal { j[0].Plan.Budget = 0; return sealed(j) }, marker.OverspentBudget},
		"a fenced owner":                  {func(j journal) journal { j[8].Epoch = 2; return sealed(j) }, marker.StaleOwner},
	} {
		v, err := marker.Verify(t.Context(), c.damage(sound()))
		if err != nil || c.want == "" && (len(v.Findings) > 0 || v.Transactions != 3 || v.Unclosed != 1) ||
			c.want != "" && (len(v.Findings) != 1 || v.Findings[0].Fault != c.want) {
			t.Errorf("%s: %+v, %v", name, v, err)
		}
	}
}

// A headed journal also says where its chain should end.
type headed struct {
	journal
	seq uint64
}

func (h headed) Heads(context.Context) ([]marker.Head, error) {
	return []marker.Head{{Source: "s", Seq: h.seq}}, nil
}

func TestVerifySeesThatTheNewestMarkersAreGone(t *testing.T) {
	whole := sound()
	v, err := marker.Verify(t.Context(), headed{whole[:8], uint64(len(whole))})
	if err != nil || len(v.Findings) != 1 || v.Findings[0].Fault != marker.MissingRecord {
		t.Errorf("%+v, %v", v, err)
	}
}

func TestList(t *testing.T) {
	for _, c := range []struct {
		filter marker.Filter
		want   []fsm.State
	}{
		{marker.Filter{}, []fsm.State{fsm.Committed, fsm.ClosedFailed, fsm.Segmenting}},
		{marker.Filter{Code: diag.CallLimit}, []fsm.State{fsm.ClosedFailed}},
		{marker.Filter{Since: day.AddDate(0, 0, 1), Until: day.AddDate(0, 0, 2)}, []fsm.State{fsm.ClosedFailed}},
		{marker.Filter{Source: "another"}, nil},
	} {
		listing, err := marker.List(t.Context(), sound(), c.filter)
		if err != nil || !slices.EqualFunc(listing.Transactions, c.want, func(x marker.Transaction, s fsm.State) bool { return x.State == s }) ||
			listing.Diagnostics[diag.CallLimit] != min(1, len(c.want)) {
			t.Errorf("%+v: %+v, %v", c.filter, listing, err)
		}
	}
}

func TestMarkerOfALaterFormatIsRefusedByName(t *testing.T) {
	if _, err := marker.Decode([]byte(`{"v":2,"seq":"of another type"}`)); diag.CodeOf(err) != diag.JournalTooNew {
		t.Error(err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range sound() {
		data, _ := marker.Encode(m)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := marker.Decode(data)
		if err != nil {
			return
		}
		if _, err := marker.Verify(t.Context(), journal{m, m}); err != nil {
			t.Error(err)
		}
	})
}
