package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/cockroachdb/errors"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/host/tools"
	"github.com/compactx/compactx/host/tools/mcpserver"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// mcpCommand has no --closed: the agent that starts it is running, and nobody
// can say in advance which sessions it will load.
func (a *app) mcpCommand() *cobra.Command {
	var f familyFlags
	cmd := &cobra.Command{
		Use:   "mcp FILE",
		Short: "Give a session's model tools to recall, and to compact subagents",
		Long: `Serve MCP on standard input and output, for the one session that FILE names.
Its model can search what compaction replaced and, in a DSH session or a stored
one, list and compact its direct children. It can reach no other session.`,
		Example: `  claude --resume ID --mcp-config '{"mcpServers": {"compactx": {"command": "compactx", "args": ["mcp", "ID"]}}}'`,
		Args:    checked(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.reported = true // standard output is the protocol's, even with --json
			if f.visibleHistory {
				return diag.New(diag.InvalidOption, "--visible-history is for one compaction, and a model may ask for many").
					WithHint("`compactx policy` gives a stored session standing consent.")
			}
			if err := f.check(cmd); err != nil {
				return err
			}
			return a.serveTools(cmd.Context(), args[0], cmd.Root().Version, &f)
		},
	}
	f.register(cmd)
	_ = cmd.Flags().MarkHidden("visible-history")
	return cmd
}

func (a *app) serveTools(ctx context.Context, name, version string, f *familyFlags) (err error) {
	if err := f.opts.Validate(); err != nil {
		return err
	}
	if _, err := a.openStore(ctx); err != nil {
		return err
	}
	caller, err := a.openParent(ctx, name)
	if err != nil {
		return err
	}
	config := tools.Config{History: f.windowed(caller)}
	switch family, err := a.openFamily(ctx, caller, f); {
	case err == nil:
		defer family.close()
		config.Family = &family.Family
	case !errors.Is(err, diag.ListingUnavailable):
		return err
	default: // a file that is no history is refused now, while a person is looking
		if _, err := caller.Snapshot(ctx); err != nil {
			return err
		}
	}
	draining := context.WithoutCancel(ctx)
	// A file is never compacted under the agent that is calling; a stored session can be.
	if session, ok := caller.(storedSource); ok {
		h, invalid := a.ownHost(f)
		if invalid != nil {
			return invalid
		}
		defer func() { err = errors.CombineErrors(err, h.Shutdown(draining)) }()
		config.Agent = new(h.Agent(ownSession{session.Session, config.History}))
	}
	set, err := tools.New(config)
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // a client that dies must not cut the drain short
	err = mcpserver.Serve(ctx, version, set.Tools(), a.stdin, a.stdout)
	return errors.CombineErrors(err, set.Close(draining))
}

// An ownSession has the window that compact would give it, and is still all that
// a session is to a host.
type ownSession struct {
	*sqlstore.Session
	windowed txn.Source
}

func (s ownSession) Snapshot(ctx context.Context) (txn.Snapshot, error) {
	return s.windowed.Snapshot(ctx)
}

// ownHost returns the host that compacts the caller's own history.
func (a *app) ownHost(f *familyFlags) (*host.Host, error) {
	policy := host.Policy{Window: f.opts.TargetWindow, Options: f.opts}
	policy.Options.TargetWindow, policy.Options.RecallTool = 0, tools.Recall
	return host.New(host.Config{
		Journal: a.db, Policy: policy, Logger: a.logger(),
		Resolve: func(ctx context.Context, src txn.Source, _ string) (txn.Summarizer, error) {
			return f.summarizer(ctx, a, src)
		},
	})
}
