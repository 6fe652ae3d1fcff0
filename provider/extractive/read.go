package extractive

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/toolcall"
)

// A reader turns messages into entries.
type reader struct {
	*record
	dir toolcall.Dir

	said     *entry            // the assistant's last words, if no call has followed them
	jobs     map[string]*entry // that started the work in the background, by its ID
	commands map[string]*entry // the last run of each
}

// read adds the entries of messages. dir is where the agent works, or "".
func (r *record) read(messages []history.Message, dir string) {
	exchanges := toolcall.Exchanges(messages)
	in := reader{record: r, dir: toolcall.DirOf(dir, exchanges), jobs: map[string]*entry{}, commands: map[string]*entry{}}
	for _, m := range messages {
		for _, part := range m.Parts {
			if part.Kind == history.Call {
				if checkpoint.Asks(part) {
					in.endTurn()
				}
				in.said = nil
				in.call(exchanges[0], m.Number)
				exchanges = exchanges[1:]
			} else if strings.TrimSpace(part.Text) != "" {
				in.text(m, part)
			}
		}
	}
	in.endTurn()
}

// endTurn notes that the assistant's last words were an answer, as the user is next.
func (in *reader) endTurn() {
	if in.said != nil && !strings.HasSuffix(in.said.head, ":") {
		in.said.kind = answer
	}
	in.said = nil
}

func (in *reader) text(m history.Message, part history.Part) {
	switch {
	case checkpoint.Said(m, part).Text != "":
		in.endTurn()
	case part.Kind == history.Checkpoint:
		in.checkpoint(part.Text)
	case part.Kind == history.Summary:
		in.absorb(part.Text, m.Number)
	case part.Kind == history.Text && m.Role == history.Assistant:
		in.said = in.add(entry{number: m.Number, kind: remark, head: strings.TrimSpace(part.Text)})
	case part.Kind == history.Text && m.Role != history.User, part.Kind == history.Context:
		in.context(m, strings.TrimSpace(part.Text))
	}
}

// checkpoint takes in the summary of an earlier checkpoint, or of a piece of one.
func (in *reader) checkpoint(text string) {
	if _, opens := history.CheckpointID(text); opens {
		c := checkpoint.Parse(text)
		in.absorb(c.Summary, c.First)
	} else {
		in.absorbEntries(text)
	}
}

// context takes from a harness's text what happened, and leaves its boilerplate,
// which it sends again by itself.
func (in *reader) context(m history.Message, text string) {
	notice, isNotice := toolcall.NoticeIn(text)
	e := entry{number: m.Number, bodyNumber: m.Number}
	switch opens := func(prefix string) bool { return strings.HasPrefix(text, prefix) }; {
	case isNotice:
		in.endTurn()
		if started := in.jobs[notice.Job]; started != nil {
			started.status, started.body = "", "reported in #"+strconv.Itoa(m.Number)
			if notice.Failed {
				started.status = failed
			}
		}
		e.kind, e.head, e.body = report, cmp.Or(notice.Status, notice.Job), in.dir.Text(notice.Report)
	case opens("Message Type: "): // from another of Codex's agents
		e.kind = report
		e.head, e.body, _ = strings.Cut(text, "\nPayload:\n")
	case opens("[Request interrupted"), opens("<turn_aborted>"):
		e.kind, e.head = event, "the user interrupted the turn"
	case opens("<bash-stdout>"), opens("<user_shell_command>"), opens("Ran `"):
		e.kind, e.head, e.body = event, "the user ran a command", in.dir.Text(text)
	case opens("<tool_response>"), opens("<tool_result>"), m.Role == history.Assistant: // a tool that the provider ran
		e.kind, e.head, e.body = called, "a tool", flatten(text)
	case opens("Stop hook feedback:"):
		e.kind, e.head = event, text
	case m.Role == history.System && !opens("<"):
		e.kind, e.head = instruction, text
	default:
		return
	}
	in.add(e)
}
