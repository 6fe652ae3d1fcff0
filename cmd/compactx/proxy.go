package main

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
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
A subscription's token is never spent so: for those conversations, give a --provider.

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
	flags.IntVar(&f.config.MaxMemoryBytes, "max-memory-bytes", proxy.DefaultMaxMemoryBytes, "the memory that all requests together may hold; past it they are refused")
	flags.StringSliceVar(&f.config.AllowedHosts, "allow-host", nil, "names besides localhost by which a loopback address may be reached, or *")
	flags.StringSliceVar(&f.config.AllowedOrigins, "allow-origin", nil, "origins of web pages that may use a loopback address, or *")
	flags.StringVar(&f.provider, "provider", "", "the summariser for conversations on a subscription: extractive, openai, responses or anthropic (default: none)")
	flags.StringVar(&f.baseURL, "base-url", "", "that summariser's base URL, as its SDK takes it (default: OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or the vendor's)")
	flags.StringVar(&f.model, "model", "", "that summariser's model (default: a local server's own, or the conversation's)")
	flags.DurationVar(&f.config.KeepAlive, "keep-alive", proxy.DefaultKeepAlive, "how often a client that waits for a compaction is sent something")
	flags.DurationVar(&f.idleTimeout, "idle-timeout", provider.DefaultIdleTimeout, "give a call up when its reply gets no further for this long")
	flags.DurationVar(&f.drain, "drain", 25*time.Second, "how long requests may go on after SIGTERM")
	flags.StringVar(&f.opts.Focus, "focus", "", "what the notes on each segment should give most room to")
	flags.BoolVar(&f.config.VisibleHistory, "visible-history", false, "leave encrypted reasoning out of every summary; what only it holds is lost")
	settings(flags, "upstream", "listen", "fill-ratio", "max-compactions", "max-request-bytes", "max-memory-bytes",
		"allow-host", "allow-origin", "provider", "base-url", "model", "keep-alive", "idle-timeout", "drain", "focus")
	return cmd
}

func (a *app) proxy(cmd *cobra.Command, f *proxyFlags) error {
	ctx, config := cmd.Context(), f.config
	if config.Upstream == "" {
		return usageError(cmd, errors.New("--upstream is required"))
	}
	if f.provider != "" {
		if err := f.check(cmd); err != nil {
			return err
		}
		config.Separate = f.separate(a)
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
	config.IdleTimeout, config.RewordHint = f.idleTimeout, glossary.Reword
	p, err := proxy.New(ctx, config)
	if err != nil {
		return err
	}
	defer holdHeapNear(cmp.Or(config.MaxMemoryBytes, proxy.DefaultMaxMemoryBytes))()
	url := "http://" + listener.Addr().String()
	log.InfoContext(ctx, "listening", "url", url)
	log.InfoContext(ctx, "the proxy's own paths; /healthz and /metrics go upstream", "health", url+proxy.HealthPath, "metrics", url+proxy.MetricsPath)
	log.InfoContext(ctx, "the journal keeps summaries until you run `compactx purge --older-than 7d` or the like")
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
		log.WarnContext(ctx, "other machines can reach the proxy, and their keys and histories come unencrypted")
	}
	return p.Serve(ctx, listener, f.drain)
}

// separate returns the summariser for subscriptions. The flags' limits describe
// upstream's models, so it finds its own.
func (f *proxyFlags) separate(a *app) func(context.Context, history.Route) (txn.Summarizer, error) {
	own := engineFlags{provider: f.provider, baseURL: f.baseURL, model: f.model, effort: f.effort, idleTimeout: f.idleTimeout}
	return func(ctx context.Context, conversation history.Route) (txn.Summarizer, error) {
		return own.summarizer(ctx, a, txn.NewSlice("", history.History{Model: conversation.Model, Window: conversation.Window}))
	}
}

// holdHeapNear has the garbage collector keep the process near the proxy's budget, where
// it would let it grow to twice that. A lower GOMEMLIMIT stands.
func holdHeapNear(budget int) (restore func()) {
	const besideRequests = 128 << 20 // the tokenizer, the store and the runtime
	was := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(was, int64(budget)+besideRequests))
	return func() { debug.SetMemoryLimit(was) }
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
