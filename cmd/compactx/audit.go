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
	"github.com/compactx/compactx/marker"
)

// shortID is how much of an ID a list shows. Any unique prefix names a transaction.
const shortID = 8

func (a *app) auditCommand() *cobra.Command {
	var filter marker.Filter
	var verify bool
	var limit int
	cmd := &cobra.Command{
		Use:   "audit [ID] [--verify]",
		Short: "List transactions, show one's timeline, or verify the journal",
		Long:  "Read the journal. Audit never repairs anything, and prints no history text.",
		Example: `  compactx audit --code call-limit --since 7d
  compactx audit 3f2a91c4
  compactx audit --verify`,
		Args: checked(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if filter.Code != "" {
				if err := checkCode(filter.Code); err != nil {
					return err
				}
			}
			if _, err := a.readStore(ctx); err != nil && verify && a.store != "" {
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
			case verify:
				return a.verify(ctx, journal, id)
			case id != uuid.Nil:
				return a.timeline(ctx, journal, id)
			}
			if !cmd.Flags().Changed("limit") && a.json {
				limit = 0
			}
			filter.Source = sourceID(filter.Source)
			return a.listTransactions(ctx, journal, filter, limit)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&verify, "verify", false, "replay the journal through the state machine, and fail on any fault")
	flags.StringVar((*string)(&filter.Code), "code", "", "only transactions that failed with this code")
	flags.StringVar(&filter.Source, "source", "", "only transactions on this file, or the source with this ID")
	flags.Var((*moment)(&filter.Since), "since", "only transactions opened since this age (90m, 7d), date or time")
	flags.Var((*moment)(&filter.Until), "until", "only transactions opened before this")
	flags.IntVar(&limit, "limit", 50, "list only the newest so many, or all for 0; with --json, all unless given")
	_ = cmd.RegisterFlagCompletionFunc("code", completeCodes)
	return cmd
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

func (a *app) listTransactions(ctx context.Context, journal marker.Reader, filter marker.Filter, limit int) error {
	listing, err := marker.List(ctx, journal, filter)
	if err != nil {
		return err
	}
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
	if t.Code != "" {
		return string(t.State) + " (" + string(t.Code) + ")"
	}
	return string(t.State)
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

// verify checks the whole journal. Given an ID, it reports only on that transaction.
func (a *app) verify(ctx context.Context, journal marker.Reader, id uuid.UUID) error {
	v, err := marker.Verify(ctx, journal)
	if err != nil {
		return err
	}
	v.Findings = slices.DeleteFunc(v.Findings, func(f marker.Finding) bool { return id != uuid.Nil && f.Txn != uuid.Nil && f.Txn != id })
	if len(v.Findings) > 0 {
		err = diag.New(diag.JournalCorrupt, "%s", count(len(v.Findings), "fault")).
			WithHint("Nothing was repaired. Keep the store as evidence, and pass another --store to go on.")
	}
	if a.json {
		return a.printOutcome(struct {
			OK                  bool `json:"ok"`
			marker.Verification `json:",inline"`
			failureReport       `json:",inline"`
		}{err == nil, v, describeFailure(err)}, err)
	}
	t := newTable(a.stdout)
	for _, f := range v.Findings {
		t.row(string(f.Fault), fmt.Sprintf("%s #%d", f.Source, f.Seq), f.Txn.String()[:shortID], f.Detail)
	}
	t.row(list("Replayed "+count(v.Markers, "marker")+" of "+count(v.Transactions, "transaction"),
		some(v.Unclosed, "transaction", " still open"), cmp.Or(some(len(v.Findings), "fault", ""), "no faults")) + ".")
	return cmp.Or(t.flush(), err)
}
