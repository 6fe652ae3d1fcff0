package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/recall"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/postgres"
)

type recallFlags struct {
	recall.Place
	limit int
}

func (a *app) recallCommand() *cobra.Command {
	var f recallFlags
	cmd := &cobra.Command{
		Use:   "recall FILE (QUERY | --message N)",
		Short: "Search the messages that checkpoints replaced, or print one",
		Example: `  compactx recall session.jsonl "connection refused"
  compactx recall session.jsonl --message 412 --around 2`,
		Args: withFile(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("message") == (len(args) > 1) {
				return diag.New(diag.InvalidOption, "recall takes a query, or else --message")
			}
			hits, err := a.recall(cmd.Context(), args[0], args[1:], f)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(struct {
					Hits []recall.Hit `json:"hits"`
				}{hits})
			}
			return a.printHits(hits, len(args) > 1)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.limit, "limit", 0, "how many matches to print (default: 5)")
	flags.IntVar(&f.MaxBytes, "max-bytes", 0, "how much of each to print (default: 4096 around a match, and 16384 of --message)")
	flags.IntVar(&f.Number, "message", 0, "print the message that a checkpoint cites as #N")
	flags.IntVar(&f.Around, "around", 0, "with --message: also print so many on each side of it")
	flags.IntVar(&f.Offset, "offset", 0, "with --message: start from this byte of it")
	return cmd
}

func (a *app) recall(ctx context.Context, name string, query []string, f recallFlags) ([]recall.Hit, error) {
	var src recall.Archive = file.Streamed{ID: name, KeepDir: a.keepDir()}
	if !strings.HasPrefix(name, file.StreamPrefix) {
		var err error
		if src, err = a.openSource(ctx, name, file.Options{}); err != nil {
			return nil, err
		}
	}
	if len(query) == 0 {
		return recall.Fetch(ctx, src, f.Place)
	}
	return recall.Search(ctx, src, strings.Join(query, " "), recall.Options{Limit: f.limit, MaxBytes: f.MaxBytes})
}

func (a *app) printHits(hits []recall.Hit, searched bool) error {
	w := bufio.NewWriter(a.stdout)
	if len(hits) == 0 {
		fmt.Fprintln(w, "No replaced message matches.")
	}
	for _, hit := range hits {
		var match, extent, rest string
		if searched && hit.Exact {
			match = "has the query"
		} else if searched {
			match = "has words of the query"
		}
		end := hit.Offset + len(hit.Text)
		if hit.Cut {
			extent = fmt.Sprintf("in part: bytes %d-%d of %d", hit.Offset, end, hit.Bytes)
		}
		if end < hit.Bytes && hit.Number > 0 {
			rest = fmt.Sprintf("the rest with --message %d --offset %d", hit.Number, end)
		}
		fmt.Fprintf(w, "#%d %s", hit.Number, cell(string(hit.Role)))
		if notes := list(match, extent, rest); notes != "" {
			fmt.Fprintf(w, " (%s)", notes)
		}
		fmt.Fprintln(w)
		printIndented(w, hit.Text)
	}
	return outputError(w.Flush())
}

// wayBack returns the command with which an agent can recall from the history that
// has the given ID, in whatever folder it runs.
func (a *app) wayBack(id string, needsStore bool) string {
	needsStore = needsStore || strings.HasPrefix(id, file.StreamPrefix)
	words := []string{program(), "recall", id}
	// A database's URL may hold a password, so that has to come from the agent's own settings.
	if needsStore && a.store != "" && !postgres.IsURL(a.store) {
		store, _ := filepath.Abs(a.store) // it has been opened
		words = append(words, "--store", store)
	}
	for i, word := range words {
		words[i], _ = syntax.Quote(word, syntax.LangBash) // a path holds no NUL, which alone cannot be quoted
	}
	return strings.Join(words, " ")
}

// program returns the word that runs this very program: its name if that is on the
// path, and otherwise where it is.
func program() string {
	const name = "compactx"
	self, err := os.Executable()
	if err != nil {
		return name
	}
	found, _ := exec.LookPath(name) // then Stat fails too
	onPath, err := os.Stat(found)
	running, _ := os.Stat(self)
	if err == nil && os.SameFile(onPath, running) {
		return name
	}
	return self
}
