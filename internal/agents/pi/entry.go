package pi

import (
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/overflow"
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
	kind       kind
	id, parent string
	target     string
	original   string // the entry that this is our copy of
	model      string
	refused    int   // the window that a provider named in refusing that model
	replied    int64 // the time of an assistant's message, in milliseconds
}

func outline(line jsonl.Line) entry {
	e := entry{
		line: line.Number, id: line.Get("id").Text(), parent: line.Get("parentId").Text(),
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
			e.refused = refusedAt(m)
		}
	}
	if sent(line.Value) {
		e.kind = spoken
	}
	return e
}

// refusedAt returns the window that a provider named in the error that a reply ended with.
func refusedAt(reply jsontree.Value) int {
	if words := reply.Get("errorMessage"); words.Exists() {
		return overflow.Window(words.Text())
	}
	return 0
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
