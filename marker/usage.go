package marker

// Usage is what a provider reports about a call, in tokens. A counter that the
// provider left out is nil: nothing is ever made up.
type Usage struct {
	Input     int  `json:"input"` // cached input included
	Output    int  `json:"output"`
	Cached    *int `json:"cached,omitzero"`    // of Input
	Reasoning *int `json:"reasoning,omitzero"` // of Output
}

// Totals add up a transaction's calls. A figure is given only when every call
// has it, as a partial sum would pass for the whole.
type Totals struct {
	Calls int      `json:"calls"`
	Usage *Usage   `json:"usage,omitzero"`
	Cost  *float64 `json:"cost,omitzero"` // in US dollars
}

// Plus returns the totals of two transactions together.
func (t Totals) Plus(u Totals) Totals {
	switch {
	case t.Calls == 0:
		return u
	case u.Calls == 0:
		return t
	}
	return Totals{t.Calls + u.Calls, t.Usage.plus(u.Usage), plus(t.Cost, u.Cost)}
}

// total adds up dispatched calls, of which settled have ended.
func total(dispatched int, settled []Call) Totals {
	totals := Totals{Calls: dispatched}
	if dispatched == 0 || len(settled) < dispatched {
		return totals
	}
	totals.Usage, totals.Cost = settled[0].Usage, settled[0].Cost
	for _, call := range settled[1:] {
		totals.Usage = totals.Usage.plus(call.Usage)
		totals.Cost = plus(totals.Cost, call.Cost)
	}
	return totals
}

func (u *Usage) plus(v *Usage) *Usage {
	if u == nil || v == nil {
		return nil
	}
	return &Usage{u.Input + v.Input, u.Output + v.Output, plus(u.Cached, v.Cached), plus(u.Reasoning, v.Reasoning)}
}

func plus[T int | float64](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
