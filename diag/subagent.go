package diag

var subagentEntries []Entry
