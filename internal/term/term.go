// Package term names the settings and tools that hints refer to.
//
// A hint may reach a person who has never seen our command line, such as the
// user of a host. So the library words its hints with these plain phrases, and a
// front end replaces each with its own name for the thing: see [Glossary].
package term

import "strings"

// Settings of a compaction.
const (
	CallBudget    = "the budget of calls"
	CallBudgetOf  = "a call budget of" // a number follows
	Concurrency   = "the number of calls at once"
	Tail          = "the size of the kept tail"
	TargetWindow  = "the target window"
	SummaryCap    = "the output cap of a call"
	TreeStrategy  = "the tree strategy"
	Consent       = "visible-history consent"
	IgnoreCounts  = "the option to ignore counts"
	Extractive    = "the extractive summariser"
	Store         = "the store's location"
	Output        = "an output file"
	SessionClosed = "the option that says it is closed"
	Overwrite     = "the option to overwrite"
)

// Settings of a provider.
const (
	Protocol      = "the provider's protocol"
	BaseURL       = "the provider's base URL"
	APIKey        = "the provider's key"
	Model         = "the summariser's model"
	ContextWindow = "the summariser's window"
	InputLimit    = "the summariser's limit on input"
	OutputLimit   = "the summariser's limit on output"
	BodyLimit     = "the limit on a request's body"
	IdleTimeout   = "the idle timeout"
)

// Settings of the proxy.
const (
	Upstream           = "the proxy's upstream"
	ListenAddress      = "the address to listen on"
	MaxTakeovers       = "the number of compactions at once"
	RequestLimit       = "the proxy's limit on a request"
	MemoryLimit        = "the proxy's limit on memory"
	AllowedHosts       = "the proxy's allowed hosts"
	AllowedOrigins     = "the proxy's allowed origins"
	SeparateSummarizer = "a separate summariser"
)

// Tools.
const (
	Audit      = "the journal's audit"
	Verify     = "a verification of the journal"
	Recall     = "a search of the replaced messages"
	Sessions   = "the list of sessions"
	CompactLog = "a compaction of its log"
	Install    = "the plugin for the agent"
	Manual     = "the documentation"
)

// A Glossary has a front end's own words for some of the terms.
type Glossary map[string]string

// Reword returns a hint in the front end's words. A term that opens a sentence
// is not recognised, so no hint starts one with a term.
func (g Glossary) Reword(hint string) string {
	var pairs []string
	for term, own := range g {
		pairs = append(pairs, term, own)
	}
	return strings.NewReplacer(pairs...).Replace(hint)
}
