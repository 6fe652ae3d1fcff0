package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

func (a *app) undoCommand() *cobra.Command {
	var opts file.Options
	cmd := &cobra.Command{
		Use:   "undo FILE",
		Short: "Put back what the last compaction replaced",
		Long: `Restore the history from before the last compaction. Messages that came after
it are kept, so this also works once the agent has resumed. Quit the agent first.`,
		Example: `  compactx undo session.jsonl`,
		Args:    withFile(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := a.undo(cmd.Context(), args[0], opts)
			report := compactReport{Result: result}
			report.conclude(err)
			if a.json {
				return a.printOutcome(report, err)
			}
			if err == nil {
				fmt.Fprintf(a.stdout, "Restored the history from before its last compaction, in transaction %s.\n", result.ID)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&opts.Closed, "closed", false, closedUsage)
	return cmd
}

func (a *app) undo(ctx context.Context, name string, opts file.Options) (result txn.Result, err error) {
	src, err := a.openToWrite(ctx, name, opts)
	if err != nil {
		return result, err
	}
	err = src.WhileIdle(ctx, func() error {
		result, err = txn.Undo(ctx, a.db, src)
		return err
	})
	return result, err
}
