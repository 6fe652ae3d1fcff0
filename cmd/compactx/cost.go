package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// cost prints what some transactions spent.
func (a *app) cost(ctx context.Context, journal marker.Reader, transactions []marker.Transaction) error {
	for i, t := range transactions {
		if t.Preview { // its summaries were made for the source itself
			transactions[i].Source = strings.TrimPrefix(t.Source, txn.PreviewID(""))
		}
	}
	bill, err := marker.BillFor(ctx, journal, transactions)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(bill)
	}
	t := newTable(a.stdout)
	if bill.Total.Calls == 0 {
		t.row("No call was made to a model.")
		return t.flush()
	}
	asItIs := func(name string) string { return name }
	printSpends(t, "SOURCE", bill.Sources, asItIs)
	printSpends(t, "ACCOUNT", bill.Accounts, describeAccount)
	printSpends(t, "MODEL", bill.Models, asItIs)
	t.row("In all: " + list(count(bill.Total.Calls, "call"), describeKnownSpend(bill.Total)) + ".")
	return t.flush()
}

// printSpends prints a row for each name, the dearest first.
func printSpends(t table, heading string, spends map[string]marker.Spend, describe func(string) string) {
	t.row("CALLS", "UNREPORTED", "IN", "OUT", "COST", heading)
	for _, name := range slices.SortedFunc(maps.Keys(spends), func(a, b string) int {
		return cmp.Or(cmp.Compare(spends[b].Cost, spends[a].Cost), spends[b].Input-spends[a].Input, cmp.Compare(a, b))
	}) {
		s := spends[name]
		cost := dollars(s.Cost)
		if unknown := s.Unreported + s.Unpriced; unknown == s.Calls {
			cost = "unknown"
		} else if unknown > 0 {
			cost = "at least " + cost
		}
		t.row(number(s.Calls), number(s.Unreported), number(s.Input), number(s.Output), cost, describe(name))
	}
	t.row()
}

// describeAccount shortens the digest by which a bundled provider names its endpoint and key.
func describeAccount(account string) string {
	if new(history.Digest).UnmarshalText([]byte(account)) == nil {
		return account[:shortID]
	}
	return cmp.Or(account, "(not named)")
}

// describeKnownSpend gives what is known of a spend, and how much is not.
func describeKnownSpend(s marker.Spend) string {
	var known string
	if s.Unreported < s.Calls {
		var cost *float64
		if s.Unreported+s.Unpriced < s.Calls {
			cost = &s.Cost
		}
		known = describeSpend(&marker.Usage{Input: s.Input, Output: s.Output}, cost)
	}
	unknown := list(some(s.Unreported, "call", " unreported"), some(s.Unpriced, "call", " with no known price"))
	if known == "" || unknown == "" {
		return known + unknown
	}
	if s.Unreported > 0 || s.Unpriced < s.Calls {
		known = "at least " + known
	}
	return known + ", with " + unknown
}
