package main

import (
	"log/slog"
	"net"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/provider"
)

// proxyFlags are the flags of the proxy command.
type proxyFlags struct {
	engineFlags
	config proxy.Config
	listen string
	drain  time.Duration
}

func (a *app) proxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL [--listen ADDR]",
		Short: "Make an agent's own /compact work at any size",
		Long: `Stand between agents and one provider. Everything passes through but a compaction
request that is too large for one call: that is summarised in segments, with the
agent's own model and credentials, and answered in the form that the agent expects.

It knows the compactions of DSH, Claude Code, Codex and pi. Any other client marks
its own with the header "X-Compactx: compact".

Its health check is ` + proxy.HealthPath + `, and its Prometheus metrics are at
` + proxy.MetricsPath + `. Every other path, such as /healthz or /metrics, is the provider's.`,
		Example: `  compactx proxy --upstream https://api.anthropic.com
  ANTHROPIC_BASE_URL=http://127.0.0.1:8787 claude`,
		Args: checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.proxy(cmd, &f) },
	}
	f.registerLimits(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.config.Upstream, "upstream", "", "the provider's URL, to which each request's path is added")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8787", "the address to listen on")
	flags.Float64Var(&f.config.FillRatio, "fill-ratio", proxy.DefaultFillRatio, "take over a compaction that is above this share of the window")
	flags.IntVar(&f.config.MaxCompactions, "max-compactions", proxy.DefaultMaxCompactions, "how many compactions to take over at once")
	flags.IntVar(&f.config.MaxRequestBytes, "max-request-bytes", proxy.DefaultMaxRequestBytes, "the largest request to examine, after decompression")
	flags.DurationVar(&f.config.KeepAlive, "keep-alive", proxy.DefaultKeepAlive, "how often a client that waits for a compaction is sent something")
	flags.DurationVar(&f.config.IdleTimeout, "idle-timeout", provider.DefaultIdleTimeout, "give a call up when its reply gets no further for this long")
	flags.DurationVar(&f.drain, "drain", 25*time.Second, "how long requests may go on after SIGTERM")
	flags.StringVar(&f.opts.Focus, "focus", "", "what the notes on each segment should give most room to")
	flags.BoolVar(&f.config.VisibleHistory, "visible-history", false, "leave encrypted reasoning out of every summary; what only it holds is lost")
	settings(flags, "upstream", "listen", "fill-ratio", "max-compactions", "max-request-bytes", "keep-alive", "idle-timeout", "drain", "focus")
	return cmd
}

func (a *app) proxy(cmd *cobra.Command, f *proxyFlags) error {
	ctx, config := cmd.Context(), f.config
	if config.Upstream == "" {
		return usageError(cmd, errors.New("--upstream is required"))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return diag.Wrap(err, diag.ListenFailed, "%s", f.listen)
	}
	defer listener.Close()
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	log := a.serverLogger()
	config.Journal, config.Limits, config.Effort, config.Options, config.Logger = db, f.limits, f.effort, f.opts, log
	config.RewordHint = proxyGlossary().Reword
	p, err := proxy.New(ctx, config)
	if err != nil {
		return err
	}
	url := "http://" + listener.Addr().String()
	log.InfoContext(ctx, "listening", "url", url)
	log.InfoContext(ctx, "the proxy's own paths; /healthz and /metrics go upstream", "health", url+proxy.HealthPath, "metrics", url+proxy.MetricsPath)
	log.InfoContext(ctx, "the journal keeps summaries until you run `compactx purge --older-than 7d` or the like")
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
		log.WarnContext(ctx, "other machines can reach the proxy, and their keys and histories come unencrypted")
	}
	return p.Serve(ctx, listener, f.drain)
}

// serverLogger returns the log of a command that runs until it is stopped.
func (a *app) serverLogger() *slog.Logger {
	var opts slog.HandlerOptions
	if a.verbose {
		opts.Level = slog.LevelDebug
	}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, &opts))
	}
	return slog.New(slog.NewTextHandler(a.stderr, &opts))
}
