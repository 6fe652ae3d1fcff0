package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/host/subagent/manager"
	"github.com/compactx/compactx/host/tools"
	"github.com/compactx/compactx/internal/agents/dshlogs"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// familyFlags are the flags of the commands that compact a session's children.
type familyFlags struct {
	engineFlags
	closed bool
}

func (a *app) subagentsCommand() *cobra.Command {
	var f familyFlags
	cmd := &cobra.Command{
		Use:   "subagents FILE [ID]",
		Short: "List a session's subagents, or compact one",
		Long: `List the direct children of a DSH session or a stored one. With an ID, compact
that child in place. It must be continuable, and have no unread input. With a
--provider and no --model, the summariser is the child's own model.`,
		Example: `  compactx subagents SESSION-ID
  compactx subagents SESSION-ID CHILD-ID
  compactx subagents session:lead reviewer --provider anthropic`,
		Args: checked(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			if len(args) == 1 {
				return a.listSubagents(cmd.Context(), args[0], &f)
			}
			return a.compactSubagent(cmd.Context(), args[0], args[1], &f)
		},
	}
	cmd.Flags().BoolVar(&f.closed, "closed", false, closedUsage)
	f.register(cmd)
	return cmd
}

// A subagentsReport is what subagents prints without an ID.
type subagentsReport struct {
	Children []subagent.Child `json:"children"`
}

func (a *app) listSubagents(ctx context.Context, name string, f *familyFlags) error {
	parent, err := a.openParent(ctx, name)
	if err != nil {
		return err
	}
	family, err := a.openFamily(ctx, parent, f)
	if err != nil {
		return err
	}
	defer family.close()
	children, err := family.Compactor.Children(ctx, family.Caller)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(subagentsReport{children})
	}
	t := newTable(a.stdout)
	if len(children) == 0 {
		t.row("The session has no subagents.")
		return t.flush()
	}
	t.row("ID", "MODE", "STATE", "LABEL")
	for _, child := range children {
		t.row(child.ID, cmp.Or(string(child.Mode), "unknown"), string(child.State), child.Label)
	}
	return t.flush()
}

// A subagentReport is what subagents prints with an ID.
type subagentReport struct {
	Outcome       subagent.Outcome `json:"outcome"`
	Target        string           `json:"target_session_id"`
	SummarySeq    int64            `json:"summary_seq"`
	ReplacedItems int              `json:"replaced_items"`

	compactReport `json:",inline"`
}

func (a *app) compactSubagent(ctx context.Context, name, id string, f *familyFlags) error {
	if _, err := a.openStore(ctx); err != nil {
		return err
	}
	parent, err := a.openParent(ctx, name)
	if err != nil {
		return err
	}
	bar := a.newProgress()
	f.opts.Observer, f.opts.OnWait = bar.observe, bar.wait
	family, err := a.openFamily(ctx, parent, f)
	if err != nil {
		bar.stop()
		return err
	}
	defer family.close()
	result, err := family.Compactor.Compact(ctx, family.Caller, id)
	bar.stop()

	report := subagentReport{result.Outcome, result.Target, result.SummarySeq, result.ReplacedItems, compactReport{Result: result.Transaction}}
	report.conclude(err)
	if a.json {
		return a.printOutcome(report, err)
	}
	report.printFailure(a.stderr)
	if err == nil || report.Committed() { // a child that could not be put away was compacted all the same
		result.Failure = nil
		fmt.Fprintln(a.stdout, result)
	}
	return err
}

// openParent opens FILE as a session that is read again and again.
func (a *app) openParent(ctx context.Context, name string) (source, error) {
	if name != file.Standard {
		parent, err := a.openSource(ctx, name, file.Options{})
		if f, ok := parent.(fileSource); err != nil || !ok || f.InPlace() {
			return parent, err
		}
	}
	return nil, diag.New(diag.InvalidOption, "a stream is not a session").WithHint("Name a session's file, its ID, or session:NAME.")
}

// A family is a session and the way to its children.
type family struct {
	tools.Family
	agents *manager.Manager // nil for DSH
}

// openFamily returns diag.ListingUnavailable for a file of any agent but DSH.
func (a *app) openFamily(ctx context.Context, parent source, f *familyFlags) (family, error) {
	var (
		opened family
		config subagent.Config
	)
	if stored, ok := parent.(storedSource); ok {
		opened.agents, opened.Caller = manager.New(a.db, manager.Options{}), subagent.Named(stored.Name())
		opened.Open = func(ctx context.Context, id string) (txn.Archive, error) { return a.db.OpenSession(ctx, id) }
		config = opened.agents.Config()
		config.Agents = nil // they run in other processes, if at all
	} else {
		logs, err := dshlogs.Open(parent.ID(), dshlogs.Options{KeepDir: a.keepDir(), Closed: f.closed})
		if err != nil {
			return opened, err
		}
		opened.Caller, opened.Open, config = logs.Caller(), logs.Child, logs.Config()
	}
	var err error
	if config.Journal, err = a.readJournal(ctx); err != nil {
		return opened, err
	}
	config.Maintainer = flagged{config.Maintainer, a, f}
	config.Engine = func(ctx context.Context, route subagent.Route) (txn.Summarizer, txn.Options, error) {
		summarizer, err := f.summarizer(ctx, a, txn.NewSlice("", history.History{Model: route.Model, Window: route.Window}))
		return summarizer, f.options(a), err
	}
	opened.Sessions = config.Sessions
	opened.Compactor, err = subagent.New(config)
	return opened, err
}

// close ends what is left. What does not end in time can commit nothing.
func (f family) close() {
	_ = f.Compactor.Close()
	if f.agents != nil {
		_ = f.agents.Close()
	}
}

// flagged applies the flags to each child, as compact does to its FILE.
type flagged struct {
	subagent.Maintainer
	app   *app
	flags *familyFlags
}

func (m flagged) Maintain(ctx context.Context, child subagent.Restoration, job subagent.Job) error {
	return m.Maintainer.Maintain(ctx, child, func(ctx context.Context, target subagent.Target) {
		id := target.Source.ID()
		target.RecallCommand = m.app.wayBack(id, strings.HasPrefix(id, sqlstore.SessionPrefix))
		if archive, ok := target.Source.(txn.Archive); ok {
			target.Source = m.flags.windowed(archive)
		}
		if target.VisibleHistory = target.VisibleHistory || m.flags.visibleHistory; target.VisibleHistory {
			fmt.Fprintln(m.app.stderr, proof.Disclosure)
		}
		job(ctx, target)
	})
}
