package proxy

import (
	"slices"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	// maxInstructionBytes is longer than any instruction. A last message that is
	// longer still holds history, and has to be read in segments.
	maxInstructionBytes = 32 << 10

	// uploadField is DSH's copy of its session log, which no model reads.
	uploadField = "dsh_session_log"
)

// capFields name the output cap, in one protocol or another.
var capFields = []string{"max_completion_tokens", "max_tokens", "max_output_tokens"}

// A compaction is an agent's request for a summary, taken apart.
type compaction struct {
	*exchange
	agent agent
	json  jsontree.Value
	whole history.History // all that the model would read

	history     history.History // what is to be summarised
	instruction string          // how; empty if the request has no separate one
	frame       *frame          // not nil if the two came in one text, as pi sends them
	trigger     []byte          // the item that stands for the instruction, if one does
}

func newCompaction(x *exchange, agent agent, body jsontree.Value) (*compaction, error) {
	doc, err := document.ParseAs(body.Raw(), x.protocol.Format)
	if err != nil {
		return nil, err
	}
	c := &compaction{exchange: x, agent: agent, json: body, whole: doc.History, history: doc.History}
	c.history.Tools = nil
	if err := c.separate(); err != nil {
		return nil, err
	}
	if len(c.history.Messages) == 0 || len(itemsOf(body)) == 0 {
		return nil, diag.New(diag.InputEmpty, "")
	}
	if agent == other {
		c.addClosingOrders()
	}
	return c, nil
}

// addClosingOrders adds to the instruction what the system says after the last turn.
func (c *compaction) addClosingOrders() {
	items := itemsOf(c.json)
	for _, item := range items[lastTurn(items)+1:] {
		if text := closingText(item).Text(); len(c.instruction)+len(text) <= maxInstructionBytes {
			c.instruction = strings.TrimSpace(c.instruction + "\n\n" + text)
		}
	}
}

// separate takes the instruction out of the history.
func (c *compaction) separate() error {
	items := itemsOf(c.json)
	last := lastTurn(items)
	at := last - (len(items) - len(c.history.Messages))
	if last < 0 || at < 0 {
		return nil
	}
	text := closingText(items[last]).Text()
	frame, flat, instruction := unframe(text, c.agent)

	var rest []history.Message // of the message that holds the instruction
	if blocks := blocksOf(items[last].Get("content")); len(blocks) > 1 && text != "" {
		m, err := c.decodeWithoutLast(items[last])
		if err != nil {
			return err
		}
		rest = append(rest, m)
	}
	switch {
	case isTrigger(items[last]):
		c.trigger = items[last].Raw()
	case frame != nil:
		messages, err := unflatten(flat)
		if err != nil {
			return err
		}
		c.instruction, c.frame, rest = instruction, frame, append(rest, messages...)
	case text == "", at == 0 && rest == nil, len(text) > maxInstructionBytes && c.agent == other:
		return nil
	default:
		c.instruction = text
	}
	c.history.Messages = slices.Concat(c.history.Messages[:at], rest, c.history.Messages[at+1:])
	return nil
}

// decodeWithoutLast reads a message as if it ended a block sooner.
func (c *compaction) decodeWithoutLast(item jsontree.Value) (history.Message, error) {
	blocks := blocksOf(item.Get("content"))
	start, end := item.Span()
	_, kept := blocks[len(blocks)-2].Span()
	_, cut := blocks[len(blocks)-1].Span()
	return c.protocol.Format.Decode(slices.Concat(item.Raw()[:kept-start], item.Raw()[cut-start:end-start]))
}

// takesNotes reports whether the reply may be a brief one with the notes after it. Another
// client may parse its reply, and an encrypted one cannot be added to. And no notes know
// of what the instruction holds beside the agent's usual words: the user's own wishes for
// this summary, or an earlier summary.
func (c *compaction) takesNotes() bool {
	return c.agent != other && c.instruction != "" && c.trigger == nil && !c.agent.customised(c.instruction) && previousSummary(c.instruction) == nil
}

// size returns the size of the request, as far as summarising could lessen it.
func (c *compaction) size() int { return len(c.json.Raw()) - len(c.json.Get(uploadField).Raw()) }

// outputCap returns the agent's cap on the reply.
func (c *compaction) outputCap() int {
	for _, field := range capFields {
		if n, _ := c.json.Get(field).Int(); n > 0 {
			return min(n, guard.Unlimited)
		}
	}
	return guard.Unlimited
}
