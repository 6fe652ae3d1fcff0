package claude

import (
	"cmp"
	"slices"

	"github.com/compactx/compactx/diag"
)

// maxGap is how much older, in milliseconds, a record may be that Claude Code
// takes in place of a missing parent.
const maxGap = 5000

// A tree is the records of one conversation.
type tree struct {
	records []*record // in the file's order
	byID    map[string]*record

	last  *record             // the last boundary
	moved map[*record]*record // to the parents that it gives them
	end   *record             // the last record that it preserves
	byAge []*record           // made at the first gap

	supplied map[int]bool // the lines of summaries that a plugin supplied
}

// A choice is a last-prompt record, which names the branch to resume.
type choice struct {
	line     int
	leaf     string
	explicit bool // the person went back to it
}

// newTree leaves out a boundary that a crash parted from its summary. Claude
// Code may take it for a compaction that kept nothing, but a later one mends that.
func newTree(records []*record) *tree {
	t := &tree{byID: make(map[string]*record, len(records)), moved: map[*record]*record{}, supplied: map[int]bool{}}
	for _, r := range records {
		t.byID[r.id] = r
	}
	finished := map[*record]bool{}
	for _, r := range records {
		if parent := t.byID[r.parent]; parent != nil && parent.kind == boundary {
			finished[parent] = true
		}
		if r.hooked && r.original == "" && t.followsBoundary(r) {
			r.summary, t.supplied[r.line] = true, true
		}
	}
	t.records = slices.DeleteFunc(records, func(r *record) bool { return t.byID[r.id] != r || r.kind == boundary && !finished[r] })
	for _, r := range t.records {
		if r.kind == boundary {
			t.last = r
		}
	}
	t.linkCopies()
	if t.last != nil {
		t.splice(t.last.cut)
	}
	return t
}

// followsBoundary reports whether r is the first message after a boundary. In the
// middle of a turn, Claude Code puts attachments between the two.
func (t *tree) followsBoundary(r *record) bool {
	for {
		parent := t.byID[r.parent]
		if parent == nil || parent.line >= r.line || parent.kind == prompt || parent.kind == reply {
			return false
		}
		if r = parent; r.kind == boundary {
			return true
		}
	}
}

// summaryFirst moves a plugin's summary ahead of those attachments, since a history
// that has a checkpoint starts with it.
func (t *tree) summaryFirst(visible []*record) []*record {
	i := slices.IndexFunc(visible, func(r *record) bool { return t.supplied[r.line] })
	if i <= 0 {
		return visible
	}
	return slices.Concat(visible[i:i+1], visible[:i], visible[i+1:])
}

// splice puts the preserved records after their anchor.
func (t *tree) splice(c *cut) {
	anchor, preserved := t.byID[c.anchor], t.preserved(c)
	if anchor == nil || len(preserved) == 0 {
		return
	}
	t.end = preserved[len(preserved)-1]
	for _, r := range t.records {
		if r.parent == anchor.id {
			t.moved[r] = t.end
		}
	}
	for _, r := range preserved {
		t.moved[r], anchor = anchor, r
	}
}

// preserved returns none if one is missing, as Claude Code does.
func (t *tree) preserved(c *cut) (records []*record) {
	for _, id := range c.preserved {
		records = append(records, t.byID[id])
	}
	for r := t.byID[c.tail]; r != nil; r = t.byID[r.parent] {
		records = append(records, r)
		if r.id == c.head {
			slices.Reverse(records)
			break
		}
		if t.byID[r.parent] == nil || len(records) > len(t.byID) {
			return nil
		}
	}
	if slices.Contains(records, nil) {
		return nil
	}
	return records
}

// chain returns the records that are resumed: those that lead to the last one
// written, unless the choice is of another branch.
func (t *tree) chain(c choice) ([]*record, error) {
	var latest *record
	for _, r := range t.records {
		if r.kind != link {
			latest = r
		}
	}
	chosen := t.byID[c.leaf]
	switch {
	case latest == nil:
		return nil, nil
	case t.last != nil && t.last.line > c.line:
		chosen = nil
	case c.explicit && latest.line < c.line && (chosen != nil || c.leaf == ""):
		return t.walk(chosen)
	}
	chain, err := t.walk(latest)
	if chosen == nil || slices.Contains(chain, chosen) {
		return chain, err
	}
	return t.walk(chosen)
}

// walk returns the chain that ends at leaf.
func (t *tree) walk(leaf *record) (chain []*record, err error) {
	if t.end != nil && leaf != nil && leaf.id == t.last.cut.anchor {
		leaf = t.end
	}
	seen := map[*record]bool{}
	for r := leaf; r != nil; {
		if seen[r] {
			return nil, diag.New(diag.InputMalformed, "line %d: a record that is its own ancestor", r.line)
		}
		seen[r], chain = true, append(chain, r)
		if r.kind == boundary {
			break
		}
		parent := cmp.Or(t.moved[r], t.byID[r.parent])
		if parent == nil && r.parent != "" {
			parent = t.justBefore(r, seen)
		}
		r = parent
	}
	slices.Reverse(chain)
	return chain, nil
}

// justBefore returns the record that bridges a gap above r, if there is one.
func (t *tree) justBefore(r *record, seen map[*record]bool) *record {
	order := func(a, b *record) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.line, b.line)) }
	if t.byAge == nil {
		t.byAge = slices.SortedFunc(slices.Values(t.records), order)
	}
	end, _ := slices.BinarySearchFunc(t.byAge, r, order)
	for _, earlier := range slices.Backward(t.byAge[:end]) {
		if earlier.at == 0 || r.at-earlier.at > maxGap {
			break
		}
		if !seen[earlier] && earlier.kind != link {
			return earlier
		}
	}
	return nil
}

// ancestry returns every record that has led to leaf, through all boundaries.
func (t *tree) ancestry(leaf *record) []*record {
	seen := map[*record]bool{}
	climb := func(r *record) {
		for ; r != nil && !seen[r]; r = t.byID[r.parent] {
			seen[r] = true
		}
	}
	climb(leaf)
	for i, r := range t.records {
		if r.kind == boundary && i > 0 {
			climb(cmp.Or(t.byID[r.cut.oldLeaf], t.records[i-1]))
		}
	}
	return slices.DeleteFunc(slices.Clone(t.records), func(r *record) bool { return !seen[r] })
}
