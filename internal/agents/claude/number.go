package claude

import "github.com/compactx/compactx/history"

// numbered returns a turn's message, numbered by the line on which it was first
// written. That is the line of its last block, since a compaction may take the
// thinking out of a reply, and that comes first.
func (t *tree) numbered(of turn) history.Message {
	for _, r := range of.records {
		if !t.supersedes(r) && (of.Number == 0 || r.kind == reply) {
			of.Number = t.origin(r).line
		}
	}
	return of.Message
}

// origin returns the record that r is a copy of, or else r.
func (t *tree) origin(r *record) *record {
	for original := t.byID[r.original]; original != nil && original.line < r.line; original = t.byID[r.original] {
		r = original
	}
	return r
}

// linkCopies makes a copy the child of its parent's copy. When a plugin keeps a
// tool's result, Claude Code copies it with the old call for its parent.
func (t *tree) linkCopies() {
	latest := map[*record]*record{} // by origin
	for _, r := range t.records {
		if t.byID[r.original] == nil { // the log was continued from another file
			r.original = ""
			continue
		}
		if parent := t.byID[r.parent]; parent != nil && latest[t.origin(parent)] != nil {
			r.parent = latest[t.origin(parent)].id
		}
		latest[t.origin(r)] = r
	}
}

// supersedes reports whether r is a summary of messages that the log still has.
// A log that was continued from another file opens with one that is not.
func (t *tree) supersedes(r *record) bool {
	if !r.summary {
		return false
	}
	for _, earlier := range t.records {
		if earlier.kind == reply || earlier.kind == prompt {
			return earlier != r
		}
	}
	return false
}
