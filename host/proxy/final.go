package proxy

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

const (
	// minThinkingTokens is the least budget that Anthropic takes.
	minThinkingTokens = 1024

	notesRequest = "This conversation is too long to read at once. Set down notes on each of its parts, in order, to stand in for it."
)

// toolFields offer tools, which a summary has no use for.
var toolFields = []string{"tools", "tool_choice", "functions", "function_call"}

// deliveryFields may differ between two tries of a request, and have no bearing on its reply.
var deliveryFields = []string{"stream", "stream_options", "metadata", "client_metadata", uploadField}

// finalKey stands for all of the final request that the engine does not know of.
func (c *compaction) finalKey() string {
	fields := []string{c.history.Digest(0).String(), string(c.trigger)}
	for key, value := range c.json.Members() {
		if name := key.Text(); name != "messages" && name != "input" && !slices.Contains(toolFields, name) && !slices.Contains(deliveryFields, name) {
			fields = append(fields, name, string(value.Raw()))
		}
	}
	return history.Sum(fields...).String()
}

// finalBody returns the agent's own request with summaries for a history and no
// tools. DSH's upload stays if the body is then within maxBytes.
func (c *compaction) finalBody(req txn.Request, maxBytes int) []byte {
	var body []byte
	member := func(name string, value []byte) {
		body = append(append(jsontree.AppendString(append(body, ','), name), ':'), value...)
	}
	for key, value := range c.json.Members() {
		switch name := key.Text(); {
		case name == uploadField, slices.Contains(toolFields, name):
		case name == "parallel_tool_calls" && c.protocol == wire.Chat: // it is refused without tools there, and Codex's lite form needs it
		case name == "messages", name == "input":
			member(name, c.finalItems(req))
		case slices.Contains(capFields, name) && value.Exists():
			member(name, strconv.AppendInt(nil, int64(req.MaxOutputTokens), 10))
		case name == "thinking":
			member(name, thinkingWithin(value, req.MaxOutputTokens))
		default:
			member(name, value.Raw())
		}
	}
	if upload := c.json.Get(uploadField).Raw(); upload != nil && len(body)+len(`,"":}`+uploadField)+len(upload) <= maxBytes {
		member(uploadField, upload)
	}
	body[0] = '{'
	return append(body, '}')
}

// thinkingWithin returns the agent's setting for thinking, with a budget below
// the output cap, as Anthropic requires.
func thinkingWithin(thinking jsontree.Value, outputCap int) []byte {
	if budget, _ := thinking.Get("budget_tokens").Int(); budget < outputCap {
		return thinking.Raw()
	}
	alone, _ := jsontree.Parse(thinking.Raw()) // it has been parsed already
	return jsontree.Splice(alone.Raw(), []jsontree.Value{alone.Get("budget_tokens")}, func(int) []byte {
		return strconv.AppendInt(nil, int64(max(minThinkingTokens, outputCap/2)), 10)
	})
}

// finalItems returns the messages of the final request. The notes are in the
// model's voice: they are made from tool results too, and so must not carry the
// user's authority. The pins are in the user's, as they are in a checkpoint.
func (c *compaction) finalItems(req txn.Request) []byte {
	var list [][]byte
	items := itemsOf(c.json)
	for _, item := range items[:headLength(items)] {
		list = append(list, item.Raw())
	}
	parts := make([]string, len(req.Summaries))
	for i, summary := range req.Summaries {
		parts[i] = fmt.Sprintf("Notes on part %d of %d:\n%s", i+1, len(parts), checkpoint.Escape(summary))
	}
	notes, say := strings.Join(parts, "\n\n"), c.protocol.Format.EncodeText
	pinned := func(text string) string { return strings.TrimSpace(req.Pins + "\n\n" + text) }
	instruction := c.instruction
	if req.Brevity != "" { // the agent's own words stay last, where a relay may look for them
		instruction = req.Brevity + "\n\n" + instruction
	}
	switch {
	case c.frame != nil:
		list = append(list, say(history.User, c.frame.around(pinned(notes))+instruction))
	case c.trigger != nil:
		list = append(list, say(history.User, pinned(notesRequest)), say(history.Assistant, notes), c.trigger)
	case c.instruction != "":
		list = append(list, say(history.User, pinned(notesRequest)), say(history.Assistant, notes), say(history.User, instruction))
	default:
		list = append(list, say(history.User, req.Prompt))
	}
	return slices.Concat([]byte("["), bytes.Join(list, []byte(",")), []byte("]"))
}
