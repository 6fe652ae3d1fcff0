package diag

var hostEntries []Entry
