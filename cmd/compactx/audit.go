package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// shortID is how much of an ID a list shows. Any unique prefix names a transaction.
const shortID = 8

// auditStates are what --state takes, and what each selects.
var auditStates = map[string]marker.Filter{
	"running":                {Owner: marker.OwnerAlive},
	"abandoned":              {Owner: marker.OwnerGone},
	string(fsm.Planned):      {State: fsm.Planned},
	string(fsm.Segmenting):   {State: fsm.Segmenting},
	string(fsm.Final):        {State: fsm.Final},
	string(fsm.Committing):   {State: fsm.Committing},
	string(fsm.Committed):    {State: fsm.Committed},
	string(fsm.ClosedFailed): {State: fsm.ClosedFailed},
}

type auditFlags struct {
	filter                 marker.Filter
	source, state, against string
	verify, cost           bool
	limit                  int

	anchor marker.Anchor // against, once it is checked
}

func (a *app) auditCommand() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit [ID] [--verify | --cost]",
		Short: "List transactions, show one's timeline, add up their cost, or verify the journal",
		Long:  "Read the journal. Audit never repairs anything, and prints no history text.",
		Example: `  compactx audit --latest --state closed-failed   # which sessions are stuck?
  compactx audit --cost --since 12h               # what did last night cost?
  compactx audit 3f2a91c4
  compactx audit --verify`,
		Args: checked(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("limit") && a.json {
				f.limit = 0
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			return a.audit(cmd.Context(), args, &f)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.verify, "verify", false, "replay the journal through the state machine, fail on any fault, and print a digest to keep")
	flags.StringVar(&f.against, "against", "", "verify, and check that the journal still holds all that it did when it gave this digest")
	flags.BoolVar(&f.cost, "cost", false, "add up the calls of the transactions selected, by source, account and model")
	flags.BoolVar(&f.filter.Latest, "latest", false, "only each source's newest transaction")
	flags.StringVar(&f.state, "state", "", "only transactions in this state, or those that are open and running or abandoned")
	flags.StringVar((*string)(&f.filter.Code), "code", "", "only transactions that failed with this code")
	flags.StringVar(&f.source, "source", "", "only transactions on this file and the copies compacted from it, or the source with this ID")
	flags.Var((*moment)(&f.filter.Since), "since", "only transactions opened since this age (90m, 7d), date or time")
	flags.Var((*moment)(&f.filter.Until), "until", "only transactions opened before this")
	flags.IntVar(&f.limit, "limit", 50, "list only the newest so many, or all for 0; with --json, all unless given")
	_ = cmd.RegisterFlagCompletionFunc("code", completeCodes)
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(slices.Sorted(maps.Keys(auditStates)), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// check finds mistakes in the flags, and finishes f.
func (f *auditFlags) check(cmd *cobra.Command) error {
	state, known := auditStates[f.state]
	f.filter.State, f.filter.Owner = state.State, state.Owner
	anchored := cmd.Flags().Changed("against") // an empty one must not pass for a match
	f.verify = f.verify || anchored
	switch {
	case f.state != "" && !known:
		return diag.New(diag.InvalidOption, "--state is one of %s", list(slices.Sorted(maps.Keys(auditStates))...))
	case f.verify && f.cost:
		return diag.New(diag.InvalidOption, "--verify and --cost exclude each other")
	case anchored:
		return f.anchor.UnmarshalText([]byte(f.against))
	case f.filter.Code != "":
		return checkCode(f.filter.Code)
	}
	return nil
}

func (a *app) audit(ctx context.Context, args []string, f *auditFlags) error {
	if _, err := a.readStore(ctx); err != nil && f.verify && a.store != "" {
		return err // a mistyped name must not pass for a sound journal
	}
	journal, err := a.readJournal(ctx)
	if err != nil {
		return err
	}
	var id uuid.UUID
	if len(args) == 1 {
		if id, err = findTransaction(ctx, journal, args[0]); err != nil {
			return err
		}
	}
	switch {
	case f.verify:
		return a.verify(ctx, journal, id, f.anchor)
	case id != uuid.Nil:
		return a.timeline(ctx, journal, id)
	}
	if f.filter.Sources, err = a.audited(ctx, journal, f); err != nil {
		return err
	}
	listing, err := marker.List(ctx, journal, f.filter)
	switch {
	case err != nil:
		return err
	case f.cost:
		return a.cost(ctx, journal, listing.Transactions)
	}
	return a.listTransactions(listing, f.limit)
}

// audited returns the sources that --source selects, or nil for all. Previews
// change nothing, so a list has them only if there is nothing else. They do cost.
func (a *app) audited(ctx context.Context, journal marker.Reader, f *auditFlags) ([]string, error) {
	if f.source == "" {
		return nil, nil
	}
	sources, err := a.sourcesNamed(ctx, journal, f.source)
	changed := slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return strings.HasPrefix(source, txn.PreviewID("")) })
	switch {
	case len(sources) == 0:
		return []string{f.source}, err // which selects nothing
	case len(changed) == 0 || f.cost:
		return sources, nil
	}
	return changed, nil
}

// findTransaction returns the one transaction whose ID starts with prefix.
func findTransaction(ctx context.Context, journal marker.Reader, prefix string) (uuid.UUID, error) {
	if id, err := uuid.Parse(prefix); err == nil {
		_, err := marker.Show(ctx, journal, id)
		return id, err
	}
	listing, err := marker.List(ctx, journal, marker.Filter{})
	if err != nil {
		return uuid.Nil, err
	}
	found := slices.DeleteFunc(listing.Transactions, func(t marker.Transaction) bool { return !strings.HasPrefix(t.ID.String(), prefix) })
	if len(found) != 1 {
		return uuid.Nil, diag.New(diag.TransactionUnknown, "%d IDs start with %q", len(found), prefix)
	}
	return found[0].ID, nil
}

func (a *app) listTransactions(listing marker.Listing, limit int) error {
	total := len(listing.Transactions)
	if limit > 0 {
		listing.Transactions = listing.Transactions[max(0, total-limit):]
	}
	if a.json {
		return a.printJSON(listing)
	}
	t := newTable(a.stdout)
	if total > 0 {
		t.row("ID", "OPENED", "STATE", "CALLS", "TOKENS", "SOURCE")
	}
	for _, x := range listing.Transactions {
		t.row(x.ID.String()[:shortID], x.Opened.Local().Format(time.DateTime), describeEnd(x), number(x.Calls), describeTokens(x), x.Source)
	}
	if len(listing.Transactions) < total {
		t.row(fmt.Sprintf("(the newest %d; --limit 0 lists all)", len(listing.Transactions)))
	}
	t.row(list(count(total, "transaction"), tally(listing.States)))
	if len(listing.Diagnostics) > 0 {
		t.row("diagnostics: " + tally(listing.Diagnostics))
	}
	return t.flush()
}

// tally lists counts, the largest first.
func tally[Name ~string](counts map[Name]int) string {
	var phrases []string
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b Name) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		phrases = append(phrases, number(counts[name])+" "+string(name))
	}
	return list(phrases...)
}

func describeEnd(t marker.Transaction) string {
	why := string(t.Code)
	switch {
	case t.MayHaveApplied:
		why += ", may have been applied"
	case t.AppliedBy != "":
		why = "applied by " + t.AppliedBy
	case t.Owner == marker.OwnerAlive:
		why = "running"
	case t.Owner == marker.OwnerGone:
		why = "abandoned"
	case why == "":
		return string(t.State)
	}
	return string(t.State) + " (" + why + ")"
}

func describeTokens(t marker.Transaction) string {
	switch {
	case t.Undoes != uuid.Nil:
		return "undoes " + t.Undoes.String()[:shortID]
	case t.TokensAfter > 0:
		return number(t.TokensBefore) + " -> " + number(t.TokensAfter)
	}
	return number(t.TokensBefore)
}
