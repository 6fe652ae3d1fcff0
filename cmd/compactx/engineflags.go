package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/runner"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

var providers = []string{extractive.Name, string(provider.OpenAI), string(provider.Responses), string(provider.Anthropic)}

// engineFlags are the flags of every command that compacts.
type engineFlags struct {
	provider, baseURL, model, effort string
	idleTimeout                      time.Duration
	limits                           guard.Limits

	opts           txn.Options
	keepTokens     int
	visibleHistory bool
}

func (f *engineFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.provider, "provider", extractive.Name, "the summariser: extractive (no model, no network), openai, responses or anthropic")
	flags.StringVar(&f.baseURL, "base-url", "", "the provider's base URL, as its SDK takes it (default: OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or the vendor's)")
	flags.StringVar(&f.model, "model", "", "the summariser's model (default: a local server's own, or the history's)")
	flags.DurationVar(&f.idleTimeout, "idle-timeout", provider.DefaultIdleTimeout, "give a call up when its reply gets no further for this long")
	f.registerLimits(cmd)

	flags.IntVar(&f.opts.TargetWindow, "target-window", 0, "the window that the result must fit (default: the session's, or the summariser's)")
	flags.IntVar(&f.keepTokens, "keep-tokens", 0, "how much of the end to keep verbatim (default: a fifth of the messages, up to 16% of the target window and 32000)")
	flags.IntVar(&f.opts.PinTokens, "pin-tokens", 0, "room for the user's own words, the plan, tasks and files (default: a share of the checkpoint's)")
	flags.StringVar(&f.opts.Focus, "focus", "", "what the summary should give most room to")
	flags.StringVar(&f.opts.Directive, "directive", "", "your own instruction for the call that writes the summary")
	flags.BoolVar(&f.visibleHistory, "visible-history", false, "this once, leave encrypted reasoning out of the summary; what only it holds is lost")
	settings(flags, "provider", "base-url", "model", "idle-timeout", "target-window", "keep-tokens", "pin-tokens", "focus", "directive")
	_ = cmd.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(providers, cobra.ShellCompDirectiveNoFileComp))
}

// registerLimits adds the flags that bound the calls, whoever they go to.
func (f *engineFlags) registerLimits(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.limits.Window, "context-window", 0, "the summariser's window, in tokens (default: ask the provider, then the catalogue)")
	flags.IntVar(&f.limits.MaxInputTokens, "max-input-tokens", 0, "the summariser's limit on input, if it is below its window")
	flags.IntVar(&f.limits.MaxOutputTokens, "max-output-tokens", 0, "the summariser's limit on output")
	flags.IntVar(&f.limits.MaxBodyBytes, "max-body-bytes", 0, "the largest request body to send (default: 4000000)")
	flags.IntVar(&f.opts.SummaryTokens, "summary-tokens", 0, "the output cap of a call (default: 8192, 25000 for a model that reasons, or a quarter of a small window)")
	flags.StringVar((*string)(&f.opts.Strategy), "strategy", string(txn.Tree), "tree: in parallel, with retries; fold: in sequence, with none")
	flags.IntVar(&f.opts.MaxCalls, "max-calls", 0, "a ceiling on calls, failed ones included (default: twice what the plan needs, and at least 16)")
	flags.StringVar(&f.effort, "effort", "", "how hard the model should reason, in its provider's words (default: low, where it can be set)")
	flags.IntVar(&f.opts.Concurrency, "concurrency", 0, "how many calls to make at once (default: 12)")
	flags.IntVar(&f.opts.Retries, "retries", 0, "how often to ask again for a reply that is empty, cut off or no summary (default: 2)")
	flags.IntVar(&f.opts.Halvings, "halvings", 0, "how often to halve a segment that still gets no summary (default: 2)")
	flags.BoolVar(&f.opts.SendRepeats, "send-repeats", false, "send repeated lines of tool results in full, not as references")
	flags.BoolVar(&f.opts.IgnoreCounts, "ignore-counts", false, "the provider's counts of input are wrong; input that it drops then goes unnoticed")
	settings(flags, "context-window", "max-input-tokens", "max-output-tokens", "max-body-bytes", "summary-tokens",
		"strategy", "effort", "max-calls", "retries", "halvings", "concurrency", "send-repeats", "ignore-counts")
	strategies := []string{string(txn.Tree), string(txn.Fold)}
	_ = cmd.RegisterFlagCompletionFunc("strategy", cobra.FixedCompletions(strategies, cobra.ShellCompDirectiveNoFileComp))
}

// check finds mistakes in the flags, and finishes f.opts.
func (f *engineFlags) check(cmd *cobra.Command) error {
	l := f.limits
	switch {
	case !slices.Contains(providers, f.provider):
		return diag.New(diag.InvalidOption, "--provider is one of %s", list(providers...))
	case min(l.Window, l.MaxInputTokens, l.MaxOutputTokens, l.MaxBodyBytes, f.keepTokens) < 0:
		return diag.New(diag.InvalidOption, "a size is negative")
	case cmd.Flags().Changed("max-calls") && f.opts.MaxCalls == 0:
		return diag.New(diag.InvalidOption, "--max-calls is at least 1").WithHint("`compactx plan` makes no call.")
	case f.provider == extractive.Name && cmd.Flags().Changed("base-url") && !cmd.Flags().Changed("provider"):
		return diag.New(diag.InvalidOption, "--base-url needs a --provider").WithHint("Add --provider openai, responses or anthropic.")
	}
	if f.opts.PinTokens == 0 && cmd.Flags().Changed("pin-tokens") {
		f.opts.PinTokens = 1 // in which nothing fits
	}
	for name, count := range map[string]*int{"retries": &f.opts.Retries, "halvings": &f.opts.Halvings} {
		if *count == 0 && cmd.Flags().Changed(name) {
			*count = txn.Never
		}
	}
	f.opts.KeepTokens = f.keepTokens
	if f.keepTokens == 0 && cmd.Flags().Changed("keep-tokens") {
		f.opts.KeepTokens = txn.KeepNothing
	}
	return nil
}

// summarizer returns the summariser for src.
func (f *engineFlags) summarizer(ctx context.Context, a *app, src txn.Source) (txn.Summarizer, error) {
	if f.provider == extractive.Name {
		return extractive.Summarizer{Limits: f.limits}, nil
	}
	snapshot, err := src.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	config := provider.Config{
		Protocol: provider.Protocol(f.provider), BaseURL: f.baseURL, Model: f.model,
		Effort: f.effort, Limits: f.limits, LearnWindow: true, IdleTimeout: f.idleTimeout,
		Conversation: history.Route{Model: snapshot.History.Model, Window: snapshot.History.Window},
	}
	return provider.New(ctx, config.WithEnv(a.getenv))
}

// engine returns the way to run one transaction on src.
func (f *engineFlags) engine(ctx context.Context, journal txn.Journal, summarizer txn.Summarizer, src source) (runner.Runner, error) {
	r := runner.Runner{Journal: journal, Summarizer: summarizer, VisibleHistory: f.visibleHistory}
	stored, ok := src.(storedSource)
	if !ok || r.VisibleHistory {
		return r, nil
	}
	status, err := stored.Status(ctx)
	r.VisibleHistory = status.VisibleHistory
	return r, err
}

// options returns the options that the flags give.
func (f *engineFlags) options(a *app) txn.Options {
	opts := f.opts
	opts.Asked, opts.Logger = true, a.logger()
	return opts
}

// windowed returns src, made to give its model's window from the catalogue
// unless the flags have named a window.
func (f *engineFlags) windowed(src txn.Archive) txn.Archive {
	if f.limits.Window > 0 || f.opts.TargetWindow > 0 {
		return src
	}
	return catalogued{src}
}

// A catalogued source looks up the window of a history that names only its model.
type catalogued struct{ txn.Archive }

func (c catalogued) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	snapshot, err := c.Archive.Snapshot(ctx)
	if h := &snapshot.History; h.Model != "" && h.Window == h.Counts.Refused { // it is unknown, or only a bound
		model, _ := provider.Lookup(h.Model)
		h.Window = h.WindowOr(model.Window)
	}
	return snapshot, err
}
