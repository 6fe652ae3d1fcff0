package excerpt

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// Below skimFrom bytes there is room only for a text's two ends.
	skimFrom = 700
	// A lead is cut to no less than leastLead bytes, and never takes more than mostLead.
	leastLead, mostLead = 100, 400
)

// Skim returns a text in Markdown, or about n bytes of it: its two ends, and
// between them how each paragraph and list item begins. An answer or a report is
// mostly a list of findings, and this keeps something of each. Every cut has a
// mark, and those in the middle have a short one.
func Skim(text string, n int, mark string) string {
	if len(text) <= n+len(mark) || n < skimFrom {
		return Middle(text, n, mark)
	}
	from, to := Ends(text, n*2/5)
	leads := leadsIn(text, from, to)
	room := n - from - (len(text) - to)
	for len(leads) > 1 && weigh(leads, leastLead) > room {
		leads = thinned(leads)
	}
	length := mostLead
	for length > leastLead && weigh(leads, length) > room {
		length -= 10
	}
	if spare := room - weigh(leads, length); spare > leastLead { // the leads are few or short
		from, to = Ends(text, n*2/5+spare)
		leads = slices.DeleteFunc(leads, func(l lead) bool { return l.from < from || to < l.to })
	}
	if len(leads) == 0 {
		return Around(text, from, to, mark)
	}
	var between strings.Builder
	for _, l := range leads {
		cut := Start(l.text, length)
		if l.continues && cut == l.text {
			cut += " …"
		}
		between.WriteString("\n" + cut)
	}
	return Around(text, from, to, mark+between.String()+"\n")
}

// A lead is the first line of a paragraph or a list item.
type lead struct {
	text      string
	from, to  int  // its bytes in the whole text
	continues bool // lines that are no lead follow it
}

var listItem = regexp.MustCompile(`^ {0,3}(?:[-*+|]|\d+[.)]|#+) |^\*\*`)

// leadsIn returns the leads that lie within text[from:to]. Code has none.
func leadsIn(text string, from, to int) (leads []lead) {
	at, inCode, afterBlank := 0, false, true
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		fence, inside := strings.HasPrefix(trimmed, "```"), from <= at && at+len(line) <= to
		switch blank := strings.Trim(trimmed, "-|: ") == ""; {
		case !inside || blank:
		case !inCode && !fence && (afterBlank || listItem.MatchString(line)):
			leads = append(leads, lead{text: trimmed, from: at, to: at + len(line)})
		case len(leads) > 0:
			leads[len(leads)-1].continues = true
		}
		at, inCode, afterBlank = at+len(line), inCode != fence, trimmed == "" || fence
	}
	return leads
}

func weigh(leads []lead, length int) (bytes int) {
	for _, l := range leads {
		bytes += min(len(l.text), length) + len(" …\n")
	}
	return bytes
}

// thinned drops a quarter of the leads, evenly. The one before each then continues.
func thinned(leads []lead) (kept []lead) {
	for i, l := range leads {
		if i%4 == 1 {
			kept[len(kept)-1].continues = true
		} else {
			kept = append(kept, l)
		}
	}
	return kept
}
