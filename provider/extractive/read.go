package extractive

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/toolcall"
)

// How much is quoted, in bytes.
const (
	shortItem   = 110
	mediumItem  = 200
	longItem    = 400
	answerBytes = 2400
	errorSearch = 2 << 10 // at each end of a command's output

	recentCalls = 5
)

var (
	decisionCues = excerpt.NewCues(
		"decided", "decision", "we will use", "we'll use", "i'll use", "root cause", "the cause",
		"the problem is", "the problem was", "the issue is", "the issue was", "the bug is", "the fix", "going with", "rather than", "turns out",
		"chose", "agreed", "决定", "原因",
	)
	errorCues = excerpt.NewCues(
		"error:", "error ts", "error[", "fatal:", "panic:", "--- fail", "fail:", "failed:", "traceback", "exception:",
		"command not found", "no such file", "permission denied", "exited with code",
	)
	colours = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)
	// browsing commands change nothing, and what they showed is stale by now.
	browsing = []string{"ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "pwd", "echo", "sed -n", "nl", "tree",
		"git status", "git diff", "git log", "git show"}
)

// read takes notes on messages.
func (n *notes) read(messages []history.Message) {
	var request, answer string
	for _, m := range messages {
		for _, part := range m.Parts {
			switch {
			case part.Kind == history.Checkpoint:
				n.readCheckpoint(part.Text)
			case part.Kind == history.Summary:
				n.absorb(part.Text)
			case m.Role == history.System:
				n.add(instructions, excerpt.Line(part.Text, longItem))
			case part.Kind != history.Text || strings.TrimSpace(part.Text) == "":
			case m.Role == history.User:
				request, answer = part.Text, ""
				n.add(requests, strings.ReplaceAll(excerpt.Line(part.Text, shortItem), arrow, " -> "))
			case m.Role == history.Assistant:
				answer = part.Text
				n.conclude(outcome(answer))
				n.readDecisions(answer)
			}
		}
	}
	n.readLatest(request, answer, n.readCalls(toolcall.Exchanges(messages)))
}

// readCheckpoint takes in the summary of a checkpoint, or of a piece of one.
func (n *notes) readCheckpoint(text string) {
	if summary := checkpoint.Parse(text).Summary; summary != "" {
		n.absorb(summary)
	} else if _, first := history.CheckpointID(text); !first {
		n.absorbLists(text)
	}
}

// outcome quotes the start of an answer, and says so if it only announces a next step.
func outcome(answer string) string {
	text := excerpt.Line(prose(excerpt.Start(answer, answerBytes)), mediumItem)
	if strings.HasSuffix(strings.TrimSpace(answer), ":") {
		return "(in mid-work) " + excerpt.Start(text, shortItem)
	}
	return text
}

// prose returns Markdown without its code blocks, emphasis and heading marks.
func prose(text string) string {
	var b strings.Builder
	code := false
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			code = !code
		} else if !code {
			b.WriteString(strings.ReplaceAll(strings.TrimLeft(line, "#"), "**", ""))
		}
	}
	return b.String()
}

func (n *notes) readDecisions(text string) {
	if !decisionCues.In(text) {
		return
	}
	for sentence := range excerpt.Sentences(prose(text)) {
		complete := !strings.HasSuffix(sentence, ":") && !strings.HasSuffix(sentence, "?") && len(sentence) > 40
		if complete && decisionCues.In(sentence) {
			n.add(decisions, excerpt.Line(strings.TrimLeft(sentence, "-* "), longItem))
		}
	}
}

// readCalls notes commands, errors and the to-do list, and returns a line for each of the last calls.
func (n *notes) readCalls(exchanges []toolcall.Exchange) (last []string) {
	for i, e := range exchanges {
		action := toolcall.Parse(e.Call)
		if items := todoItems(e.Call); items != nil {
			n[todo] = items
		}
		runs, recent := action.Command != "" && !browses(action.Command), i >= len(exchanges)-recentCalls
		if !runs && !recent && !e.Result.Failed {
			continue
		}
		name := describe(e.Call, action)
		if reason := errorLine(e.Result); reason != "" && (runs || e.Result.Failed) {
			n.add(failures, name+": "+reason)
			name += " (failed)"
		}
		if runs {
			n.add(commands, name)
		}
		if recent {
			last = append(last, name)
		}
	}
	return slices.Compact(last)
}

func describe(call history.Part, action toolcall.Action) string {
	switch {
	case action.Command != "":
		return "`" + excerpt.Line(withoutCd(action.Command), shortItem) + "`"
	case action.Files != nil:
		return excerpt.Line(call.Name+" "+path.Base(action.Files[0].Path), shortItem)
	}
	return excerpt.Line(call.Name+" "+call.Text, shortItem)
}

func withoutCd(command string) string {
	if i := strings.IndexAny(command, "&;\n"); i >= 0 && strings.HasPrefix(command, "cd ") {
		return strings.TrimLeft(command[i:], "&; \n")
	}
	return command
}

func browses(command string) bool {
	command = withoutCd(command) + " "
	return !strings.Contains(command, " > ") &&
		slices.ContainsFunc(browsing, func(program string) bool { return strings.HasPrefix(command, program+" ") })
}

// errorLine returns the line that says why a call failed, or "" if it seems not to have.
func errorLine(result history.Part) string {
	text := result.Text
	if len(text) > 2*errorSearch {
		text = text[:errorSearch] + "\n" + text[len(text)-errorSearch:]
	}
	if errorCues.In(text) {
		for line := range strings.Lines(text) {
			if errorCues.In(line) {
				return excerpt.Line(colours.ReplaceAllString(line, ""), mediumItem)
			}
		}
	}
	if result.Failed {
		return cmp.Or(excerpt.Line(colours.ReplaceAllString(text, ""), mediumItem), "no output")
	}
	return ""
}

// todoItems reads the list that a call to a planning tool sets.
func todoItems(call history.Part) (items []string) {
	if name := strings.ToLower(call.Name); !strings.Contains(name, "todo") && !strings.Contains(name, "plan") {
		return nil
	}
	type item struct {
		Content string `json:"content"`
		Step    string `json:"step"`
		Status  string `json:"status"`
	}
	var list struct {
		Todos []item `json:"todos"`
		Plan  []item `json:"plan"`
	}
	if json.Unmarshal([]byte(call.Text), &list) != nil {
		return nil
	}
	for _, it := range slices.Concat(list.Todos, list.Plan) {
		items = append(items, excerpt.Line("["+it.Status+"] "+cmp.Or(it.Content, it.Step), mediumItem))
	}
	return items
}

// readLatest replaces what these messages say anew of the latest state.
func (n *notes) readLatest(request, answer string, calls []string) {
	if request != "" {
		n.start(lastRequest)
		n.add(lastRequest, excerpt.Line(request, longItem))
	}
	if calls != nil {
		n.start(lastCalls)
		n[lastCalls] = calls
	}
	if answer != "" {
		n.start(lastAnswer)
		for line := range strings.Lines(prose(excerpt.Start(answer, answerBytes))) {
			n.add(lastAnswer, excerpt.Line(strings.TrimPrefix(strings.TrimSpace(line), "- "), longItem))
		}
	}
}
