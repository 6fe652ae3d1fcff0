package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/store/file"
)

// A showReport is what show prints.
type showReport struct {
	Kind     string            `json:"kind"`
	Model    string            `json:"model,omitzero"`
	Window   int               `json:"window,omitzero"`
	Tokens   int               `json:"tokens"`
	Fill     float64           `json:"fill,omitzero"` // the share of the window
	Skipped  []int             `json:"skipped_lines,omitzero"`
	Head     []history.Message `json:"head"`
	Messages []history.Message `json:"messages"`
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show FILE",
		Short:   "Print the history that the model would be sent",
		Example: `  compactx show session.jsonl | less`,
		Args:    withFile(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			go tokens.Load()
			src, err := a.openSource(cmd.Context(), args[0], file.Options{})
			if err != nil {
				return err
			}
			h, err := sent(cmd.Context(), src)
			if err != nil {
				return err
			}
			report := showReport{src.Kind(), h.Model, h.Window, h.Tokens(), 0, h.Skipped, readable(h.Head), readable(h.Messages)}
			if h.Window > 0 {
				report.Fill = float64(report.Tokens) / float64(h.Window)
			}
			if a.json {
				return a.printJSON(report)
			}
			return report.print(a.stdout)
		},
	}
}

func sent(ctx context.Context, src source) (history.History, error) {
	if f, ok := src.(fileSource); ok {
		return f.Sent(ctx)
	}
	snapshot, err := src.Snapshot(ctx)
	return snapshot.History, err
}

// readable returns messages without their original bytes and their images' data.
func readable(messages []history.Message) []history.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		m.Raw, m.Parts = nil, slices.Clone(m.Parts)
		for j := range m.Parts {
			m.Parts[j].URL = ""
		}
	}
	return messages
}

func (r showReport) print(out io.Writer) error {
	w := bufio.NewWriterSize(out, 64<<10)
	var fill string
	if r.Window > 0 {
		fill = fmt.Sprintf("%.0f%% of its window", 100*r.Fill)
	}
	fmt.Fprintln(w, diag.Printable(list(r.Kind, r.Model, count(len(r.Messages), "message"), "about "+count(r.Tokens, "token"), fill)))
	if len(r.Skipped) > 0 {
		fmt.Fprintln(w, "Skipped "+describeSkipped(r.Skipped)+".")
	}
	for i, m := range slices.Concat(r.Head, r.Messages) {
		place := "head"
		if i >= len(r.Head) {
			place = fmt.Sprint("#", i-len(r.Head))
		}
		fmt.Fprintf(w, "\n%s %s\n", place, cell(string(m.Role)))
		for _, part := range m.Parts {
			if part.Kind != history.Text {
				fmt.Fprintf(w, "  [%s]\n", cell(describePart(part)))
			}
			printIndented(w, part.Text)
		}
	}
	return outputError(w.Flush())
}

func describePart(part history.Part) string {
	text := strings.Join(strings.Fields(string(part.Kind)+" "+part.Name+" "+part.CallID), " ")
	if part.Failed {
		text += ", failed"
	}
	return text
}

// printIndented prints history text so that none of it can pass for a heading of ours.
func printIndented(w io.StringWriter, text string) {
	for line := range strings.Lines(diag.Printable(text)) {
		for _, s := range [...]string{"    ", strings.TrimSuffix(line, "\n"), "\n"} {
			_, _ = w.WriteString(s) // a buffered writer reports its error when flushed
		}
	}
}
