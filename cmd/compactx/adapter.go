package main

import (
	"cmp"
	"context"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/tools"
	"github.com/compactx/compactx/host/tools/mcpserver"
	"github.com/compactx/compactx/internal/adapter"
	"github.com/compactx/compactx/internal/agents/codex"
	"github.com/compactx/compactx/internal/install"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/txn"
)

// adapterCommand is what installed adapters run. Its words are in users' settings, so they stay.
func (a *app) adapterCommand() *cobra.Command {
	var unconfigured error
	cmd := &cobra.Command{
		Use: "adapter", Hidden: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			a.reported = true              // standard output is the agent's, even with --json
			signal.Ignore(syscall.SIGPIPE) // an agent that quits must not leave a transaction open
			unconfigured = a.fillFlags(cmd)
		},
	}
	exchange := func(use string, serve func(context.Context, adapter.Request, *adapter.Output) error) *cobra.Command {
		return &cobra.Command{Use: use, RunE: func(cmd *cobra.Command, _ []string) error {
			out := adapter.NewOutput(a.stdout)
			req, err := adapter.ReadRequest(a.stdin)
			if err = cmp.Or(unconfigured, err); err == nil {
				err = serve(cmd.Context(), req, out)
			}
			if err != nil {
				out.Fail(explained(err))
			}
			return err
		}}
	}
	cmd.AddCommand(
		exchange("compact", a.compactForAgent),
		exchange("recall", a.recallForAgent),
		&cobra.Command{Use: "codex-hook", RunE: func(cmd *cobra.Command, _ []string) error {
			return adapter.Remind(cmd.Context(), a.stdin, a.stdout)
		}},
		&cobra.Command{Use: "codex-mcp CODEX_HOME", Args: checked(cobra.ExactArgs(1)), RunE: func(cmd *cobra.Command, args []string) error {
			return mcpserver.Serve(cmd.Context(), cmd.Root().Version, []tools.Tool{recallForCodex(args[0])}, a.stdin, a.stdout)
		}},
	)
	return cmd
}

func (a *app) compactForAgent(ctx context.Context, req adapter.Request, out *adapter.Output) error {
	go tokens.Load()
	journal, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	return adapter.Compact(ctx, journal, req, out, a.logger())
}

func (a *app) recallForAgent(ctx context.Context, req adapter.Request, out *adapter.Output) error {
	path, err := req.Path()
	if err != nil {
		return err
	}
	result := recallFrom(ctx, path, req.Arguments)
	if result.Err != nil {
		return result.Err
	}
	return out.Answer(result.Text)
}

// recallTool returns the tool for a history.
func recallTool(history txn.Archive) tools.Tool {
	set, _ := tools.New(tools.Config{History: history}) // which is all that it needs
	all := set.Tools()
	return all[slices.IndexFunc(all, func(t tools.Tool) bool { return t.Name == tools.Recall })]
}

func recallFrom(ctx context.Context, path string, arguments []byte) tools.Result {
	log, err := file.Open(path, file.Options{})
	if err != nil {
		return toolFailure(err)
	}
	return recallTool(log).Call(ctx, arguments)
}

// declaredTools are those that adapters declare to their models.
func declaredTools() map[string]install.Tool {
	recall := recallTool(new(file.Source))
	return map[string]install.Tool{recall.Name: {Description: recall.Description, Parameters: recall.InputSchema}}
}

// recallForCodex returns a tool that reads the log of whichever thread calls it.
func recallForCodex(folder string) tools.Tool {
	tool := recallTool(new(file.Source))
	tool.Call = func(ctx context.Context, arguments []byte) tools.Result {
		path := codex.ThreadLog(folder, mcpserver.Thread(ctx))
		if path == "" {
			return toolFailure(diag.New(diag.UnknownSession, "Codex has no log of the thread that is calling").WithHint("There is nothing to recall."))
		}
		return recallFrom(ctx, path, arguments)
	}
	return tool
}

func toolFailure(err error) tools.Result {
	return tools.Result{Text: explained(err), Err: diag.Of(err)}
}

// explained puts a failure and its hint on one line.
func explained(err error) string {
	failure := diag.Of(err)
	return failure.Error() + ". " + glossary.Reword(failure.Hint)
}
