package main

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/history/recall"
	"github.com/compactx/compactx/store/file"
)

func (a *app) recallCommand() *cobra.Command {
	var opts recall.Options
	cmd := &cobra.Command{
		Use:     "recall FILE QUERY",
		Short:   "Search the messages that checkpoints replaced",
		Example: `  compactx recall session.jsonl "connection refused"`,
		Args:    checked(cobra.MinimumNArgs(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := a.openSource(cmd.Context(), args[0], file.Options{})
			if err != nil {
				return err
			}
			hits, err := recall.Search(cmd.Context(), src, strings.Join(args[1:], " "), opts)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(struct {
					Hits []recall.Hit `json:"hits"`
				}{hits})
			}
			return a.printHits(hits)
		},
	}
	cmd.Flags().IntVar(&opts.Limit, "limit", 0, "how many messages to print (default: 5)")
	cmd.Flags().IntVar(&opts.MaxBytes, "max-bytes", 0, "how much of each to print, from around the match (default: 4096)")
	return cmd
}

func (a *app) printHits(hits []recall.Hit) error {
	w := bufio.NewWriter(a.stdout)
	if len(hits) == 0 {
		fmt.Fprintln(w, "No replaced message matches.")
	}
	for _, hit := range hits {
		match, extent := "has words of the query", ""
		if hit.Exact {
			match = "has the query"
		}
		if hit.Cut {
			extent = "in part"
		}
		fmt.Fprintf(w, "#%d %s (%s)\n", hit.Index, cell(string(hit.Role)), list(match, extent))
		printIndented(w, hit.Text)
	}
	return outputError(w.Flush())
}
