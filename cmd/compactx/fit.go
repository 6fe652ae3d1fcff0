package main

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// A fitReport is what fit prints.
type fitReport struct {
	compactReport `json:",inline"`
	Source        string         `json:"source,omitzero"` // from which recall finds what was replaced
	Window        int            `json:"window"`
	Unseen        int            `json:"unseen,omitzero"`
	History       jsontext.Value `json:"history,omitzero"`
}

func (a *app) fitCommand() *cobra.Command {
	var f engineFlags
	var above float64
	cmd := &cobra.Command{
		Use:   "fit",
		Short: "Compact the messages on standard input if they need it, for a host in any language",
		Long: `Read a request body or an array of messages, and print one JSON object with the
history to send and the result. Call it before every request: it compacts only above
a share of the window, and keeps what the model has yet to read.`,
		Example: `  compactx fit --target-window 128000 --above 0.8 <messages.json`,
		Args:    checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.json = true
			if above <= 0 || above > 1 {
				return diag.New(diag.InvalidOption, "--above is a share of the window, over 0 and up to 1")
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			report, err := a.fit(cmd.Context(), &f, above)
			report.conclude(err)
			return a.printOutcome(report, err)
		},
	}
	cmd.Flags().Float64Var(&above, "above", 0.85, "the share of the window above which to compact")
	settings(cmd.Flags(), "above")
	f.register(cmd)
	return cmd
}

// fit is a host's BeforeRequest, on a history that lives in another program.
func (a *app) fit(ctx context.Context, f *engineFlags, above float64) (report fitReport, err error) {
	go tokens.Load()
	journal, err := a.openStore(ctx)
	if err != nil {
		return report, err
	}
	src := &piped{keepDir: a.keepDir()}
	if err := src.read(a.stdin); err != nil {
		return report, err
	}
	if _, err := src.Snapshot(ctx); err != nil {
		return report, err
	}
	policy := host.Policy{Window: f.opts.TargetWindow, Threshold: above, Options: f.opts}
	policy.Options.TargetWindow = 0
	summarizer, err := f.summarizer(ctx, a, src)
	if err != nil {
		return report, err
	}
	h, err := host.New(host.Config{
		Journal: journal, Policy: policy, Logger: a.logger(),
		Resolve: func(context.Context, txn.Source, string) (txn.Summarizer, error) { return summarizer, nil },
	})
	if err != nil {
		return report, err
	}
	agent := h.Agent(f.windowed(src))
	agent.VisibleHistory = func(context.Context) (bool, error) { return f.visibleHistory, nil }
	request, err := agent.BeforeRequest(ctx)
	if errors.Is(err, diag.WindowUnknown) {
		err = diag.Of(err).WithHint("Add --target-window.")
	}
	if err != nil {
		return report, err
	}
	report.Result, report.Window, report.Unseen = request.Compaction, request.Window, request.Unseen
	report.TokensBefore, report.TokensAfter = cmp.Or(report.TokensBefore, request.Tokens), request.Tokens
	if report.Committed() {
		report.Source = src.ID()
	}
	report.Provider, report.Model = summarizer.Route().Provider, summarizer.Route().Model
	if report.History, err = src.content(ctx); err == nil && request.Failure != nil {
		err = request.Failure
	}
	return report, err
}

// A piped source is a stream that reads as its result once it has been compacted.
type piped struct {
	*file.Source
	id      string
	keepDir string
	written bytes.Buffer
}

func (p *piped) read(r io.Reader) (err error) {
	if p.Source, err = file.Open(file.Standard, file.Options{Stdin: r, Output: file.Standard, Stdout: &p.written, KeepDir: p.keepDir}); err == nil {
		p.id = cmp.Or(p.id, p.Source.ID())
	}
	return err
}

func (p *piped) ID() string { return p.id }

func (p *piped) Apply(ctx context.Context, r history.Replacement) error {
	if err := p.Source.Apply(ctx, r); err != nil {
		return err
	}
	return p.read(&p.written)
}

// content returns the history as it now is, in the shape in which it came.
func (p *piped) content(ctx context.Context) (jsontext.Value, error) {
	if err := p.Copy(ctx); err != nil {
		return nil, err
	}
	content := jsontext.Value(bytes.TrimPrefix(p.written.Bytes(), []byte("\uFEFF")))
	if !content.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return nil, diag.New(diag.InvalidOption, "fit takes one request body or one array").WithHint("For JSON Lines or a session, use `compactx compact`.")
	}
	return content, nil
}
