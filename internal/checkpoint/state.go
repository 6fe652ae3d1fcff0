package checkpoint

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/toolcall"
)

const (
	// itemBytes is the length of a line in the lists of tasks and of running work,
	// and maxItems how many of the newest each list keeps.
	itemBytes, maxItems = 240, 100

	approvedPlan = "\n## Approved Plan"
	skillOpening = "Base directory for this skill: "
)

// stateTools follow the calls that succeed in changing the standing state, by
// the folded name of their tool.
var stateTools = map[string]func(g *gathering, args toolcall.Arguments, output string, number int){
	"exitplanmode": (*gathering).approvePlan,
	"skill":        (*gathering).loadSkill,
	"todowrite":    (*gathering).setTasks,
	"updateplan":   (*gathering).setTasks,
	"taskcreate":   (*gathering).createTask,
	"taskupdate":   (*gathering).updateTask,
}

// SetsState reports whether all that a call does, if it succeeds, is pinned.
func SetsState(call history.Part) bool { return stateTools[toolcall.Fold(call.Name)] != nil }

func (g *gathering) followState(e toolcall.Exchange, outcome toolcall.Outcome, number int) {
	if follow := stateTools[toolcall.Fold(e.Call.Name)]; follow != nil {
		follow(g, toolcall.ArgumentsOf(e.Call), toolcall.Plain(outcome.Output), number)
	}
	// Codex and pi load a skill by reading its file, where it can be read again.
	for _, file := range e.Action.Files {
		if path.Base(file.Path) == "SKILL.md" && file.Use == toolcall.Read {
			g.addSkill(Note{Name: path.Base(path.Dir(file.Path)), Number: number, Text: "Read from " + file.Path})
		}
	}
}

// approvePlan prefers the plan in the result, which the user may have edited.
func (g *gathering) approvePlan(args toolcall.Arguments, output string, number int) {
	_, heading, _ := strings.Cut(output, approvedPlan)
	_, plan, _ := strings.Cut(heading, "\n")
	if plan = cmp.Or(strings.TrimSpace(plan), args.Any("plan").Text()); plan != "" {
		g.Plan = Note{Number: number, Text: plan}
	}
}

func (g *gathering) loadSkill(args toolcall.Arguments, output string, number int) {
	name := args.Any("skill", "name", "command").Text()
	if strings.HasPrefix(output, "Launching skill") {
		g.awaited, output = name, ""
	}
	g.addSkill(Note{Name: name, Number: number, Text: output})
}

func (g *gathering) addSkill(skill Note) {
	skill.Name = excerpt.Line(skill.Name, itemBytes)
	g.Skills = append(slices.DeleteFunc(g.Skills, func(n Note) bool { return n.Name == skill.Name }), skill)
	g.Skills = g.Skills[max(0, len(g.Skills)-maxItems):]
}

// context takes in what a harness put into the conversation.
func (g *gathering) context(text string, number int) {
	notice, isNotice := toolcall.NoticeIn(text)
	dir, _, _ := strings.Cut(text[:min(len(text), maxPathBytes)], "\n")
	switch {
	case isNotice:
		g.endJob(notice.Job)
	case strings.HasPrefix(text, "<skill>"):
		name, _ := toolcall.Element(text, "name")
		g.addSkill(Note{Name: name, Number: number, Text: text})
	case strings.HasPrefix(text, skillOpening):
		g.addSkill(Note{Name: cmp.Or(g.awaited, path.Base(dir)), Number: number, Text: text})
	case g.awaited != "" && !strings.HasPrefix(text, "<"):
		g.addSkill(Note{Name: g.awaited, Number: number, Text: text})
	}
	g.awaited = ""
}

func task(id, status, subject string) Item {
	return Item{excerpt.Line(id, itemBytes), excerpt.Line("["+cmp.Or(status, "pending")+"] "+subject, itemBytes)}
}

func (item Item) done() bool { return strings.HasPrefix(item.Text, "[completed]") }

func (g *gathering) setTasks(args toolcall.Arguments, _ string, _ int) {
	list := args.Any("todos", "plan")
	if !list.IsArray() {
		return
	}
	g.Tasks = nil
	for item := range list.Items() {
		g.Tasks = appended(g.Tasks, task(strconv.Itoa(len(g.Tasks)+1), item.Get("status").Text(), item.Get("content").Or(item.Get("step")).Text()))
	}
}

func appended(items []Item, item Item) []Item {
	return append(items[max(0, len(items)+1-maxItems):], item)
}

var createdTask = regexp.MustCompile(`^Task #(\w+)`)

func (g *gathering) createTask(args toolcall.Arguments, output string, _ int) {
	if id := createdTask.FindStringSubmatch(output); id != nil {
		subject := strings.TrimSuffix(args.Any("subject").Text()+": "+args.Any("description").Text(), ": ")
		g.Tasks = appended(without(g.Tasks, id[1]), task(id[1], "", subject))
	}
}

func (g *gathering) updateTask(args toolcall.Arguments, _ string, _ int) {
	id, status := strings.Trim(string(args.Any("taskid").Raw()), `"`), args.Any("status").Text()
	switch i := slices.IndexFunc(g.Tasks, func(item Item) bool { return item.ID == id }); {
	case status == "deleted":
		g.Tasks = without(g.Tasks, id)
	case i >= 0:
		was, subject, _ := strings.Cut(strings.TrimPrefix(g.Tasks[i].Text, "["), "] ")
		g.Tasks[i] = task(id, cmp.Or(status, was), cmp.Or(args.Any("subject").Text(), subject))
	}
}

func without(items []Item, id string) []Item {
	return slices.DeleteFunc(items, func(item Item) bool { return item.ID == id })
}

func (g *gathering) endJob(id string) { g.Running = without(g.Running, id) }

// jobEnded matches the status in which Claude Code and DSH report a job that is over.
var jobEnded = regexp.MustCompile(`<status>(?:completed|failed|killed)</status>|\[status: (?:completed|failed|killed)`)

// followJobs notes the work that a call starts in the background, or sees end.
func (g *gathering) followJobs(e toolcall.Exchange, outcome toolcall.Outcome, number int) {
	switch polled, stops := toolcall.Polled(e.Call); {
	case polled == "" && outcome.Job != "":
		what := cmp.Or(e.Action.Command, toolcall.ArgumentsOf(e.Call).Any("description", "prompt", "message").Text())
		g.Running = appended(without(g.Running, outcome.Job),
			Item{outcome.Job, fmt.Sprintf("%s, started in #%d: %s", e.Call.Name, number, excerpt.Line(g.Dir.Text(what), itemBytes))})
	case polled == "" || !e.Answered() || outcome.Job != "":
	case stops, toolcall.Fold(e.Call.Name) == "writestdin", jobEnded.MatchString(outcome.Output):
		g.endJob(polled)
	}
}
