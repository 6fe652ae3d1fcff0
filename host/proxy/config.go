package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/txn"
)

// The defaults of a [Config].
const (
	DefaultFillRatio       = 0.85
	DefaultMaxCompactions  = 4
	DefaultMaxRequestBytes = 128 << 20
	DefaultMaxMemoryBytes  = 512 << 20
	DefaultKeepAlive       = 5 * time.Second
)

// A Config describes a proxy. Only Upstream and Journal are required.
type Config struct {
	// Upstream is the URL that each request's path is appended to. If it ends
	// in /v1 and the path starts so, that counts once.
	Upstream string
	Journal  txn.Journal

	// Limits that are not zero hold for every model. A window that is zero is
	// asked of upstream, then of the catalogue, then learned from an overflow.
	Limits guard.Limits
	// FillRatio is the share of the window above which a compaction is taken
	// over. Too high costs a refused call, and too low costs needless segments.
	FillRatio float64
	// Options are those of each compaction. The proxy sets the ones that describe
	// the request and its result. With Fold, a MaxCalls of 0 means all that it allows.
	Options txn.Options
	// VisibleHistory grants every compaction what [proof.Disclosure] describes.
	VisibleHistory bool

	// MaxCompactions is how many are taken over at once. Four times as many may
	// wait, and each holds its request in memory.
	MaxCompactions int
	// MaxRequestBytes is the largest body that is examined, before and after
	// decompression. A larger one passes through, unless its headers say that it
	// is a compaction: that is refused.
	MaxRequestBytes int
	// MaxMemoryBytes is what all requests together may hold, those that pass through
	// included. Past it they are refused. One request may have three quarters of it, and
	// a compaction takes about four times its size. The garbage collector needs room
	// beside it: as much again, unless the process has a memory limit.
	MaxMemoryBytes int
	// KeepAlive is how often a client that waits for a compaction is sent something.
	KeepAlive time.Duration
	// These are those of [provider.Config], for the proxy's own calls.
	IdleTimeout time.Duration
	Effort      string

	// A request to a loopback address is refused if it names another Host, or comes from
	// a web page elsewhere. These are the exceptions: names with no port, and origins
	// such as "https://chat.example". "*" allows all.
	AllowedHosts, AllowedOrigins []string
	// Separate returns the summariser for a conversation that is paid for by a subscription,
	// whose token the proxy never spends. With nil, such a compaction is not taken over.
	Separate func(ctx context.Context, conversation history.Route) (txn.Summarizer, error)

	// Transport makes every request to upstream. Nil means one like
	// http.DefaultTransport, which asks for no compression of its own.
	Transport http.RoundTripper
	// Middleware wraps every transaction, as package telemetry does. It may be nil.
	Middleware func(txn.CompactFunc) txn.CompactFunc
	// Logger gets no history text and no credentials. Nil logs nothing.
	Logger *slog.Logger
	// RewordHint puts a diagnostic's hint in the words of the program that runs
	// the proxy, before a client or the log gets it. Nil leaves hints as they are.
	RewordHint func(hint string) string
}

// filled returns c with its defaults filled in, or what is wrong with it.
func (c Config) filled() (Config, error) {
	l := c.Limits
	switch {
	case c.Journal == nil:
		return c, diag.New(diag.InvalidOption, "a proxy needs a journal")
	case !(0 <= c.FillRatio && c.FillRatio <= 1):
		return c, diag.New(diag.InvalidOption, "the fill ratio is between 0 and 1")
	case min(l.Window, l.MaxInputTokens, l.MaxOutputTokens, l.MaxBodyBytes, l.SafetyTokens, c.MaxCompactions, c.MaxRequestBytes, c.MaxMemoryBytes) < 0,
		min(c.KeepAlive, c.IdleTimeout) < 0:
		return c, diag.New(diag.InvalidOption, "a size, count or time is negative")
	}
	if c.Options.Strategy == txn.Fold {
		c.Options.MaxCalls = cmp.Or(c.Options.MaxCalls, txn.MaxFoldCalls)
	}
	c.Options.Pacer = cmp.Or(c.Options.Pacer, new(txn.Pacer))
	c.Limits.MaxBodyBytes = cmp.Or(l.MaxBodyBytes, guard.DefaultBodyBytes)
	c.FillRatio = cmp.Or(c.FillRatio, DefaultFillRatio)
	c.MaxCompactions = cmp.Or(c.MaxCompactions, DefaultMaxCompactions)
	c.MaxRequestBytes = min(cmp.Or(c.MaxRequestBytes, DefaultMaxRequestBytes), document.MaxBytes)
	c.MaxMemoryBytes = cmp.Or(c.MaxMemoryBytes, DefaultMaxMemoryBytes)
	c.KeepAlive = cmp.Or(c.KeepAlive, DefaultKeepAlive)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, cmp.Or(c.checkAllowed(), c.Options.Validate())
}

// threshold returns the most tokens that a request may hold and be left alone.
func (c Config) threshold(l guard.Limits) int {
	if l.Window == 0 || l.Window == guard.Unlimited {
		return cmp.Or(l.MaxInputTokens, guard.Unlimited)
	}
	return min(int(math.Round(c.FillRatio*float64(l.Window))), cmp.Or(l.MaxInputTokens, guard.Unlimited))
}

// smallBytes is a body that fits any model and any relay that an agent can use.
const smallBytes = 8 << 10

// worthMeasuring reports whether a body could be over the threshold, without
// asking upstream. No token is shorter than a byte.
func (c Config) worthMeasuring(bytes int) bool {
	return bytes > min(smallBytes, c.threshold(c.Limits))
}

// parseUpstream's errors do not quote the URL, which may hold a secret.
func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, diag.New(diag.InvalidOption, "the upstream must start with http:// or https:// and name a host")
	case u.User != nil:
		return nil, diag.New(diag.InvalidOption, "the upstream names a user, but each caller brings its own credentials")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u, nil
}
