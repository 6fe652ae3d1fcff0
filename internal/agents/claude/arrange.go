package claude

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
)

// A turn is a message and the records that it is made of.
type turn struct {
	history.Message
	records []*record
}

func (t *turn) add(r *record, m history.Message) {
	if len(m.Parts) > 0 {
		t.Role, t.Parts, t.records = m.Role, append(t.Parts, m.Parts...), append(t.records, r)
	}
}

// exchanges divides records where a new reply starts. The blocks of one reply
// may have results between them, but no prompt.
func exchanges(records []*record) (all [][]*record) {
	start, open := 0, ""
	for i, r := range records {
		if r.kind == reply && (r.reply == "" || r.reply != open) {
			all, start, open = append(all, records[start:i]), i, r.reply
		} else if r.kind == prompt && len(r.calls) == 0 {
			open = ""
		}
	}
	return append(all, records[start:])
}

// An arrangement turns records into messages. Like Claude Code, it mends what a
// provider would reject.
type arrangement struct {
	content  map[int]history.Message // by line
	answered map[string]bool         // calls that have a result, if only a late one
	turns    []turn
}

func newArrangement(records []*record, content map[int]history.Message) *arrangement {
	a := &arrangement{content: content, answered: map[string]bool{}}
	for _, r := range records {
		for _, call := range r.calls {
			a.answered[call] = a.answered[call] || r.kind == prompt
		}
	}
	return a
}

// has reports whether the content of a whole exchange has been read.
func (a *arrangement) has(exchange []*record) bool {
	for _, r := range slices.Backward(exchange) { // the last is the likeliest to be missing
		if _, ok := a.content[r.line]; !ok {
			return false
		}
	}
	return true
}

// take returns the turns of one exchange, and lets go of its content.
func (a *arrangement) take(exchange []*record) []turn {
	a.turns = nil
	a.add(exchange, false)
	for _, r := range exchange {
		delete(a.content, r.line)
	}
	return a.turns
}

func arrange(records []*record, content map[int]history.Message) []turn {
	a, all := newArrangement(records, content), exchanges(records)
	for i, exchange := range all {
		prompted := slices.ContainsFunc(exchange, func(r *record) bool { return r.kind == prompt && len(r.calls) == 0 })
		a.add(exchange, i == len(all)-1 && !prompted)
	}
	return a.turns
}

// add adds the reply of an exchange, its results, and then the rest. Calls may
// stay unanswered only if the session stopped there.
func (a *arrangement) add(exchange []*record, stopped bool) {
	said, waiting := a.reply(exchange, stopped), map[string]bool{}
	for _, part := range said.Parts {
		if part.Kind == history.Call {
			waiting[part.CallID] = true
		}
	}
	var (
		results = turn{Message: history.Message{Role: history.User}}
		rest    []turn
		late    []*record
	)
	for _, r := range exchange {
		if r.kind == reply {
			continue
		}
		m := a.content[r.line]
		m.Parts = slices.DeleteFunc(m.Parts, func(p history.Part) bool { return p.Kind == history.Result && !waiting[p.CallID] })
		switch {
		case m.Has(history.Result):
			results.add(r, m)
			for _, call := range r.calls {
				delete(waiting, call)
			}
		case len(m.Parts) > 0:
			rest = append(rest, turn{m, []*record{r}})
		case len(r.calls) > 0:
			late = append(late, r)
		}
	}
	if !stopped {
		results.Parts = append(missing(said.Parts, waiting), results.Parts...)
	}
	a.turns = append(a.turns, slices.DeleteFunc(append([]turn{said, results}, rest...), func(t turn) bool { return len(t.Parts) == 0 })...)
	// A late result is not sent, but a tail must keep it for its call to be.
	if last := len(a.turns) - 1; last >= 0 {
		a.turns[last].records = append(a.turns[last].records, late...)
	}
}

// reply joins the blocks of a reply, without calls that were abandoned. It is
// empty if the reply only thinks.
func (a *arrangement) reply(exchange []*record, stopped bool) (said turn) {
	for _, r := range exchange {
		if r.kind == reply && (stopped || len(r.calls) == 0 || slices.ContainsFunc(r.calls, func(call string) bool { return a.answered[call] })) {
			said.add(r, a.content[r.line])
		}
	}
	if !slices.ContainsFunc(said.Parts, speaks) {
		return turn{}
	}
	return said
}

func missing(reply []history.Part, waiting map[string]bool) (results []history.Part) {
	for _, part := range reply {
		if part.Kind == history.Call && waiting[part.CallID] {
			results = append(results, history.Part{Kind: history.Result, CallID: part.CallID, Text: "[Tool result missing due to internal error]", Failed: true})
		}
	}
	return results
}

func speaks(p history.Part) bool {
	return p.Kind != history.Reasoning && p.Kind != history.SealedReasoning && (p.Kind != history.Text || strings.TrimSpace(p.Text) != "")
}
