package pi

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// readPrompt adds up the system messages that pi 1 stores. Each changes some
// sections and tools, and pi sends the sum again after a compaction.
func (l *log) readPrompt(ctx context.Context, f agentlog.File) error {
	var (
		order    []string
		sections = map[string]string{}
		tools    = map[string][]byte{}
	)
	set := func(name, text string) {
		if _, ok := sections[name]; !ok {
			order = append(order, name)
		}
		sections[name] = text
	}
	err := jsonl.Hold(ctx, f.Reader(), lines(l.path, prompt), func(line jsonl.Line) jsontree.Value {
		return line.Get("message")
	}, func(line jsonl.Line, m jsontree.Value) error {
		set(fmt.Sprint(line.Number), msgjson.Readable(m.Get("content")))
		for name, text := range m.Get("sections").Members() {
			set(name.Text(), text.Text())
		}
		for tool := range m.Get("toolsRemoved").Items() {
			delete(tools, tool.Get("name").Text())
		}
		for tool := range m.Get("toolsAdded").Items() {
			tools[tool.Get("name").Text()] = tool.AppendCompact(nil)
		}
		return nil
	})
	var parts []history.Part
	for _, name := range order {
		if text := sections[name]; text != "" {
			parts = append(parts, history.Part{Kind: history.Context, Text: text})
		}
	}
	if len(parts) > 0 {
		l.history.Head = []history.Message{{Role: history.System, Parts: parts}}
	}
	if len(tools) > 0 {
		l.history.Tools = jsonl.Array(slices.SortedFunc(maps.Values(tools), slices.Compare))
	}
	return err
}
