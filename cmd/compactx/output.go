package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

// exitStatus is the exit status for each class of failure.
var exitStatus = map[diag.Class]int{
	diag.ClassSummary:     1,
	diag.ClassUsage:       2,
	diag.ClassInput:       3,
	diag.ClassBusy:        4,
	diag.ClassChanged:     5,
	diag.ClassCommit:      6,
	diag.ClassPersistence: 7,
	diag.ClassCancelled:   130,
}

// A failureReport is the part of a JSON object that says what went wrong.
type failureReport struct {
	Code    diag.Code  `json:"code,omitzero"`
	Class   diag.Class `json:"class,omitzero"`
	Message string     `json:"message,omitzero"`
	Detail  string     `json:"detail,omitzero"`
	Hint    string     `json:"hint,omitzero"`
}

func describeFailure(err error) failureReport {
	failure := diag.Of(err)
	if failure == nil {
		return failureReport{}
	}
	entry := failure.Code.Entry()
	return failureReport{failure.Code, entry.Class, entry.Message, failure.Detail, glossary.Reword(failure.Hint)}
}

// fail reports the failure of a command line, and returns its exit status.
func (a *app) fail(err error, args []string) int {
	failure := diag.Of(err)
	fmt.Fprintf(a.stderr, "compactx: %v\nhint: %s\n", failure, glossary.Reword(failure.Hint))
	// A mistake in the flags can stop them being read before --json is.
	if a.json = a.json || slices.Contains(args, "--json"); a.json && !a.reported {
		if slices.Contains(args, "compact") {
			var report compactReport
			report.conclude(err)
			_ = a.printOutcome(report, err)
		} else {
			_ = a.printOutcome(describeFailure(err), err)
		}
	}
	return exitStatus[failure.Code.Class()]
}

// printJSON prints one JSON object.
func (a *app) printJSON(report any) error {
	err := json.MarshalWrite(a.stdout, report, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = fmt.Fprintln(a.stdout)
	}
	return outputError(err)
}

// printOutcome prints a JSON object that tells of failure, which may be nil, and returns that.
func (a *app) printOutcome(report any, failure error) error {
	a.reported = true
	if err := a.printJSON(report); failure == nil {
		return err
	}
	return failure
}

func outputError(err error) error {
	if err == nil {
		return nil
	}
	return diag.Wrap(err, diag.OutputFailed, "")
}

// A table aligns rows of cells, and keeps untrusted text in them from reaching
// the terminal as anything but text.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

var cellBreaks = strings.NewReplacer("\t", " ", "\n", " ")

// cell makes text printable on one line.
func cell(text string) string { return cellBreaks.Replace(diag.Printable(text)) }

func (t table) row(cells ...string) {
	for i, text := range cells {
		cells[i] = cell(text)
	}
	fmt.Fprintln(t.w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (t table) flush() error { return outputError(t.w.Flush()) }

func number(n int) string { return humanize.Comma(int64(n)) }

// count returns "1 call" or "2,000 calls".
func count(n int, noun string) string { return number(n) + " " + english.PluralWord(n, noun, "") }

func dollars(cost float64) string { return fmt.Sprintf("$%.4f", cost) }

// list joins the phrases that are not empty.
func list(phrases ...string) string {
	return strings.Join(slices.DeleteFunc(phrases, func(phrase string) bool { return phrase == "" }), ", ")
}

// some is count, or "" for none.
func some(n int, noun, rest string) string {
	if n == 0 {
		return ""
	}
	return count(n, noun) + rest
}

func describeUnread(u marker.Unread) string {
	return list(some(u.Images, "image", ""), some(u.Attachments, "attachment", ""),
		some(u.SealedReasoning, "block", " of encrypted reasoning"), some(u.SealedSummaries, "encrypted summary", ""))
}

// describeAllUnread says "nothing" only if nothing was left out by rule either.
func describeAllUnread(u marker.Unread, leftOut int) string {
	if u == (marker.Unread{}) && leftOut == 0 {
		return "nothing"
	}
	return describeUnread(u)
}

func describeLeftOut(tokens, of int) string {
	if tokens == 0 {
		return ""
	}
	return fmt.Sprintf("%d%% of the replaced text (%s), which `compactx recall` still finds", 100*tokens/of, count(tokens, "token"))
}

func describeSpend(usage *marker.Usage, cost *float64) string {
	if usage == nil {
		return ""
	}
	text := number(usage.Input) + " tokens in, " + number(usage.Output) + " out"
	if cost != nil {
		text += ", " + dollars(*cost) + " at list price"
	}
	return text
}
