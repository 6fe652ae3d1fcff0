package provider

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/wire"
)

// A Protocol is an API that a server speaks. Each has the name of its history.Format.
type Protocol string

// The protocols.
const (
	OpenAI    Protocol = "openai"    // Chat Completions
	Responses Protocol = "responses" // OpenAI's Responses
	Anthropic Protocol = "anthropic" // Messages
)

const (
	openAIBaseURL    = "https://api.openai.com/v1"
	anthropicBaseURL = "https://api.anthropic.com"
	anthropicVersion = "2023-06-01"
)

// DefaultIdleTimeout allows for a model that reasons, or reads a long prompt,
// before it sends a byte.
const DefaultIdleTimeout = 5 * time.Minute

// A Config says which model to call, and how.
type Config struct {
	Protocol Protocol
	// BaseURL is as the vendor's SDK takes it: an OpenAI one ends in /v1, and an
	// Anthropic one does not. Empty means the vendor's own.
	BaseURL string
	// APIKey may be empty, for a local server or where Header has the credentials.
	APIKey string
	// Model may be empty for a server that has a single model, or with a Conversation.
	Model string
	// Conversation is the model that the history runs on, and its window, as far as
	// they are known. That model summarises if none is named, unless the server is a
	// local one with a model of its own.
	Conversation history.Route
	// Effort is how hard the model should reason, in its provider's words. Empty
	// means "low" for a model that is known to take it.
	Effort string

	// Limits that are not zero win over what the provider or the catalogue says.
	// A window set too high costs a refused call, and too low costs more calls.
	Limits guard.Limits
	// LearnWindow takes a window that nobody knows to be unlimited, until a refusal
	// tells. A result then has no target to fit, unless the history or the options give one.
	LearnWindow bool
	// Offline keeps New from asking the provider for limits.
	Offline bool

	// Header is added to each request.
	Header http.Header
	// Client makes the requests, but follows no redirect. Nil means
	// http.DefaultClient, which obeys the environment's proxy settings.
	Client *http.Client
	// IdleTimeout ends a call whose reply has got no further for that long, whatever
	// else the server sends. Zero means DefaultIdleTimeout.
	IdleTimeout time.Duration
}

// WithEnv returns c with an empty BaseURL and APIKey filled in from the
// variables that the protocol's vendor defines. Pass os.Getenv.
func (c Config) WithEnv(getenv func(name string) string) Config {
	vendor := "OPENAI"
	if c.Protocol == Anthropic {
		vendor = "ANTHROPIC"
	}
	c.BaseURL = cmp.Or(c.BaseURL, getenv(vendor+"_BASE_URL"))
	c.APIKey = cmp.Or(c.APIKey, getenv(vendor+"_API_KEY"))
	if c.Protocol == Anthropic && c.APIKey == "" && c.Header.Get("Authorization") == "" {
		if token := strings.TrimSpace(getenv("ANTHROPIC_AUTH_TOKEN")); token != "" {
			c.Header = copyHeader(c.Header)
			c.Header.Set("Authorization", "Bearer "+token)
		}
	}
	return c
}

// endpoint checks c. Its errors quote neither the URL nor a header, which may hold secrets.
func (c Config) endpoint() (*endpoint, error) {
	protocol := wire.Named(string(c.Protocol))
	if protocol == nil {
		return nil, diag.New(diag.InvalidOption, "the protocol %q is not openai, responses or anthropic", c.Protocol)
	}
	if c.Model == "" && c.Conversation.Model == "" && c.BaseURL == "" {
		return nil, diag.New(diag.InvalidOption, "no model is named").WithHint("Set " + term.Model + ".")
	}
	l := c.Limits
	if min(l.Window, l.MaxInputTokens, l.MaxOutputTokens, l.MaxBodyBytes, l.SafetyTokens) < 0 || c.IdleTimeout < 0 {
		return nil, diag.New(diag.InvalidOption, "a limit or the idle timeout is negative")
	}
	vendorURL := openAIBaseURL
	if c.Protocol == Anthropic {
		vendorURL = anthropicBaseURL
	}
	base, err := url.Parse(cmp.Or(strings.TrimSpace(c.BaseURL), vendorURL))
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, diag.New(diag.InvalidOption, "the base URL must start with http:// or https:// and name a host")
	}
	base.Path = cmp.Or(base.Path, "/") // or JoinPath would make a relative one
	header, err := c.header()
	if err != nil {
		return nil, err
	}

	client := *cmp.Or(c.Client, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &endpoint{
		protocol: protocol,
		target:   wire.Target{Host: base.Hostname(), Model: cmp.Or(c.Model, c.Conversation.Model), Effort: c.Effort, Insisted: c.Effort != ""},
		base:     base,
		header:   header,
		client:   &client,
		idle:     cmp.Or(c.IdleTimeout, DefaultIdleTimeout),
	}, nil
}

func (c Config) header() (http.Header, error) {
	header := copyHeader(c.Header)
	// These describe a caller's own request. An idempotency key would also let
	// net/http send ours twice.
	for _, name := range []string{"Accept", "Accept-Encoding", "Content-Encoding", "Content-Length", "Idempotency-Key", "X-Idempotency-Key"} {
		header.Del(name)
	}
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", cmp.Or(header.Get("User-Agent"), "compactx"))
	if c.Protocol == Anthropic {
		header.Set("Anthropic-Version", cmp.Or(header.Get("Anthropic-Version"), anthropicVersion))
	}
	switch key := strings.TrimSpace(c.APIKey); {
	case key == "":
	case c.Protocol == Anthropic:
		header.Set("X-Api-Key", key)
	default:
		header.Set("Authorization", "Bearer "+key)
	}
	if wire.OnSubscription(header) {
		return nil, diag.New(diag.SubscriptionToken, "").WithHint("Set " + term.APIKey + " to an API key. Or use " + term.Install + ", with which the agent makes the calls itself.")
	}
	for name, values := range header {
		if strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return nil, diag.New(diag.InvalidOption, "the header %s would hold a control character", name)
		}
	}
	return header, nil
}

// copyHeader returns a copy that is not nil, and whose names are canonical.
func copyHeader(h http.Header) http.Header {
	header := http.Header{}
	for name, values := range h {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	return header
}
