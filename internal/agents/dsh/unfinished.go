package dsh

import (
	"fmt"
	"slices"

	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	// notStarted is fixed by format 4, which refuses a log with any other wording.
	notStarted     = "The tool call was interrupted before the Harness recorded it as started. Retry it if it is still needed."
	outcomeUnknown = "The session ended while this tool was running, so it may or may not have had its effect. Check before running it again."
)

// unfinished is what has started and not ended.
type unfinished struct {
	turn, step int // zero if there is none
	calls      []call
	bracket    *bracket
}

type call struct {
	id      string
	started []int // the seq of its tool/call, if it has one
}

func (u *unfinished) apply(kind string, seq int, data jsontree.Value) {
	switch kind {
	case "turn/start":
		u.turn, u.step, u.calls = jsonl.Int(data.Get("turn")), 0, nil
	case "turn/end":
		u.turn, u.step, u.calls = 0, 0, nil
	case "step/start":
		u.step = jsonl.Int(data.Get("step"))
	case "step/end":
		u.step, u.calls = 0, nil
	case "assistant/message":
		for block := range data.Get("message", "content").Items() {
			if block.Get("type").Is("tool-call") {
				u.calls = append(u.calls, call{id: block.Get("id").Text()})
			}
		}
	case "tool/call":
		if i := u.find(data.Get("callId")); i >= 0 {
			u.calls[i].started = []int{seq}
		}
	case "tool/result":
		if i := u.find(data.Get("message", "source", "callId")); i >= 0 {
			u.calls = slices.Delete(u.calls, i, i+1)
		}
	case "compaction/start":
		u.bracket = &bracket{ID: data.Get("compactionId").Text(), Command: data.Get("sourceCommandId").Text()}
		if turn, ok := jsonl.Whole(data.Get("turn")); ok {
			u.bracket.Turn = &turn
		}
	case "compaction/end", "session/end-seed":
		u.bracket = nil
	}
}

func (u *unfinished) find(id jsontree.Value) int {
	return slices.IndexFunc(u.calls, func(c call) bool { return id.Is(c.id) })
}

// closeOpen works out the events that end what a crash left open, and shows
// their messages. DSH would add the like on resuming; a commit writes them first.
func (l *log) closeOpen() error {
	u := l.open
	if u.bracket != nil {
		u.bracket.Error = "interrupted"
		l.closers = append(l.closers, event{Type: "compaction/end", Data: u.bracket})
	}
	if u.turn == 0 {
		return nil
	}
	for _, c := range u.calls {
		seq := l.next + len(l.closers)
		result := l.interrupted(c, seq)
		line, err := jsonl.Encode(result)
		if err != nil {
			return err
		}
		v, err := jsontree.Parse(line)
		if err != nil {
			return err
		}
		l.closers, l.surface = append(l.closers, result), append(l.surface, node{seq: seq, content: readContent(v)})
	}
	if u.step != 0 {
		l.closers = append(l.closers, event{Type: "step/end", Data: progress{Turn: u.turn, Step: u.step}})
	}
	l.closers = append(l.closers, event{Type: "turn/end", Data: progress{Turn: u.turn, Reason: source{Kind: "interrupted"}}})
	return nil
}

// interrupted returns the result of a call that has none.
func (l *log) interrupted(c call, seq int) event {
	text, failure := notStarted, toolError{"ToolNotStartedError", "TOOL_NOT_STARTED"}
	if c.started != nil {
		text, failure = outcomeUnknown, toolError{"ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN"}
	}
	result := block{CallID: c.id, Failed: true, Content: textBlocks(text)}
	m := message{ID: fmt.Sprintf("interrupted-tool-result-%s-%d", c.id, seq), Source: source{Kind: "tool", CallID: c.id}}
	if l.format >= formatToolRole {
		m.Role, m.block = "tool", result
	} else {
		result.Type = "tool-result"
		m.Role, m.Content = "user", []block{result}
	}
	data := progress{Turn: l.open.turn, Step: l.open.step, Message: &m, Error: failure}
	return event{Type: "tool/result", Data: data, SurfaceOp: "append", Sources: c.started}
}
