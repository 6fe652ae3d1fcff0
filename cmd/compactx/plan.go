package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

func (a *app) planCommand() *cobra.Command {
	var f engineFlags
	cmd := &cobra.Command{
		Use:     "plan FILE",
		Short:   "Say what compact would do: sizes, segments, calls and cost",
		Long:    "Plan a compaction. No model is called and nothing is written.",
		Example: `  compactx plan history.json --provider openai --model gpt-5-mini`,
		Args:    withFile(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			return a.plan(cmd.Context(), args[0], &f)
		},
	}
	f.register(cmd)
	return cmd
}

// A planReport is what plan prints. A plan that would be refused has both parts.
type planReport struct {
	Kind          string `json:"kind"`
	txn.Plan      `json:",inline"`
	Calls         int `json:"calls"` // also when there are none
	failureReport `json:",inline"`
}

func (a *app) plan(ctx context.Context, name string, f *engineFlags) error {
	go tokens.Load()
	opened, err := a.openSource(ctx, name, file.Options{})
	if err != nil {
		return err
	}
	journal, err := a.readJournal(ctx)
	if err != nil {
		return err
	}

	src := f.windowed(opened)
	summarizer, err := f.summarizer(ctx, a, src)
	if err != nil {
		return err
	}
	engine, err := f.engine(ctx, journal, summarizer, opened)
	if err != nil {
		return err
	}
	plan, err := engine.Plan(ctx, src, f.options(a))
	report := planReport{opened.Kind(), plan, plan.Calls, describeFailure(err)}
	switch {
	case plan.Budget == 0: // it did not get as far as planning
		return err
	case a.json:
		return a.printOutcome(report, err)
	}
	return cmp.Or(report.print(a.stdout), err)
}

func (r planReport) print(w io.Writer) error {
	t := newTable(w)
	size := count(r.Tokens, "token")
	if r.TargetWindow > 0 {
		size += fmt.Sprintf(", %d%% of a window of %s", 100*r.Tokens/r.TargetWindow, number(r.TargetWindow))
	}
	t.row("history", r.Kind+", "+size)
	t.row("head", count(r.HeadTokens, "token")+", kept")
	for _, row := range [][2]string{{"stuck", describeCure(r.Stuck)}, {"skipped", describeSkipped(r.SkippedLines)}} {
		if row[1] != "" {
			t.row(row[0], row[1])
		}
	}
	if r.NothingToDo {
		t.row("span", list("none: there is nothing to do", shortfalls[r.Shortfall]))
		return t.flush()
	}
	t.row("span", list(count(r.SpanTokens, "token")+" in "+count(r.SpanMessages, "message"), "replaced"))
	t.row("tail", list(count(r.TailTokens, "token")+" in "+count(r.TailMessages, "message"), "kept"))
	for _, row := range [][2]string{{"left out", describeLeftOut(r.LeftOut, r.SpanTokens)}, {"unread", describeAllUnread(r.Unread, r.LeftOut)}} {
		if row[1] != "" {
			t.row(row[0], row[1])
		}
	}
	t.row("calls", list(fmt.Sprintf("%d of a budget of %d", r.Calls, r.Budget), r.Strategy+" on "+r.Provider, some(r.Reused, "summary", " reused")))
	if r.Cost != nil {
		t.row("cost", "about "+dollars(*r.Cost)+" at list price")
	}
	if len(r.Segments) > 0 {
		t.row()
		t.row("CALL", "PURPOSE", "MESSAGES", "TOKENS", "SIZE", "SENT AS")
	}
	for i, s := range r.Segments {
		t.row(number(i+1), string(s.Purpose), s.Range.String(), number(s.Size.Tokens), humanize.Bytes(uint64(s.Size.Bytes)), rendering(s.Replay))
	}
	if later := r.Calls - len(r.Segments); later > 0 {
		t.row("Then " + count(later, "more call") + ", planned as these finish.")
	}
	return t.flush()
}

func rendering(replay bool) string {
	if replay {
		return "replay"
	}
	return "transcript"
}
