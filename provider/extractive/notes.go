package extractive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
)

const preface = "Quoted from the history by rule, with no model. Each list is oldest first."

// A section is one list in the notes. They are written in this order.
type section int

const (
	earlier section = iota
	instructions
	requests
	decisions
	commands
	failures
	todo // from here on, a section is a state, which a later one replaces
	lastRequest
	lastCalls
	lastAnswer
	sections
)

var headings = [sections]string{
	earlier:      "## From an earlier summary",
	instructions: "## Instructions from the system",
	requests:     "## Requests, and how each ended",
	decisions:    "## Decisions and findings",
	commands:     "## Commands",
	failures:     "## Errors",
	todo:         "## To-do list",
	lastRequest:  "## Latest request",
	lastCalls:    "## Latest tool calls",
	lastAnswer:   "## Latest answer",
}

// shares divides the room. A section passes what it does not use to those after it.
var shares = []struct {
	section
	weight int
}{
	{lastRequest, 8}, {todo, 6}, {lastCalls, 6}, {lastAnswer, 18}, {instructions, 10},
	{failures, 7}, {commands, 7}, {decisions, 13}, {earlier, 70}, {requests, 45},
}

// arrow stands between a request and its outcome.
const arrow = " → "

// notes are lists of one-line items. They are written in a form that reads back,
// which is how summaries of parts are merged.
type notes [sections][]string

func (n *notes) add(s section, item string) {
	if item != "" {
		n[s] = append(n[s], item)
	}
}

// conclude sets the outcome of the last request, which may be in an earlier part.
func (n *notes) conclude(outcome string) {
	if len(n[requests]) == 0 {
		n.add(requests, unasked)
	}
	last := &n[requests][len(n[requests])-1]
	if request, _, _ := strings.Cut(*last, arrow); outcome != "" {
		*last = request + arrow + outcome
	}
}

// unasked stands for a request that was made before the part being read.
const unasked = "(earlier request)"

// start begins a section's items in a later part of the history.
func (n *notes) start(s section) {
	if s >= todo {
		n[s] = nil
	}
	if s == lastRequest {
		n[lastAnswer] = nil // that was the answer to another
	}
}

// absorb takes in a summary of what came before. One that a model wrote is kept line by line.
func (n *notes) absorb(summary string) {
	if lists, ours := strings.CutPrefix(summary, preface); ours {
		n.absorbLists(lists)
		return
	}
	for line := range strings.Lines(summary) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "<") || !strings.HasSuffix(line, "summary>") {
			n.add(earlier, excerpt.Line(strings.TrimLeft(strings.TrimPrefix(line, "- "), "# "), longItem))
		}
	}
}

// absorbLists reads back what write wrote, or a piece of it.
func (n *notes) absorbLists(text string) {
	current := earlier
	for line := range strings.Lines(text) {
		item, listed := strings.CutPrefix(strings.TrimSpace(line), "- ")
		outcome, continues := strings.CutPrefix(item, unasked+arrow)
		switch heading := slices.Index(headings[:], item); {
		case !listed && heading >= 0:
			current = section(heading)
			n.start(current)
		case !listed:
		case current == requests && continues:
			n.conclude(outcome)
		default:
			n.add(current, item)
		}
	}
}

// write returns the notes in about budget tokens. Items that mention a word of
// focus are the last to be left out.
func (n *notes) write(budget int, focus string) string {
	var meter history.Meter
	cues := excerpt.NewCues(slices.DeleteFunc(strings.Fields(strings.ToLower(focus)), func(word string) bool { return len(word) < 4 })...)
	budget -= meter.Text(preface)
	weights := 0
	for _, share := range shares {
		if len(n[share.section]) > 0 {
			weights += share.weight
		}
	}
	var kept notes
	for _, share := range shares {
		if items := n[share.section]; len(items) > 0 {
			var used int
			kept[share.section], used = choose(items, priority(share.section, items, cues), budget*share.weight/weights, &meter)
			budget, weights = budget-used, weights-share.weight
		}
	}

	lists := []string{preface}
	for s, items := range kept {
		if len(items) > 0 {
			lists = append(lists, headings[s]+"\n- "+strings.Join(items, "\n- "))
		}
	}
	return strings.Join(lists, "\n\n")
}

// priority orders a section's items, those to keep most first.
func priority(s section, items []string, focus *excerpt.Cues) []int {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	if s == earlier || s >= todo {
		return order // they are read from the top
	}
	slices.Reverse(order)
	rank := make([]int, len(items))
	for i, item := range items {
		if s == requests && i == 0 || focus.In(item) {
			rank[i] = -1
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) })
	return order
}

// choose takes distinct items in the given order until budget is used, and
// returns them in their own order.
func choose(items []string, order []int, budget int, meter *history.Meter) (chosen []string, used int) {
	const headingTokens, bulletTokens = 10, 2
	var taken []int
	seen := map[string]bool{}
	used = headingTokens
	for _, i := range order {
		if seen[items[i]] {
			continue
		}
		tokens := meter.Text(items[i]) + bulletTokens
		if used+tokens > budget {
			break
		}
		seen[items[i]], taken, used = true, append(taken, i), used+tokens
	}
	if taken == nil {
		return nil, 0
	}
	slices.Sort(taken)
	for _, i := range taken {
		chosen = append(chosen, items[i])
	}
	return chosen, used
}
