package pi

import (
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A kind is what an entry means for the history.
type kind uint8

const (
	silent     kind = iota // it is never sent
	spoken                 // it is a message
	prompt                 // it sets or changes the system prompt
	compaction             // it stands for the entries before its target
	edit                   // it changes or hides its target
)

// An entry is a line without its content.
type entry struct {
	line       int
	offset     int64
	kind       kind
	id, parent string
	target     string
	original   string // the entry that this is our copy of
	model      string
	usage      agentlog.Usage
	failure    string // the words of the error that a reply ended with
	replied    int64  // the time of an assistant's message, in milliseconds
}

func outline(line jsonl.Line) entry {
	e := entry{
		line: line.Number, offset: line.Offset, id: line.Get("id").Text(), parent: line.Get("parentId").Text(),
		original: line.Get(originalMember).Text(),
	}
	switch m := line.Get("message"); line.Get("type").Text() {
	case "compaction":
		e.kind, e.target = compaction, line.Get("firstKeptEntryId").Text()
	case "context_edit":
		e.kind, e.target = edit, line.Get("targetId").Text()
	case "model_change":
		e.model = line.Get("modelId").Text()
	case "message":
		if m.Get("role").Is("system") {
			e.kind = prompt
		} else if m.Get("role").Is("assistant") {
			e.model, e.replied = m.Get("model").Text(), int64(jsonl.Int(m.Get("timestamp")))
			e.usage, e.failure = usage(m.Get("usage")), m.Get("errorMessage").Text()
		}
	}
	if sent(line.Value) {
		e.kind = spoken
	}
	return e
}

func (agent) FailureMark() string { return "errorMessage" }

func (agent) Failure(r jsontree.Value) string { return outline(jsonl.Line{Value: r}).failure }

func usage(v jsontree.Value) agentlog.Usage {
	count := func(name string) int { return jsonl.Int(v.Get(name)) }
	return agentlog.Usage{Input: count("input") + count("cacheRead") + count("cacheWrite"), Output: count("output")}
}

// sent reports whether pi sends an entry as a message.
func sent(e jsontree.Value) bool {
	switch e.Get("type").Text() {
	case "custom_message":
		return true
	case "branch_summary":
		return e.Get("summary").Text() != ""
	case "message":
		switch m := e.Get("message"); m.Get("role").Text() {
		case "user", "toolResult", "custom", "hookMessage":
			return true
		case "assistant":
			return !m.Get("stopReason").Is("error") && !m.Get("stopReason").Is("aborted")
		case "bashExecution":
			return !m.Get("excludeFromContext").IsTrue()
		}
	}
	return false
}
