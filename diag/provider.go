package diag

import "github.com/compactx/compactx/internal/term"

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
	FieldRefused        Code = "field-refused"
	ReplayScopeMismatch Code = "replay-scope-mismatch"
)

var providerEntries = []Entry{
	{ContextOverflow, ClassSummary, "the provider says that the request exceeds the model's window",
		"Lower " + term.ContextWindow + " or " + term.InputLimit + ", or use " + term.TreeStrategy + ", which adapts."},
	{BodyTooLarge, ClassSummary, "the provider says that the request body is too large",
		"Lower " + term.BodyLimit + ", or use " + term.TreeStrategy + ", which adapts."},
	{RateLimited, ClassSummary, "the provider is limiting the rate of requests",
		"Wait, then run again: finished summaries are reused."},
	{ProviderUnavailable, ClassSummary, "the provider failed or is overloaded",
		"Run again later: finished summaries are reused."},
	{ConnectionLost, ClassSummary, "the connection to the provider could not be made, or broke",
		"Check " + term.BaseURL + " and the network, then run again."},
	{ProviderTimeout, ClassSummary, "the provider went silent",
		"Run again, or raise " + term.IdleTimeout + "."},
	{AuthFailed, ClassSummary, "the provider did not accept the key",
		"Check " + term.APIKey + ", and that it belongs to this base URL."},
	{QuotaExceeded, ClassSummary, "the account has no credit or quota left",
		"Top up the account, or use " + term.Extractive + "."},
	{ModelNotFound, ClassSummary, "the provider does not know this model or path",
		"Check " + term.Model + " and " + term.BaseURL + ". Some relays answer a large request this way: then lower " + term.BodyLimit + "."},
	{RequestRejected, ClassSummary, "the provider rejected the request",
		"Check that " + term.Protocol + " is the protocol that this base URL speaks, and that the model supports it."},
	{FieldRefused, ClassSummary, "the provider does not take one of the request's settings, which the next request leaves out or changes",
		"Run again."},
	{ReplayScopeMismatch, ClassSummary, "the provider will not read reasoning that another account or conversation produced",
		"Run again with " + term.Consent + ", which leaves the encrypted reasoning out of the summary."},
}
