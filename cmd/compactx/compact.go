package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/provider/extractive"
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
		Args: checked(cobra.ExactArgs(1)),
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
	cmd.Flags().BoolVar(&f.inPlace, "in-place", false, `change FILE; "compactx undo" puts it back`)
	cmd.Flags().BoolVar(&f.file.Closed, "closed", false, closedUsage)
	f.register(cmd)
	return cmd
}

func (a *app) compact(ctx context.Context, name string, f *compactFlags) error {
	go tokens.Load()
	opened, err := a.openSource(ctx, name, f.file)
	if err != nil {
		return err
	}
	defer opened.Close()
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	var src txn.Source = f.windowed(opened)
	if f.preview() {
		src = txn.Preview(src)
	} else if err := opened.Claim(ctx); err != nil {
		return err
	}
	summarizer, err := f.summarizer(ctx, a, src, false)
	if err != nil {
		return err
	}
	engine, err := txn.New(db, summarizer)
	if err != nil {
		return err
	}
	if f.visibleHistory {
		fmt.Fprintln(a.stderr, proof.Disclosure)
	}
	opts, bar := f.options(a, src, summarizer.Route()), a.newProgress()
	opts.Observer = bar.observe
	result, err := engine.Compact(ctx, src, opts)
	bar.stop()
	if err == nil && result.ID == uuid.Nil && f.file.Output != "" {
		err = opened.Copy(ctx) // whatever reads OUT next expects a history there
	}
	// A run that was killed may have had a source that nobody will name again.
	if _, err := txn.Sweep(ctx, db); err != nil {
		opts.Logger.Warn("transactions of other sources stay open", "code", string(diag.CodeOf(err)))
	}

	report := newCompactReport(result, err)
	report.Provider, report.Model, report.Preview = summarizer.Route().Provider, summarizer.Route().Model, f.preview()
	if report.Preview {
		report.Checkpoint = result.Checkpoint
	} else if err == nil {
		report.Resume = opened.Resume()
	}
	switch {
	case a.json:
		return a.printOutcome(report, err)
	case err != nil:
		return report.printFailure(a.stderr, err)
	case report.Checkpoint != "":
		fmt.Fprint(a.stdout, diag.Printable(report.Checkpoint), "\n\n")
		return report.print(a.stderr)
	case f.file.Output == file.Standard:
		return report.print(a.stderr)
	}
	return report.print(a.stdout)
}

// nothingToDo stands for the state of a transaction that had no need to open.
const nothingToDo fsm.State = "nothing-to-do"

// A compactReport is what compact prints.
type compactReport struct {
	ID         string `json:"id"` // empty if no transaction opened
	txn.Result `json:",inline"`
	Provider   string `json:"provider,omitzero"`
	Model      string `json:"model,omitzero"`
	Preview    bool   `json:"preview,omitzero"` // the commit was to a copy, which is gone
	Checkpoint string `json:"checkpoint,omitzero"`
	Resume     string `json:"resume,omitzero"`

	failureReport `json:",inline"`
}

func newCompactReport(result txn.Result, err error) compactReport {
	report := compactReport{Result: result, failureReport: describeFailure(err)}
	if result.ID != uuid.Nil {
		report.ID = result.ID.String()
	}
	if result.State == "" {
		report.State = nothingToDo
	}
	return report
}

func (r compactReport) print(w io.Writer) error {
	t := newTable(w)
	if r.State == nothingToDo {
		t.row("Nothing to do: the history takes " + count(r.TokensBefore, "token") + ", and has too little before the part that is kept.")
		return t.flush()
	}
	verb := "Committed"
	if r.Preview {
		verb = "Preview of"
	}
	t.row(verb + " " + r.ID)
	t.row("  tokens", fmt.Sprintf("%s -> %s (%s replaced)", number(r.TokensBefore), number(r.TokensAfter), count(r.ReplacedMessages, "message")))
	summarizer := r.Provider + " " + r.Model
	if r.Provider == extractive.Name {
		summarizer = "extractive (quoted by rule, with no model)"
	}
	for _, row := range [][2]string{
		{"summary", list(summarizer, count(r.Calls, "call"), some(r.Reused, "summary", " reused"))},
		{"usage", describeSpend(r.Usage, r.Cost)},
		{"pinned", list(some(r.Pinned.Typed, "typed message", ""), some(r.Pinned.Files, "file name", ""))},
		{"gave way", list(some(r.Pinned.Shortened, "long message", " shortened"), some(r.Pinned.TypedDropped, "typed message", " left out"),
			some(r.Pinned.FilesDropped, "file name", " left out"))},
		{"unread", cmp.Or(describeUnread(r.Unread), "nothing")},
		{"removed", some(r.ThinkingRemoved, "block", " of signed thinking from the kept messages, which the provider would now reject")},
		{"resume", r.Resume},
	} {
		if row[1] != "" {
			t.row("  "+row[0], row[1])
		}
	}
	if r.Preview {
		t.row("Nothing was changed. To keep it, run again with -o OUT or --in-place.")
	}
	return t.flush()
}

// printFailure says where the history stands, ahead of the diagnostic, and returns err.
func (r compactReport) printFailure(w io.Writer, err error) error {
	if r.ID != "" && r.State == fsm.ClosedFailed {
		fmt.Fprintf(w, "Transaction %s failed after %s. The history is as it was.\n", r.ID, count(r.Calls, "call"))
	}
	return err
}
