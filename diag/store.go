package diag

import "github.com/compactx/compactx/internal/term"

// Codes of the journal and the stores that hold it.
const (
	JournalFailed  Code = "journal-failed"
	JournalCorrupt Code = "journal-corrupt"
	JournalTooNew  Code = "journal-too-new"
	StoreFull      Code = "store-full"
	StoreReadOnly  Code = "store-read-only"
	StoreMissing   Code = "store-missing"
	UnknownSession Code = "unknown-session"
	SourceUnknown  Code = "source-unknown"
	Fenced         Code = "fenced"
)

var storeEntries = []Entry{
	{JournalFailed, ClassPersistence, "the journal could not be read or written",
		"Check that " + term.Store + " can be reached, then run again."},
	{JournalCorrupt, ClassPersistence, "the journal is damaged",
		"Find out where with " + term.Verify + ". Move the store aside, or change " + term.Store + "."},
	{JournalTooNew, ClassPersistence, "the journal was written by a later release",
		"Upgrade compactx, or change " + term.Store + "."},
	{StoreFull, ClassPersistence, "the disk that holds the store is full",
		"Free some space, or change " + term.Store + "."},
	{StoreReadOnly, ClassPersistence, "the store cannot be written",
		"Fix its permissions, or change " + term.Store + "."},
	{StoreMissing, ClassPersistence, "there is no store to read",
		"Set " + term.Store + " to the one that was used to compact."},
	{UnknownSession, ClassUsage, "no session is stored under that name",
		"Check the name, and that " + term.Store + " is the one that holds it."},
	{SourceUnknown, ClassUsage, "the store has nothing of a source with that name",
		"Take the name from " + term.Audit + ", and check that " + term.Store + " is the one that was used to compact."},
	{Fenced, ClassBusy, "another owner took over the history after this one's lease ran out",
		"The new owner closes the transaction. Run again if the history is still too large."},
}
