package toolcall

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// An Outcome is how a call ended, by what its harness says and never by the
// words of its output.
type Outcome struct {
	Output string // without the harness's lines around it
	Failed bool
	Exit   int    // the status of a command that failed, if it is known
	Job    string // the ID under which the work goes on, if it has not ended
}

// envelopeBytes is more than a harness puts before or after an output.
const envelopeBytes = 2 << 10

var (
	// Codex writes lines such as these above "Output:".
	codexHeader = regexp.MustCompile(`^(?:Command: (?s:.*?)\n)??(?:(?:Chunk ID:|Wall time:?|Original token count:|Total output lines:|` +
		`Process exited with code|Process running with session ID|Exit code:|Script \w+) ?.*\n)+Output:\n`)
	codexExit = regexp.MustCompile(`(?m)^(?:Process exited with code|Exit code:) (-?\d+)$`)
	codexJob  = regexp.MustCompile(`(?m)^Process running with session ID (\d+)$`)

	// Claude Code opens a failed command's output with its status. pi and DSH close it so.
	openingExit = regexp.MustCompile(`^Exit code (\d+)\n?`)
	closingExit = regexp.MustCompile(`^(?:Command exited with code (\d+)|\[exit code: (\d+)\])$`)

	jobStart = regexp.MustCompile(`^(?:Command (?:running in background|was manually backgrounded by user) with ID:|` +
		`Async agent launched successfully\.(?s:.{0,300}?)agentId:|started (?:background (?:subagent )?job|subagent)|\{"agent_id": ?") ?([\w-]+)`)

	// Claude Code says how background work stands in these tags, in a notice or ahead of its output.
	jobStatus = regexp.MustCompile(`<status>(\w+)</status>`)
	jobExit   = regexp.MustCompile(`<exit_code>(-?\d+)</exit_code>`)

	colours = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
)

// OutcomeOf reads a call's result.
func OutcomeOf(result history.Part) Outcome {
	o := Outcome{Output: result.Text, Failed: result.Failed}
	start := o.Output[:min(len(o.Output), envelopeBytes)]
	if job := jobStart.FindStringSubmatch(start); job != nil {
		return Outcome{Job: job[1]}
	}
	if header := codexHeader.FindString(start); header != "" {
		o.Output, o.Job = o.Output[len(header):], group(codexJob.FindStringSubmatch(header))
		return o.exited(group(codexExit.FindStringSubmatch(header)))
	}
	if strings.HasPrefix(start, `{"output":`) {
		if v, _ := jsontree.Parse([]byte(o.Output)); v.Get("metadata", "exit_code").Exists() {
			o.Output = v.Get("output").Text()
			return o.exited(string(v.Get("metadata", "exit_code").Raw()))
		}
	}
	if exit := openingExit.FindStringSubmatch(start); exit != nil && o.Failed {
		o.Output = o.Output[len(exit[0]):]
		return o.exited(exit[1])
	}
	body := strings.TrimRight(o.Output, "\n")
	lastLine := strings.LastIndexByte(body, '\n') + 1
	if exit := closingExit.FindStringSubmatch(body[lastLine:]); exit != nil {
		o.Output = body[:lastLine]
		return o.exited(exit[1] + exit[2])
	}
	return o
}

// OutcomeOfPoll reads the result of a call that asked after a job.
func OutcomeOfPoll(result history.Part, job string) Outcome {
	o := OutcomeOf(result)
	if !strings.HasPrefix(o.Output, "<") { // only Claude Code has an envelope of tags
		return o
	}
	envelope, _, _ := strings.Cut(o.Output[:min(len(o.Output), envelopeBytes)], "<output>")
	envelope, _, _ = strings.Cut(envelope, "<stdout>")
	status := group(jobStatus.FindStringSubmatch(envelope))
	if status == "running" {
		o.Job = job
	}
	o.Failed = o.Failed || endedBadly(status)
	return o.exited(group(jobExit.FindStringSubmatch(envelope)))
}

func endedBadly(status string) bool { return status == "failed" || status == "killed" }

func group(match []string) string {
	if match == nil {
		return ""
	}
	return match[1]
}

func (o Outcome) exited(status string) Outcome {
	o.Exit, _ = strconv.Atoi(status) // a command that is still running has none
	o.Failed = o.Failed || o.Exit != 0
	return o
}

// Plain returns an output without a terminal's colours, or the reminders that a
// harness has added to its end.
func Plain(output string) string {
	if strings.HasSuffix(strings.TrimSpace(output), "</system-reminder>") {
		output = output[:remindersStart(output)]
	}
	if strings.IndexByte(output, '\x1b') >= 0 {
		output = colours.ReplaceAllString(output, "")
	}
	return strings.TrimSpace(strings.ReplaceAll(output, "\r\n", "\n"))
}

// remindersStart returns where the reminders that end an output begin. A harness starts
// them on a line of their own, so a tag inside a line is only mentioned. But a reminder
// may quote anything, so no tag after the first that starts a line can be trusted.
func remindersStart(output string) int {
	const tag = "<system-reminder>"
	if at := strings.Index("\n"+output, "\n"+tag); at >= 0 {
		return at
	}
	before, _, _ := strings.Cut(output, tag)
	return len(before)
}

// A Notice is a harness's word that work in the background has ended.
type Notice struct {
	Job    string
	Status string // in the harness's words
	Failed bool   // or it was killed
	Report string
}

var dshNotice = regexp.MustCompile(`^background job ([\w-]+) `)

// NoticeIn reads text that a harness put into the conversation.
func NoticeIn(text string) (Notice, bool) {
	text = strings.TrimSpace(text)
	if job := dshNotice.FindStringSubmatch(text); job != nil {
		return Notice{Job: job[1], Status: text}, true
	}
	if body, found := Element(text, "subagent_notification"); found && strings.HasPrefix(text, "<subagent_notification") {
		v, _ := jsontree.Parse([]byte(body))
		return Notice{Job: v.Get("agent_id").Or(v.Get("agent_path")).Text(), Report: body}, true
	}
	// Claude Code may put a sentence of its own, or a reminder's tag, before this one.
	if !strings.Contains(text[:min(len(text), envelopeBytes)], "<task-notification>") {
		return Notice{}, false
	}
	var n Notice
	n.Job, _ = Element(text, "task-id")
	n.Status, _ = Element(text, "summary")
	n.Report, _ = Element(text, "result")
	n.Failed = endedBadly(group(jobStatus.FindStringSubmatch(text)))
	return n, n.Job != ""
}

// Element returns what stands between the first tag of a name and the next that closes it.
func Element(text, name string) (content string, found bool) {
	_, rest, _ := strings.Cut(text, "<"+name+">")
	content, _, found = strings.Cut(rest, "</"+name+">")
	return strings.TrimSpace(content), found
}

// Polled returns the job that a call asks after, writes to or stops, or "".
func Polled(call history.Part) (job string, stops bool) {
	switch Fold(call.Name) {
	case "killshell", "killbash", "taskstop", "jobkill", "closeagent", "interruptagent":
		stops = true
	case "writestdin", "bashoutput", "taskoutput", "joboutput":
	default:
		return "", false
	}
	id := ArgumentsOf(call).Any("sessionid", "taskid", "shellid", "bashid", "jobid", "agentid", "id", "target")
	return strings.Trim(string(id.Raw()), `"`), stops
}
