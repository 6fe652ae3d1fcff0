package marker

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
)

// A Transaction is the gist of one bracket.
type Transaction struct {
	ID     uuid.UUID `json:"id"`
	Source string    `json:"source"`
	State  fsm.State `json:"state"`
	Opened time.Time `json:"opened"`
	Closed time.Time `json:"closed,omitzero"`
	Owner  Owner     `json:"owner,omitzero"` // while it is open; only [List] fills it in

	ReadFrom     string    `json:"read_from,omitzero"`
	Preview      bool      `json:"preview,omitzero"` // nothing is applied
	Trigger      Trigger   `json:"trigger,omitzero"`
	Account      string    `json:"account,omitzero"`
	Free         bool      `json:"free,omitzero"`
	Strategy     string    `json:"strategy,omitzero"`
	Provider     string    `json:"provider,omitzero"`
	Model        string    `json:"model,omitzero"`
	Undoes       uuid.UUID `json:"undoes,omitzero"`
	TokensBefore int       `json:"tokens_before"`
	Outcome
}

// note takes in what a marker of the transaction says.
func (t *Transaction) note(m Marker) {
	t.ID, t.Source, t.State = m.Txn, m.Source, m.State
	if p := m.Plan; p != nil {
		t.Opened, t.Strategy, t.Provider, t.Model, t.Undoes, t.TokensBefore = m.Time, p.Strategy, p.Provider, p.Model, p.Undoes, p.Tokens
		t.ReadFrom, t.Preview, t.Trigger, t.Account, t.Free = p.ReadFrom, p.Effect == EffectDiscarded, p.Trigger, p.Account, p.Free
	}
	if m.Call != nil {
		t.Calls = max(t.Calls, m.Call.Number)
	}
	if m.Outcome != nil {
		t.Closed, t.Outcome = m.Time, *m.Outcome
	}
}

// A Filter selects transactions. Each field that is set narrows it.
type Filter struct {
	Source       string
	Sources      []string // any of these
	Code         diag.Code
	State        fsm.State
	Owner        Owner
	Since, Until time.Time // bound when the transaction opened
	// Latest looks only at each source's newest transaction, before the other fields do.
	Latest bool
}

func (f Filter) excludes(t Transaction) bool {
	return f.Code != "" && t.Code != f.Code || f.State != "" && t.State != f.State || f.Owner != "" && t.Owner != f.Owner ||
		t.Opened.Before(f.Since) || !f.Until.IsZero() && !t.Opened.Before(f.Until)
}

// A Listing is the transactions that a filter selects, oldest first.
type Listing struct {
	Transactions []Transaction     `json:"transactions"`
	States       map[fsm.State]int `json:"states"`
	Diagnostics  map[diag.Code]int `json:"diagnostics"`
}

// List returns the transactions that f selects, with how many ended each way.
func List(ctx context.Context, r Reader, f Filter) (Listing, error) {
	all, err := gists(ctx, r, f)
	if err != nil {
		return Listing{}, err
	}
	if f.Latest {
		all = latest(all)
	}
	for i, t := range all {
		if !t.State.Closed() {
			if all[i].Owner, err = OwnerOf(ctx, r, t.Source, t.ID); err != nil {
				return Listing{}, err
			}
		}
	}
	listing := Listing{slices.DeleteFunc(all, f.excludes), map[fsm.State]int{}, map[diag.Code]int{}}
	for _, t := range listing.Transactions {
		listing.States[t.State]++
		if t.Code != "" {
			listing.Diagnostics[t.Code]++
		}
	}
	return listing, nil
}

// gists reads every transaction of the sources that f selects.
func gists(ctx context.Context, r Reader, f Filter) (all []Transaction, _ error) {
	source := f.Source
	if source == "" && len(f.Sources) == 1 {
		source = f.Sources[0]
	}
	open := map[uuid.UUID]int{} // index into all
	for _, q := range []Query{{Source: source, Ends: true}, {Source: source, Unclosed: true}} {
		for m, err := range r.Read(ctx, q) {
			if err != nil {
				return nil, diag.Or(err, diag.JournalFailed)
			}
			if len(f.Sources) > 0 && !slices.Contains(f.Sources, m.Source) {
				continue
			}
			i, ok := open[m.Txn]
			if !ok {
				i, open[m.Txn], all = len(all), len(all), append(all, Transaction{})
			}
			all[i].note(m)
			if m.State.Closed() {
				delete(open, m.Txn)
			}
		}
	}
	return all, nil
}

func latest(all []Transaction) []Transaction {
	newest := map[string]uuid.UUID{}
	for _, t := range all {
		newest[t.Source] = t.ID
	}
	return slices.DeleteFunc(all, func(t Transaction) bool { return newest[t.Source] != t.ID })
}

// A Timeline is one transaction with all of its markers, which have no Text.
type Timeline struct {
	Transaction
	Markers []Marker `json:"markers"`
}

// Show returns the timeline of a transaction, or [diag.TransactionUnknown].
func Show(ctx context.Context, r Reader, id uuid.UUID) (Timeline, error) {
	var t Timeline
	var err error
	if id != uuid.Nil { // which would select every marker
		t.Markers, err = Collect(ctx, r, Query{Txn: id})
	}
	if err == nil && len(t.Markers) == 0 {
		err = diag.New(diag.TransactionUnknown, "%s", id)
	}
	for _, m := range t.Markers {
		t.note(m)
	}
	return t, err
}
