package diag

// Codes for compacting a subagent, and for sending it input.
const (
	NotAuthorized         Code = "not-authorized"
	UnsupportedTarget     Code = "unsupported-target"
	PendingInput          Code = "pending-input"
	BusyTarget            Code = "busy-target"
	TargetReplaced        Code = "target-replaced"
	RestoreFailed         Code = "restore-failed"
	ReleaseFailed         Code = "release-failed"
	EngineMissing         Code = "engine-missing"
	QueryUnavailable      Code = "query-unavailable"
	ListingUnavailable    Code = "listing-unavailable"
	HostCapabilityMissing Code = "host-capability-missing"
	InputClosed           Code = "input-closed"
)

var subagentEntries = []Entry{
	{NotAuthorized, ClassUsage, "only a running parent may compact its own direct child",
		"List this session's children, and name one of them."},
	{UnsupportedTarget, ClassUsage, "the session is not a subagent that can be continued",
		"Name a continuable child; a one-shot child is never resumed, and needs no compaction."},
	{PendingInput, ClassBusy, "the subagent may have input that it has not read",
		"Resume it so that it reads its input, then compact it."},
	{BusyTarget, ClassBusy, "the subagent is being compacted, or is loaded elsewhere",
		"Wait for that to finish, then try again."},
	{TargetReplaced, ClassChanged, "another agent took the subagent's ID during the wait for its turn to end",
		"List the children again, and compact the new one if it needs it."},
	{RestoreFailed, ClassPersistence, "the subagent could not be restored",
		"Check that its log can be read, and that its preset and model still exist."},
	{ReleaseFailed, ClassPersistence, "the subagent was compacted, but the host could not put it away",
		"Do not compact it again. Restart the host if the subagent stays busy."},
	{EngineMissing, ClassUsage, "the subagent has no compaction engine of its own",
		"Give its preset an engine; no other is used in its place."},
	{QueryUnavailable, ClassUsage, "this host cannot read the sessions of subagents that have finished",
		"Compact the subagent while it is loaded."},
	{ListingUnavailable, ClassUsage, "this host cannot list subagents",
		"Name the subagent by its ID."},
	{HostCapabilityMissing, ClassUsage, "this host cannot restore a finished subagent for maintenance",
		"Compact the subagent while it is loaded."},
	{InputClosed, ClassBusy, "the agent is closing, and did not accept the message",
		"Send it again: the agent is loaded afresh."},
}
