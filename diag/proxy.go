package diag

var proxyEntries []Entry
