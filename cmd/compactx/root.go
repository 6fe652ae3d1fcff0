package main

import (
	"cmp"
	"log/slog"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
)

// version is set by the release script. Other builds report their module's.
var version string

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "compactx",
		Short: "Compact an LLM agent's history as one durable transaction",
		Long: `compactx summarises a history of any size in bounded calls, then commits one
checkpoint, or fails with a named diagnostic and changes nothing.

FILE is a request body, an array or JSON Lines of messages (OpenAI Chat, OpenAI
Responses, Anthropic or the AI SDK), or a session of DSH, Claude Code, Codex or
pi. It may also be an ID from "compactx sessions", session:NAME for a session in
the store, or - for standard input.

Settings come from flags, then COMPACTX_* variables, then the config file.`,
		Example: `  compactx install                         # make each agent's own /compact use compactx
  compactx sessions                        # find the session that is stuck
  compactx compact SESSION-ID --in-place   # compact it, with no key and no network
  compactx undo SESSION-ID                 # change your mind`,
		Version:       cmp.Or(version, moduleVersion()),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          checked(cobra.NoArgs),
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },

		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.fillFlags(cmd) },
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)

	flags := root.PersistentFlags()
	flags.StringVar(&a.store, "store", "", "the journal: a SQLite file or a postgres:// URL (default: compactx/journal.db in your state folder)")
	flags.StringVar(&a.config, "config", "", "the config file (default: compactx/config.toml in your config folder)")
	flags.BoolVar(&a.json, "json", false, "print one JSON object, on failure too")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log each transition to standard error")
	settings(flags, "store", "json", "verbose")

	root.AddCommand(
		a.installCommand(),
		a.uninstallCommand(),
		a.adapterCommand(),
		a.compactCommand(),
		a.fitCommand(),
		a.planCommand(),
		a.showCommand(),
		a.sessionsCommand(),
		a.undoCommand(),
		a.recallCommand(),
		a.subagentsCommand(),
		a.mcpCommand(),
		a.auditCommand(),
		a.recoverCommand(),
		a.purgeCommand(),
		a.policyCommand(),
		a.proxyCommand(),
		a.explainCommand(),
	)
	return root
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}

// checked gives a mistake in a command's arguments its diagnostic.
func checked(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageError(cmd, err)
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return diag.New(diag.InvalidOption, "%v", err).WithHint("See `%s --help`.", cmd.CommandPath())
}

// logger returns the log that --verbose asks for, or one that discards.
func (a *app) logger() *slog.Logger {
	if !a.verbose {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
