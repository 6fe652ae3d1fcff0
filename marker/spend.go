package marker

import (
	"context"

	"github.com/compactx/compactx/fsm"
)

// A Spend adds up what providers reported of some calls. Unlike [Totals], it
// keeps what is known when a call is silent, so its figures are then lower bounds.
type Spend struct {
	Calls  int     `json:"calls"`
	Input  int     `json:"input"` // tokens
	Output int     `json:"output"`
	Cost   float64 `json:"cost"` // in US dollars, at list price

	// Unreported calls gave no usage: they were refused, cut off or never answered.
	// Unpriced ones gave it, on a model whose price is not known.
	Unreported int `json:"unreported"`
	Unpriced   int `json:"unpriced"`
}

// Plus returns the sum of two spends.
func (s Spend) Plus(t Spend) Spend {
	return Spend{s.Calls + t.Calls, s.Input + t.Input, s.Output + t.Output, s.Cost + t.Cost, s.Unreported + t.Unreported, s.Unpriced + t.Unpriced}
}

// spendOf returns the spend of calls that all reported, or of which none did.
func spendOf(t Totals) Spend {
	switch {
	case t.Usage == nil:
		return Spend{Calls: t.Calls, Unreported: t.Calls}
	case t.Cost == nil:
		return Spend{Calls: t.Calls, Input: t.Usage.Input, Output: t.Usage.Output, Unpriced: t.Calls}
	}
	return Spend{Calls: t.Calls, Input: t.Usage.Input, Output: t.Usage.Output, Cost: *t.Cost}
}

// Spend adds up the transaction's calls, one by one.
func (t Timeline) Spend() (spend Spend) {
	if t.Free {
		return Spend{}
	}
	for _, m := range t.Markers {
		if m.Event == fsm.Settle && m.Call != nil {
			spend = spend.Plus(spendOf(Totals{1, m.Call.Usage, m.Call.Cost}))
		}
	}
	return spend.Plus(spendOf(Totals{Calls: max(0, t.Calls-spend.Calls)})) // these never settled
}

// A Bill is what some transactions spent, in all and divided three ways. The
// calls of a summariser that works by rule are not in it.
type Bill struct {
	Total    Spend            `json:"total"`
	Sources  map[string]Spend `json:"sources"`
	Accounts map[string]Spend `json:"accounts"` // "" has those that name none
	Models   map[string]Spend `json:"models"`
}

// BillFor adds up transactions of the journal, as [List] returns them.
func BillFor(ctx context.Context, r Reader, transactions []Transaction) (Bill, error) {
	b := Bill{Sources: map[string]Spend{}, Accounts: map[string]Spend{}, Models: map[string]Spend{}}
	for _, t := range transactions {
		if t.Free || t.Calls == 0 && t.State.Closed() {
			continue
		}
		spend := spendOf(t.Totals)
		if t.Usage == nil { // one silent call is enough for that, and the others were billed all the same
			line, err := Show(ctx, r, t.ID)
			if err != nil {
				return Bill{}, err
			}
			spend = line.Spend()
		}
		b.Total = b.Total.Plus(spend)
		b.Sources[t.Source] = b.Sources[t.Source].Plus(spend)
		b.Accounts[t.Account] = b.Accounts[t.Account].Plus(spend)
		b.Models[t.Model] = b.Models[t.Model].Plus(spend)
	}
	return b, nil
}
