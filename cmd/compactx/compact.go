package main

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

const closedUsage = "say that no agent has this session open, where the agent itself gives no sign"

type compactFlags struct {
	engineFlags
	file    file.Options
	inPlace bool
}

func (f *compactFlags) preview() bool { return !f.inPlace && f.file.Output == "" }

func (a *app) compactCommand() *cobra.Command {
	var f compactFlags
	cmd := &cobra.Command{
		Use:   "compact FILE [-o OUT | --in-place]",
		Short: "Replace the oldest messages with one checkpoint",
		Long: `Summarise all but the end of a history, and commit the checkpoint in one step.
With neither -o nor --in-place, show the checkpoint and change nothing; a later
run reuses its summaries.`,
		Example: `  compactx compact history.json --target-window 64000 -o small.json
  compactx compact session.jsonl --in-place --provider anthropic --model claude-haiku-4-5
  compactx compact - -o - --provider openai --base-url http://127.0.0.1:8080/v1 <history.json`,
		Args: withFile(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.inPlace && f.file.Output != "":
				return diag.New(diag.InvalidOption, "-o and --in-place exclude each other")
			case a.json && f.file.Output == file.Standard:
				return diag.New(diag.InvalidOption, "--json and -o - both want standard output")
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			return a.compact(cmd.Context(), args[0], &f)
		},
	}
	cmd.Flags().StringVarP(&f.file.Output, "output", "o", "", "write the compacted history here, and leave FILE alone")
	cmd.Flags().BoolVar(&f.file.Overwrite, "force", false, "let -o replace a file that is not an earlier result")
	cmd.Flags().BoolVar(&f.inPlace, "in-place", false, `change FILE; "compactx undo" puts it back`)
	cmd.Flags().BoolVar(&f.file.Closed, "closed", false, closedUsage)
	f.register(cmd)
	return cmd
}

func (a *app) compact(ctx context.Context, name string, f *compactFlags) error {
	go tokens.Load()
	opened, err := a.openToWrite(ctx, name, f.file)
	if err != nil {
		return err
	}
	var report compactReport
	id := opened.ID()
	if f.preview() {
		id = txn.PreviewID(id)
		report, err = a.transact(ctx, txn.Preview(f.windowed(opened)), opened, f)
	} else {
		err = opened.WhileIdle(ctx, func() error {
			report, err = a.transact(ctx, f.windowed(opened), opened, f)
			return err
		})
	}
	if report.Result.ID == uuid.Nil {
		_ = txn.Refuse(ctx, a.db, id, err) // the user is told of the refusal itself
	}
	// A run that was killed may have had a source that nobody will name again.
	if _, err := txn.Sweep(ctx, a.db); err != nil {
		a.logger().Warn("transactions of other sources stay open", "code", string(diag.CodeOf(err)))
	}

	report.conclude(err)
	switch {
	case a.json:
		return a.printOutcome(report, err)
	case err != nil:
		report.printFailure(a.stderr)
		return err
	case report.Checkpoint != "":
		fmt.Fprint(a.stdout, diag.Printable(report.Checkpoint), "\n\n")
		return report.print(a.stderr)
	case f.file.Output == file.Standard:
		return report.print(a.stderr)
	}
	return report.print(a.stdout)
}

// transact compacts src, which is opened as the engine is to see it.
func (a *app) transact(ctx context.Context, src txn.Source, opened source, f *compactFlags) (report compactReport, err error) {
	summarizer, err := f.summarizer(ctx, a, src)
	if err != nil {
		return report, err
	}
	engine, err := f.engine(ctx, a.db, summarizer, opened)
	if err != nil {
		return report, err
	}
	route, opts := summarizer.Route(), f.options(a)
	if engine.VisibleHistory {
		fmt.Fprintln(a.stderr, proof.Disclosure)
	}
	opts.RecallCommand = a.wayBack(opened.ID(), !opened.KeepsOriginals())
	bar := a.newProgress()
	defer bar.stop()
	opts.Observer, opts.OnWait = bar.observe, bar.wait

	report.Provider, report.Model = route.Provider, route.Model
	report.Result, err = engine.Compact(ctx, src, opts)
	switch _, stored := opened.(storedSource); {
	case err != nil && stored && !engine.VisibleHistory:
		err = offerPolicy(err, opened.ID())
	case err != nil:
	case report.Preview:
		report.Checkpoint = report.Result.Checkpoint
	case report.Committed():
		report.Resume = opened.Resume()
	default:
		err = opened.Copy(ctx) // whatever reads OUT next expects a history there
	}
	return report, err
}
