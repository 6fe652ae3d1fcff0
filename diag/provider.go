package diag

// Codes of a call to a model provider.
const (
	ContextOverflow     Code = "context-overflow"
	BodyTooLarge        Code = "body-too-large"
	RateLimited         Code = "rate-limited"
	ProviderUnavailable Code = "provider-unavailable"
	ConnectionLost      Code = "connection-lost"
	ProviderTimeout     Code = "provider-timeout"
	AuthFailed          Code = "auth-failed"
	QuotaExceeded       Code = "quota-exceeded"
	ModelNotFound       Code = "model-not-found"
	RequestRejected     Code = "request-rejected"
	ReplayScopeMismatch Code = "replay-scope-mismatch"
)

var providerEntries = []Entry{
	{ContextOverflow, ClassSummary, "the provider says that the request exceeds the model's window",
		"Lower --context-window or --max-input-tokens, or use --strategy tree, which adapts."},
	{BodyTooLarge, ClassSummary, "the provider says that the request body is too large",
		"Lower --max-body-bytes, or use --strategy tree, which adapts."},
	{RateLimited, ClassSummary, "the provider is limiting the rate of requests",
		"Wait, then run again with a lower --concurrency: finished summaries are reused."},
	{ProviderUnavailable, ClassSummary, "the provider failed or is overloaded",
		"Run again later: finished summaries are reused."},
	{ConnectionLost, ClassSummary, "the connection to the provider could not be made, or broke",
		"Check --base-url and the network, then run again."},
	{ProviderTimeout, ClassSummary, "the provider went silent",
		"Run again, or raise --idle-timeout."},
	{AuthFailed, ClassSummary, "the provider did not accept the key",
		"Check OPENAI_API_KEY or ANTHROPIC_API_KEY, and that it belongs to this base URL."},
	{QuotaExceeded, ClassSummary, "the account has no credit or quota left",
		"Top up the account, or use --provider extractive."},
	{ModelNotFound, ClassSummary, "the provider does not know this model or path",
		"Check --model and --base-url. Some relays answer a large request this way: then lower --max-body-bytes."},
	{RequestRejected, ClassSummary, "the provider rejected the request",
		"Check that --provider is the protocol that this base URL speaks, and that the model supports it."},
	{ReplayScopeMismatch, ClassSummary, "the provider will not read reasoning that another account or conversation produced",
		"Run again with --visible-history, which leaves the encrypted reasoning out of the summary."},
}
