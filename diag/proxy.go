package diag

import "github.com/compactx/compactx/internal/term"

// Codes of the proxy.
const (
	ClientGone   Code = "client-gone"
	ProxyBusy    Code = "proxy-busy"
	ProxyLoop    Code = "proxy-loop"
	ListenFailed Code = "listen-failed"
	HTTPRequired Code = "http-required"

	ForeignCaller     Code = "foreign-caller"
	SubscriptionToken Code = "subscription-token"
)

var proxyEntries = []Entry{
	{ClientGone, ClassCancelled, "the client left before its compaction was finished",
		"Send the request again: summaries that were finished are reused."},
	{ProxyBusy, ClassBusy, "the proxy has as much work as it allows",
		"Send the request again later, or raise " + term.MaxTakeovers + "."},
	{ProxyLoop, ClassUsage, "the proxy received a request that it had sent",
		"Point " + term.Upstream + " at the provider, not at the proxy."},
	{ListenFailed, ClassUsage, "the proxy cannot listen on that address",
		"Change " + term.ListenAddress + ", which is HOST:PORT."},
	{HTTPRequired, ClassUsage, "the proxy cannot see a compaction inside a WebSocket",
		"Send the request over HTTP. Codex does so by itself."},
	{ForeignCaller, ClassUsage, "the proxy refuses what a web page could have sent it",
		"If the caller is yours, add it to " + term.AllowedHosts + " or " + term.AllowedOrigins + "."},
	{SubscriptionToken, ClassUsage, "the compaction needs calls of compactx's own, and it makes none with a subscription's token",
		"Compact inside the agent with " + term.Install + ", or give the proxy " + term.SeparateSummarizer + ". For Codex, close it and use " + term.CompactLog + "."},
}
