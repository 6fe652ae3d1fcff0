package extractive

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/toolcall"
)

// A record is a list of entries, oldest first. It is written as
//
//	#12 assistant: The export repeats a query for each row.
//	#14 ran: go test ./export
//	→ failed, exit 1: --- FAIL: TestExport
//	#16 edited: export/export.go
//	→ +rows := loadBatch(ids)
//
// and reads back from that form, which is how records of parts are merged, and
// how a checkpoint is carried forward when its originals are gone.
type record struct{ entries []*entry }

// A kind of entry is also its label.
type kind string

const (
	earlier     kind = "earlier summary"
	instruction kind = "system"
	answer      kind = "assistant, ending its turn"
	remark      kind = "assistant"
	question    kind = "asked the user"
	report      kind = "report" // from work in the background
	called      kind = "called" // a tool whose result cannot be had again
	ran         kind = "ran"
	edited      kind = "edited"
	wrote       kind = "wrote"
	removed     kind = "removed"
	looked      kind = "looked at"
	event       kind = "event" // something that the harness says happened
	gap         kind = "left out"
	names       kind = "names used in the work and cut above"
)

var kinds = []kind{earlier, instruction, answer, remark, question, report, called, ran, edited, wrote, removed, looked, event, gap, names}

// An entry is one thing that was said or done.
type entry struct {
	number int
	kind   kind
	head   string // what was said, or what was called

	// These tell how a call ended.
	status     string // empty if it succeeded, and otherwise one of the words below
	body       string // its output, or what an edit changed
	bodyNumber int    // of the message that holds all of the body

	change     toolcall.Change // stands for the body, which is costly to work out and mostly cut
	superseded bool            // the same command was run again
	unquoted   []quote         // what it read from disk, which is only searched for names
	findings   []*entry        // what its searches printed
	spare      bool            // it can be had again, so it is quoted only if there is room to spare
}

// A quote is text from the message with the given number.
type quote struct {
	number int
	text   string
}

// The words that a status starts with.
const (
	failed     = "failed"
	refused    = "refused by the user"
	unfinished = "no result"
	stopped    = "stopped before its end"
	running    = "left running"
)

// outcomeMark starts the line on which a call's outcome does.
const outcomeMark = "→ "

func (r *record) add(e entry) *entry {
	r.entries = append(r.entries, &e)
	return &e
}

// text writes the entry, with a head and a body that may have been cut.
func (e *entry) text(head, body string) string {
	text := "#" + strconv.Itoa(e.number) + " " + string(e.kind) + ": " + escape(head)
	switch {
	case e.status != "" && body != "":
		return text + "\n" + outcomeMark + e.status + ": " + escape(body)
	case e.status == "" && statusOpening.MatchString(body): // or a success would read as a failure
		return text + "\n" + outcomeMark + `\` + escape(body)
	case e.status != "" || body != "":
		return text + "\n" + outcomeMark + e.status + escape(body)
	}
	return text
}

// escape keeps quoted text from passing for an entry, an outcome or a checkpoint's markup.
func escape(text string) string {
	lines := strings.SplitAfter(text, "\n")
	for i, line := range lines[1:] {
		if _, _, starts := checkpoint.EntryAt(line); starts || strings.HasPrefix(line, outcomeMark) {
			lines[i+1] = `\` + line
		}
	}
	return checkpoint.Escape(strings.Join(lines, ""))
}

// absorb takes in a summary of earlier messages, of which the first has the given
// number. One that is not a record is kept as a single entry.
func (r *record) absorb(summary string, number int) {
	entries, isRecord := strings.CutPrefix(summary, checkpoint.RecordPreface)
	if isRecord {
		r.absorbEntries(entries)
	} else if summary = strings.TrimSpace(summary); summary != "" {
		r.add(entry{number: number, kind: earlier, head: summary})
	}
}

// absorbEntries reads back what [entry.text] wrote, or any piece of it.
func (r *record) absorbEntries(text string) {
	var last *entry
	var lines strings.Builder
	finish := func() {
		if last != nil {
			head, outcome, _ := strings.Cut(strings.TrimSpace(lines.String()), "\n"+outcomeMark)
			last.head, last.bodyNumber = head, cmp.Or(cutIn(outcome), last.number)
			last.status, last.body = splitOutcome(outcome)
		}
		lines.Reset()
	}
	for line := range strings.Lines(text) {
		if number, rest, starts := checkpoint.EntryAt(line); starts {
			finish()
			label, rest, _ := strings.Cut(rest, ": ")
			last, line = nil, rest
			if slices.Contains(kinds, kind(label)) {
				last = r.add(entry{number: number, kind: kind(label)})
			}
		}
		lines.WriteString(line)
	}
	finish()
}

// statusOpening matches a whole status, and not an output that only starts with the
// same words. A status is never cut, so a long one would crowd out the rest of a record.
var statusOpening = regexp.MustCompile(`^(` + failed + `(?:, exit -?\d+)?|` + refused + `|` + unfinished + `|` + stopped + `|` + running + ` as [\w-]+)(?:: |$)`)

func splitOutcome(outcome string) (status, body string) {
	if match := statusOpening.FindStringSubmatch(outcome); match != nil {
		return match[1], outcome[len(match[0]):]
	}
	return "", outcome
}

// cutIn returns the number in the last mark of a cut in text, or 0.
func cutIn(text string) int {
	const opening = "[…#"
	at := strings.LastIndex(text, opening)
	if at < 0 {
		return 0
	}
	digits, _, _ := strings.Cut(text[at+len(opening):], "]")
	number, _ := strconv.Atoi(digits)
	return number
}
