package diag

import "github.com/compactx/compactx/internal/term"

// Codes of what a host runs around the engine.
const (
	RetryLimit         Code = "retry-limit"
	NothingToCompact   Code = "nothing-to-compact"
	RouteUnavailable   Code = "route-unavailable"
	QuestionTooLarge   Code = "question-too-large"
	ProofRequired      Code = "proof-required"
	ConsentUnsupported Code = "consent-unsupported"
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
	{QuestionTooLarge, ClassInput, "the user's last message does not fit the model's window, even with all before it compacted",
		"Ask for a shorter one, or use a model with a larger window. A compaction on demand summarises it as it is."},
	{ProofRequired, ClassUsage, "the history is compacted only under an account proof, and none was given",
		"Set Agent.Proof or Config.Account to a proof for the account that is selected now."},
	{ConsentUnsupported, ClassUsage, "encrypted reasoning cannot be left out of a request in this format, so the visible-history policy covers only its summaries",
		"Keep the conversation on the account that wrote the reasoning, or compact it."},
	{NoJob, ClassUsage, "this process has no background compaction of the history",
		"How earlier ones ended is in " + term.Audit + "."},
	{ShuttingDown, ClassCancelled, "the host is shutting down and takes no more work",
		"Run again once it has restarted."},
	{ShutdownIncomplete, ClassCancelled, "some work did not stop in time; it can make no new call or decision",
		"The next compaction of each history closes what was left open."},
}
