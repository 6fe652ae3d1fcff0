// Package diag is the catalogue of named diagnostics.
//
// Every failure that compactx reports has one stable [Code], and every code
// has a [Class], a message and a hint. An [Error] prints only the catalogue's
// words and a detail made of counts, names and positions, so it is safe to
// log. The cause, which may quote a provider or a history, is reachable only
// through Unwrap.
package diag

import (
	"cmp"
	"slices"
)

// A Code names one kind of failure. A Code is itself an error, so that
// errors.Is(err, diag.Busy) tells whether err carries it.
type Code string

// A Class groups the codes that a caller handles alike.
type Class string

// The classes.
const (
	ClassBusy        Class = "busy"        // someone else has the source; try later
	ClassCancelled   Class = "cancelled"   // the caller or its account withdrew
	ClassChanged     Class = "changed"     // the source is not what was summarised
	ClassSummary     Class = "summary"     // no usable checkpoint could be made
	ClassCommit      Class = "commit"      // the checkpoint could not be applied
	ClassPersistence Class = "persistence" // the journal or a store failed
	ClassInput       Class = "input"       // the history cannot be read
	ClassUsage       Class = "usage"       // the request or its settings are wrong
)

// An Entry is what the catalogue says about a code.
type Entry struct {
	Code    Code   `json:"code"`
	Class   Class  `json:"class"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

var catalogue = sorted(engineEntries, providerEntries, storeEntries, inputEntries,
	hostEntries, subagentEntries, proxyEntries, installEntries)

func sorted(groups ...[]Entry) []Entry {
	all := slices.Concat(groups...)
	slices.SortFunc(all, func(a, b Entry) int { return cmp.Compare(a.Code, b.Code) })
	return all
}

// Catalogue returns every entry, ordered by code.
func Catalogue() []Entry { return slices.Clone(catalogue) }

// Known reports whether c is in the catalogue.
func (c Code) Known() bool {
	_, ok := c.search()
	return ok
}

// Entry returns what the catalogue says about c. A code that it lacks, such as
// one journaled by a later release, keeps its name and is described as
// [Internal]. The zero Code is no failure, and has the zero Entry.
func (c Code) Entry() Entry {
	if c == "" {
		return Entry{}
	}
	i, ok := c.search()
	if !ok {
		i, _ = Internal.search()
	}
	entry := catalogue[i]
	entry.Code = c
	return entry
}

func (c Code) search() (int, bool) {
	return slices.BinarySearchFunc(catalogue, c, func(e Entry, c Code) int { return cmp.Compare(e.Code, c) })
}

// Class returns the class of c.
func (c Code) Class() Class { return c.Entry().Class }

// Error returns the code and its message. It is empty for the zero Code.
func (c Code) Error() string { return join(string(c), c.Entry().Message) }
