package diag

import "github.com/compactx/compactx/internal/term"

// Codes of the transaction engine.
const (
	Busy               Code = "busy"
	Cancelled          Code = "cancelled"
	Interrupted        Code = "interrupted"
	ProofRevoked       Code = "proof-revoked"
	ProofExpired       Code = "proof-expired"
	ProofMismatch      Code = "proof-mismatch"
	ConsentInvalid     Code = "consent-invalid"
	ConsentRequired    Code = "consent-required"
	ReasoningUnknown   Code = "reasoning-unknown"
	SourceChanged      Code = "source-changed"
	SourceUnreadable   Code = "source-unreadable"
	CallLimit          Code = "call-limit"
	HeadTooLarge       Code = "head-too-large"
	IndivisibleUnit    Code = "indivisible-unit"
	InputTooLarge      Code = "input-too-large"
	InputDropped       Code = "input-dropped"
	SummaryEmpty       Code = "summary-empty"
	SummaryTruncated   Code = "summary-truncated"
	SummaryToolCall    Code = "summary-tool-call"
	SummaryRefused     Code = "summary-refused"
	NotASummary        Code = "not-a-summary"
	SummaryTooLarge    Code = "summary-too-large"
	SummarizerFailed   Code = "summarizer-failed"
	NotSmaller         Code = "not-smaller"
	TargetExceeded     Code = "target-exceeded"
	WriteFailed        Code = "write-failed"
	CommitUnknown      Code = "commit-unknown"
	NothingToUndo      Code = "nothing-to-undo"
	UndoRefused        Code = "undo-refused"
	OriginalMissing    Code = "original-missing"
	TransactionUnknown Code = "transaction-unknown"
	WindowUnknown      Code = "window-unknown"
	InvalidOption      Code = "invalid-option"
	OutputFailed       Code = "output-failed"
	Internal           Code = "internal"
)

var engineEntries = []Entry{
	{Busy, ClassBusy, "the history is in use by another compaction or a running turn",
		"Wait for it to finish, then run again."},
	{Cancelled, ClassCancelled, "the compaction was cancelled",
		"Run again: summaries that were finished are reused."},
	{Interrupted, ClassCancelled, "the process that owned the compaction went away before it decided",
		"Run again: summaries that were finished are reused."},
	{ProofRevoked, ClassCancelled, "the account proof was revoked",
		"Run again with a proof for the account that is selected now."},
	{ProofExpired, ClassCancelled, "the account proof expired",
		"Renew the proof and run again."},
	{ProofMismatch, ClassUsage, "the account proof is for another session or account",
		"Pass the proof of the session that asked, with a summariser on the same account."},
	{ConsentInvalid, ClassUsage, "the visible-history consent is spent, or is for another session or model",
		"Ask for consent again: one grant covers one compaction."},
	{ConsentRequired, ClassSummary, "part of the history exists only as an encrypted summary that this summariser cannot read",
		"Summarise with the provider that wrote it, or accept losing it with " + term.Consent + "."},
	{ReasoningUnknown, ClassSummary, "the history holds unfinished or unrecognised reasoning, which consent does not cover",
		"Run without " + term.Consent + "."},
	{SourceChanged, ClassChanged, "the history changed inside the part that was being summarised",
		"Run again on the history as it is now."},
	{SourceUnreadable, ClassInput, "the history could not be read",
		"Check that it exists and that you may read it."},
	{CallLimit, ClassSummary, "the compaction needs more calls than its budget allows",
		"Raise " + term.CallBudget + ", or use a summariser with a larger window."},
	{HeadTooLarge, ClassSummary, "the system prompt and tools leave no room for a checkpoint",
		"Shorten the system prompt, declare fewer tools, or raise " + term.TargetWindow + "."},
	{IndivisibleUnit, ClassSummary, "one message, or one tool call with its results, is too large and cannot be divided",
		"Use " + term.TreeStrategy + ", which reads it in pieces."},
	{InputTooLarge, ClassSummary, "a summary call would exceed the summariser's input limit",
		"Allow segmented compaction, or use a summariser with a larger window."},
	{InputDropped, ClassSummary, "the provider read far less than it was sent",
		"Set " + term.ContextWindow + " to the window that the server really gives the model. If it is only its counts that are wrong, use " + term.IgnoreCounts + "."},
	{SummaryEmpty, ClassSummary, "the summariser returned no summary",
		"Run again, or use another model."},
	{SummaryTruncated, ClassSummary, "the summary did not finish",
		"Raise " + term.SummaryCap + " and " + term.OutputLimit + ", or use a model that reasons less."},
	{SummaryToolCall, ClassSummary, "the model called a tool instead of writing a summary",
		"Use another model, or " + term.TreeStrategy + ", which asks again without tools."},
	{SummaryRefused, ClassSummary, "the model or its content filter refused to summarise",
		"Use another model, or " + term.Extractive + "."},
	{NotASummary, ClassSummary, "the reply is not a summary of what was sent: it may be a refusal, an error or a continuation of the task",
		"Run again, or use another model or " + term.Extractive + "."},
	{SummaryTooLarge, ClassSummary, "a partial summary is too large to be read by the next call",
		"Lower " + term.SummaryCap + ", or use a summariser with a larger window."},
	{SummarizerFailed, ClassSummary, "the summariser failed",
		"Run again. A Go caller finds the cause with errors.Unwrap."},
	{NotSmaller, ClassSummary, "the checkpoint is no smaller than what it would replace",
		"Lower " + term.Tail + " so that more is replaced, or leave the history as it is."},
	{TargetExceeded, ClassSummary, "the compacted history would not fit the target window",
		"Lower " + term.Tail + " or " + term.SummaryCap + ", or raise " + term.TargetWindow + "."},
	{WriteFailed, ClassCommit, "the checkpoint could not be written, and the history is as it was",
		"Free some space or fix the permissions, then run again: the summaries are reused."},
	{CommitUnknown, ClassCommit, "it is not known whether the checkpoint was written",
		"Run again: the next run finds out and finishes the same transaction."},
	{NothingToUndo, ClassUsage, "the history holds no checkpoint of ours to undo",
		"Check that this is the history that was compacted."},
	{UndoRefused, ClassChanged, "undoing would lose what was written after the checkpoint",
		"Use " + term.Recall + " instead."},
	{OriginalMissing, ClassInput, "the messages that the checkpoint replaced are not kept here",
		"Check that " + term.Store + " is the one that was used to compact, and that it has not been purged."},
	{TransactionUnknown, ClassUsage, "the journal has no such transaction",
		"Look for it in " + term.Audit + ", and check " + term.Store + "."},
	{WindowUnknown, ClassUsage, "the model's context window is not known",
		"Set " + term.ContextWindow + "."},
	{InvalidOption, ClassUsage, "an argument or setting is not valid",
		"See " + term.Manual + "."},
	{OutputFailed, ClassUsage, "the report could not be printed",
		"Check where standard output goes. How any transaction ended is in " + term.Audit + "."},
	{Internal, ClassSummary, "the compaction failed for a reason that has no name",
		"See how far it got in " + term.Audit + ", and please report it."},
}
