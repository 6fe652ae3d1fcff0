package diag

import "github.com/compactx/compactx/internal/term"

// Codes of what a host runs around the engine.
const (
	RetryLimit         Code = "retry-limit"
	NothingToCompact   Code = "nothing-to-compact"
	RouteUnavailable   Code = "route-unavailable"
	NoJob              Code = "no-job"
	ShuttingDown       Code = "shutting-down"
	ShutdownIncomplete Code = "shutdown-incomplete"
)

var hostEntries = []Entry{
	{RetryLimit, ClassSummary, "the provider still refuses the request as too large, after every compaction allowed",
		"Ask for fewer output tokens, or set the policy's Window to the one that the provider really gives."},
	{NothingToCompact, ClassSummary, "the provider refuses the request as too large, and the history can be made no smaller",
		"Shorten the system prompt, declare fewer tools, or ask for fewer output tokens."},
	{RouteUnavailable, ClassUsage, "there is no summariser for the model that the conversation runs on",
		"Set Config.Resolve to summarise on that model, or Policy.Summarizer to summarise on another."},
	{NoJob, ClassUsage, "this process has no background compaction of the history",
		"How earlier ones ended is in " + term.Audit + "."},
	{ShuttingDown, ClassCancelled, "the host is shutting down and takes no more work",
		"Run again once it has restarted."},
	{ShutdownIncomplete, ClassCancelled, "some work did not stop in time; it can make no new call or decision",
		"The next compaction of each history closes what was left open."},
}
