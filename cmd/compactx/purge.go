package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// A purgeReport counts what purge deleted.
type purgeReport struct {
	Texts     int `json:"texts"` // summaries and checkpoints
	Originals int `json:"originals"`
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
			db, err := a.openStore(cmd.Context())
			if err != nil {
				return err
			}

			var report purgeReport
			id := sourceID(purge.Source)
			sources := []string{id}
			if id != "" {
				sources = append(sources, txn.PreviewID(id))
			}
			for _, purge.Source = range sources {
				texts, err := db.Purge(cmd.Context(), purge)
				report.Texts += texts
				if err != nil {
					return err
				}
			}
			if report.Originals, err = file.Purge(a.keepDir(), id, purge.Before); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(report)
			}
			fmt.Fprintf(a.stdout, "Deleted %s and %s.\n", count(report.Texts, "summary"), count(report.Originals, "kept original"))
			return nil
		},
	}
	cmd.Flags().Var((*moment)(&purge.Before), "older-than", "only what was stored before this age (90m, 30d), date or time")
	cmd.Flags().StringVar(&purge.Source, "source", "", "only what was stored for this file, or the source with this ID")
	cmd.Flags().BoolVar(&all, "all", false, "everything")
	return cmd
}
