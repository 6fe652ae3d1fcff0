package marker

// A Fault is a kind of thing that is wrong with a journal.
type Fault string

// The faults. [Faults] says what each means.
const (
	IllegalTransition Fault = "illegal-transition"
	MissingRecord     Fault = "missing-record"
	AlteredRecord     Fault = "altered-record"
	AlteredIndex      Fault = "altered-index"
	SecondClose       Fault = "second-close"
	OverspentBudget   Fault = "overspent-budget"
	StaleOwner        Fault = "stale-owner"
	DigestMismatch    Fault = "digest-mismatch"
)

// A FaultEntry says what a fault is, and what to do about it.
type FaultEntry struct {
	Fault   Fault  `json:"fault"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// Faults returns an entry for every fault.
func Faults() []FaultEntry {
	const (
		restore = "Keep the store as evidence, find out who wrote to it, and compare it with a backup."
		report  = "If nobody edited the store, this is a fault in compactx or in a journal of your own. Report it with the transaction's timeline."
	)
	return []FaultEntry{
		{AlteredIndex, "what the store keeps to find its markers does not agree with them, so a listing, a purge or a recovery may miss some", restore},
		{AlteredRecord, "a marker or summary does not match its hash, or cannot be decoded", restore},
		{DigestMismatch, "the journal no longer starts with the markers that an earlier digest was taken of",
			"Check that the digest is of this store. If it is, markers were removed or rewritten, or an older backup was restored."},
		{IllegalTransition, "a step that the table or a guard forbids, or two transactions open on one source", report},
		{MissingRecord, "a marker is gone: there is a gap, a chain is shorter than its store says, or a summary has no marker", restore},
		{OverspentBudget, "a transaction made more calls than its budget", report},
		{SecondClose, "a transaction closes twice", report},
		{StaleOwner, "a marker was written under a lease after a later one", report},
	}
}
