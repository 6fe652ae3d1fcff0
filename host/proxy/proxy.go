// Package proxy makes an agent's own compaction work at any size.
//
// A [Proxy] stands between agents and one provider, and passes everything
// through but a compaction request that is too large for one call. That one it
// summarises in segments, as a journaled transaction. It then sends the agent's
// own request with the summaries in place of the history, and answers with that
// reply and the user's own words.
package proxy

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

const (
	// queueFactor is how many compactions may wait for each that may run.
	queueFactor = 4
	// maxInflating is how many bodies are decompressed at once.
	maxInflating = 4

	headerTimeout = 30 * time.Second
	// farewell is the time that cancelled compactions have to tell their clients.
	farewell = time.Second
)

// A Proxy is an [http.Handler].
type Proxy struct {
	config   Config
	upstream *url.URL
	via      string // names this proxy in what it sends
	reverse  httputil.ReverseProxy
	metrics  *metrics
	watch    watch
	memory   budget

	admitted, running, inflating slots

	life context.Context // ends at Close
	end  context.CancelFunc
	mu   sync.Mutex // orders the start of work with the end of life
	work sync.WaitGroup
}

// New returns a proxy, once it has closed the transactions that a proxy which
// crashed left open in the journal. Call Close when it has served.
func New(ctx context.Context, config Config) (*Proxy, error) {
	config, err := config.filled()
	if err != nil {
		return nil, err
	}
	upstream, err := parseUpstream(config.Upstream)
	if err != nil {
		return nil, err
	}
	if _, err := txn.Sweep(ctx, config.Journal); err != nil {
		return nil, err
	}
	p := &Proxy{
		config: config, upstream: upstream, via: "1.1 compactx-" + rand.Text()[:12],
		memory:    budget{limit: int64(config.MaxMemoryBytes)},
		admitted:  make(slots, (1+queueFactor)*config.MaxCompactions),
		running:   make(slots, config.MaxCompactions),
		inflating: make(slots, maxInflating),
		watch:     watch{measuring: make(slots, maxMeasuring), conversations: map[uint64]conversation{}},
	}
	if p.metrics, err = newMetrics(ctx, p.admitted, &p.memory); err != nil {
		return nil, err
	}
	p.life, p.end = context.WithCancel(context.WithoutCancel(ctx))
	p.reverse = p.newReverse()
	config.Logger.InfoContext(ctx, "proxy settings", "upstream", upstream.Host, "window", config.Limits.Window, "fill_ratio", config.FillRatio,
		"max_body_bytes", config.Limits.MaxBodyBytes, "max_memory_bytes", config.MaxMemoryBytes, "visible_history", config.VisibleHistory)
	return p, nil
}

// Close cancels the compactions under way, and returns when their transactions
// have closed. Afterwards the proxy makes no use of the journal.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.work.Wait()
	if t, ok := p.reverse.Transport.(*http.Transport); ok && p.config.Transport == nil {
		t.CloseIdleConnections()
	}
}

// spawn starts work that Close waits for, unless the proxy is closed.
func (p *Proxy) spawn(work func()) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	p.work.Go(work)
	return true
}

// Serve serves on l until ctx is done. It then accepts nothing new, gives the
// requests under way up to drain to finish, and closes the proxy.
func (p *Proxy) Serve(ctx context.Context, l net.Listener, drain time.Duration) error {
	server := &http.Server{Handler: p, ReadHeaderTimeout: headerTimeout, ErrorLog: p.reverse.ErrorLog}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		p.Close()
		return diag.Wrap(err, diag.ListenFailed, "%s", l.Addr())
	case <-ctx.Done():
	}
	wait := func(limit time.Duration) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		_ = server.Shutdown(ctx) // what outlasts it is cut off
	}
	p.config.Logger.InfoContext(ctx, "draining", "compactions", len(p.admitted), "at_most", drain)
	wait(drain)
	p.Close()
	wait(farewell)
	return nil
}

// slots bound how much of some work is under way.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) tryTake() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s }
