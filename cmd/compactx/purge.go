package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/file"
)

// A purgeReport counts what purge deleted.
type purgeReport struct {
	Texts     int      `json:"texts"` // summaries and checkpoints
	Originals int      `json:"originals"`
	Sources   []string `json:"sources,omitzero"` // that --source named
}

func (a *app) purgeCommand() *cobra.Command {
	var purge marker.Purge
	var all bool
	cmd := &cobra.Command{
		Use:   "purge [--older-than WHEN] [--source FILE] [--all]",
		Short: "Delete stored summaries and originals, and keep the audit trail",
		Long: `Delete the summaries and checkpoints that the journal holds, and the originals
that are kept for undo and recall. The markers stay, so audit still verifies.`,
		Example: `  compactx purge --older-than 30d
  compactx purge --source history.json`,
		Args: checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if all == (purge != marker.Purge{}) {
				return diag.New(diag.InvalidOption, "purge takes --older-than or --source, or else --all")
			}
			report, err := a.purge(cmd.Context(), purge)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(report)
			}
			t := newTable(a.stdout)
			t.row(fmt.Sprintf("Deleted %s and %s.", count(report.Texts, "summary"), count(report.Originals, "kept original")))
			for _, source := range report.Sources {
				t.row("  of " + source)
			}
			return t.flush()
		},
	}
	cmd.Flags().Var((*moment)(&purge.Before), "older-than", "only what was stored before this age (90m, 30d), date or time")
	cmd.Flags().StringVar(&purge.Source, "source", "", "only what was stored for this file and the copies compacted from it, or the source with this ID")
	cmd.Flags().BoolVar(&all, "all", false, "everything")
	return cmd
}

func (a *app) purge(ctx context.Context, p marker.Purge) (report purgeReport, err error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return report, err
	}
	name, selections := p.Source, []marker.Purge{{}} // which selects all
	if name != "" {
		if report.Sources, err = a.sourcesNamed(ctx, db, name); err != nil {
			return report, err
		}
		if selections, err = a.storedFor(ctx, db, name, report.Sources); err != nil {
			return report, err
		}
	}
	for _, selection := range selections {
		selection.Before = p.Before
		texts, err := db.Purge(ctx, selection)
		if err != nil {
			return report, err
		}
		originals, err := a.purgeOriginals(selection)
		if err != nil {
			return report, err
		}
		report.Texts, report.Originals = report.Texts+texts, report.Originals+originals
	}
	if name != "" && len(report.Sources)+report.Originals == 0 {
		return report, diag.New(diag.SourceUnknown, "%q", name)
	}
	return report, nil
}

func (a *app) purgeOriginals(p marker.Purge) (int, error) {
	if p.Txn != uuid.Nil {
		return file.PurgeTransaction(a.keepDir(), p.Txn, p.Before)
	}
	return file.Purge(a.keepDir(), p.Source, p.Before)
}

// storedFor selects what was stored for a name, given the sources that it stands for.
// A script may send every input to one output, so of an output it takes only this one's share.
func (a *app) storedFor(ctx context.Context, journal marker.Reader, name string, sources []string) (selections []marker.Purge, _ error) {
	if len(sources) == 0 {
		return []marker.Purge{{Source: realPath(name)}}, nil // its originals may have outlasted a journal that was moved aside
	}
	session, _ := a.sessionPath(ctx, name) // then it names no session
	for _, source := range sources {
		listing, err := marker.List(ctx, journal, marker.Filter{Source: source})
		if err != nil {
			return nil, err
		}
		share := onCopiesOf(listing.Transactions, name, realPath(name), realPath(session))
		if len(share) == 0 || len(share) == len(listing.Transactions) { // it is the source that was named, or has held no other
			share = []marker.Purge{{Source: source}}
		}
		selections = append(selections, share...)
	}
	return selections, nil
}

// onCopiesOf selects, from the transactions of one output, those that read a file
// and those that worked in place on what they wrote.
func onCopiesOf(transactions []marker.Transaction, paths ...string) (share []marker.Purge) {
	holdsCopy := false
	for _, t := range transactions {
		read := slices.Contains(paths, t.ReadFrom)
		if read || t.ReadFrom == "" && holdsCopy {
			share = append(share, marker.Purge{Txn: t.ID})
		}
		if t.ReadFrom != "" && t.State != fsm.ClosedFailed {
			holdsCopy = read
		}
	}
	return share
}
