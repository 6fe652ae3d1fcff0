package extractive

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/toolcall"
)

const (
	// maxOutputBytes is how much of each end of an output is ever looked at.
	maxOutputBytes = 16 << 10
	// lookBytes is how much of a search is quoted, and maxLookedBytes how long a run of them may get.
	lookBytes, maxLookedBytes = 80, 400
)

// call adds the entries of a call that is in the message with the given number.
func (in *reader) call(x toolcall.Exchange, number int) {
	outcome := toolcall.OutcomeOf(x.Result)
	e := entry{number: number, status: statusOf(x, outcome), bodyNumber: x.ResultNumber}
	if e.status != refused {
		e.body = ends(outcome.Output)
	}
	switch job, stops := toolcall.Polled(x.Call); {
	case in.jobs[job] != nil && x.Answered():
		if e.status = statusOf(x, toolcall.OutcomeOfPoll(x.Result, job)); stops && e.status == "" {
			e.status = stopped
		}
		in.jobs[job].continued(e, in.dir)
	case checkpoint.Asks(x.Call):
		in.add(entry{number: number, kind: question, head: flatten(x.Call.Text)})
	case checkpoint.SetsState(x.Call) && e.status == "":
	case x.Action.Effect == toolcall.Looks && e.status != refused:
		in.look(x, number)
	case x.Action.Effect == toolcall.Edits:
		in.edit(x.Action.Files, e)
	default:
		started := in.run(x, e)
		if outcome.Job != "" {
			in.jobs[outcome.Job] = started
		}
	}
}

func statusOf(x toolcall.Exchange, outcome toolcall.Outcome) string {
	switch {
	case !x.Answered():
		return unfinished
	case checkpoint.Refused(x):
		return refused
	case outcome.Job != "":
		return running + " as " + outcome.Job
	case outcome.Exit != 0:
		return failed + ", exit " + strconv.Itoa(outcome.Exit)
	case outcome.Failed:
		return failed
	}
	return ""
}

func ends(output string) string { return excerpt.Trim(output, maxOutputBytes) }

// continued adds to a command what a later look at it showed, so that it stands
// once, with the outcome that it really had.
func (e *entry) continued(later entry, dir toolcall.Dir) {
	e.status = later.status
	if output := toolcall.Plain(later.body); output != "" {
		e.body, e.bodyNumber = strings.TrimSpace(ends(e.body+"\n"+dir.Text(output))), later.bodyNumber
	}
}

// look adds to the run of reads and searches that the record ends with.
func (in *reader) look(x toolcall.Exchange, number int) {
	var what []string
	var sought string
	for _, file := range x.Action.Files {
		what = append(what, path.Base(file.Path)) // the ledger has its path
	}
	if what == nil {
		sought = in.dir.Text(cmp.Or(x.Action.Command, x.Call.Name+" "+toolcall.ArgumentsOf(x.Call).Any("pattern", "query", "path").Text()))
		what = []string{"`" + excerpt.Line(sought, lookBytes) + "`"}
	}
	if n := len(in.entries); n == 0 || in.entries[n-1].kind != looked || len(in.entries[n-1].head) > maxLookedBytes {
		in.add(entry{number: number, kind: looked})
	}
	run := in.entries[len(in.entries)-1]
	run.unquoted = append(run.unquoted, quote{x.ResultNumber, x.Result.Text[:min(len(x.Result.Text), 2*maxOutputBytes)]})
	if outcome := toolcall.OutcomeOf(x.Result); sought != "" && outcome.Output != "" {
		run.findings = append(run.findings, &entry{number: number, kind: ran, spare: true, status: statusOf(x, outcome),
			head: sought, body: in.dir.Text(toolcall.Plain(ends(outcome.Output))), bodyNumber: x.ResultNumber})
	}
	for _, name := range what {
		if !strings.Contains(run.head, name) {
			run.head = strings.TrimPrefix(run.head+", "+name, ", ")
		}
	}
}

func (in *reader) edit(files []toolcall.File, call entry) {
	if call.status != "" { // nothing was changed, so only the reason matters
		call.kind, call.body = edited, in.dir.Text(toolcall.Plain(call.body))
		for _, file := range files {
			call.head = strings.TrimPrefix(call.head+", "+in.dir.Path(file.Path), ", ")
		}
		in.add(call)
		return
	}
	for _, file := range files {
		e := entry{number: call.number, kind: edited, head: in.dir.Path(file.Path), change: file.Change, bodyNumber: call.number}
		if file.Use == toolcall.Removed {
			e.kind = removed
		} else if file.Change.Whole {
			e.kind = wrote
		}
		in.add(e)
	}
}

// run adds a command, or a call of a tool that we do not know.
func (in *reader) run(x toolcall.Exchange, e entry) *entry {
	e.body = in.dir.Text(flatten(toolcall.Plain(e.body)))
	if x.Action.Command == "" {
		e.kind, e.head = called, strings.TrimSpace(x.Call.Name+" "+in.dir.Text(flatten(ends(x.Call.Text))))
		return in.add(e)
	}
	// A program that runs commands may apply patches too.
	for _, file := range x.Action.Files {
		if file.Change.Diff() != "" {
			in.edit([]toolcall.File{file}, entry{number: e.number})
		}
	}
	e.kind, e.head = ran, in.dir.Text(strings.TrimSpace(ends(x.Action.Command)))
	if e.status == "" { // the lines of a failure may be alike, and each matter
		e.body = withoutListing(e.body, e.bodyNumber)
	}
	if elsewhere := in.dir.Path(x.Action.Dir); elsewhere != "" && elsewhere != string(in.dir) {
		e.head = "cd " + elsewhere + " && " + e.head
	}
	if before := in.commands[e.head]; before != nil {
		before.superseded = true
	}
	in.commands[e.head] = in.add(e)
	return in.commands[e.head]
}

// flatten returns JSON as lines of "name: value", without its quoting and its
// empty values, which take much room and say nothing. Other text is returned as it is.
func flatten(text string) string {
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return text
	}
	v, err := jsontree.Parse([]byte(text))
	if err != nil {
		return text
	}
	var b strings.Builder
	writeFlat(&b, "", v)
	return strings.TrimSpace(b.String())
}

func writeFlat(b *strings.Builder, label string, v jsontree.Value) {
	switch {
	case v.IsObject():
		for name, member := range v.Members() {
			writeFlat(b, name.Text()+": ", member)
		}
	case v.IsArray():
		for item := range v.Items() {
			writeFlat(b, label, item)
		}
	case v.Text() != "":
		b.WriteString(label + v.Text() + "\n")
	case v.Exists() && !v.IsString():
		b.WriteString(label + string(v.Raw()) + "\n")
	}
}
