package extractive

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/internal/excerpt"
)

// A record ends with the names that the work turned on and that its cuts removed,
// each with the number of a message to recall it from.
const (
	// That list has namesShare of the room, and up to spareShare if nothing else needs it.
	namesShare, spareShare = 0.05, 0.12
	// Only the newest namesSearchBytes are searched for names, and a use that old counts for half.
	namesSearchBytes = 1 << 20

	// A name that the agent wrote counts for more than one that it was only shown.
	// One that falls short of leastUse is a local matter.
	written, shown, leastUse = 1.0, 0.35, 1.0
)

// A name is an identifier that the work has used: a symbol, a commit, a setting.
type name struct {
	text   string
	number int // of the last message that has it
	use    float64
}

// usage is names, the most used first.
type usage []*name

// usedNames counts a name at most once for each message.
func usedNames(entries []*entry) (used usage) {
	byText, counted := map[string]*name{}, map[string]int{} // the latter by message
	searched := 0
	count := func(q quote, weight float64) {
		searched += len(q.text)
		for text := range excerpt.Identifiers(q.text) {
			if byText[text] == nil {
				byText[text] = &name{text: text, number: q.number}
				used = append(used, byText[text])
			} else if counted[text] == q.number {
				continue
			}
			counted[text] = q.number
			byText[text].use += weight / (1 + float64(searched)/namesSearchBytes)
		}
	}
	for _, e := range slices.Backward(entries) {
		if searched > namesSearchBytes {
			break
		}
		if e.kind == names {
			for _, q := range listed(e.head) {
				count(q, 2*written) // an earlier record found it worth listing
			}
			continue
		}
		count(quote{e.number, e.head}, written)
		if e.kind == edited || e.kind == wrote {
			count(quote{e.number, e.body}, written)
		}
		for _, q := range append(e.unquoted, quote{e.bodyNumber, e.body}) {
			count(q, shown)
		}
	}
	used = slices.DeleteFunc(used, func(n *name) bool { return n.use < leastUse })
	slices.SortStableFunc(used, func(a, b *name) int { return cmp.Compare(b.use, a.use) })
	return used
}

// missingFrom returns an entry of about so many bytes, on a line of its own, that
// lists the names which a record lacks.
func (used usage) missingFrom(record string, bytes int) string {
	held := map[string]bool{}
	for text := range excerpt.Identifiers(record) {
		held[text] = true
	}
	var missing []*name
	for _, n := range used {
		if !held[n.text] && bytes > labelBytes+len(n.text) {
			missing, bytes = append(missing, n), bytes-len(n.text)-len(" #12")
		}
	}
	if len(missing) == 0 {
		return ""
	}
	slices.SortStableFunc(missing, func(a, b *name) int { return cmp.Compare(a.number, b.number) })
	var list strings.Builder
	for i, n := range missing {
		list.WriteString(n.text + " ")
		if i == len(missing)-1 || missing[i+1].number != n.number {
			list.WriteString("(#" + strconv.Itoa(n.number) + ") ")
		}
	}
	e := entry{number: missing[len(missing)-1].number, kind: names}
	return "\n" + e.text(strings.TrimSpace(list.String()), "")
}

// listed reads such a list back.
func listed(list string) (groups []quote) {
	for group := range strings.SplitSeq(list, ")") {
		text, digits, _ := strings.Cut(group, "(#")
		number, _ := strconv.Atoi(digits)
		groups = append(groups, quote{number, text})
	}
	return groups
}
