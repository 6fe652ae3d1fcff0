package proxy

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// The pins are what the engine keeps by rule: the user's words, the standing state and
// the files. The agent gets them after the model's summary, in a block that names their
// transaction. That block comes back inside the summary at the next compaction, where
// a model could have forged it. So the pins are then taken from the journal.

const (
	blockTag  = "pinned-"
	blockNote = "compactx kept the following by rule from the conversation that is summarised above."
	// maxCarried is how many blocks of a history are looked up. pi joins two summaries into one.
	maxCarried = 4
)

var blockOpening = regexp.MustCompile(`<` + blockTag + `([0-9a-f-]{36})>`)

// pinsIn returns those of what transaction id decided on, which may be a bare reply.
func pinsIn(decided string, id uuid.UUID) checkpoint.Pins {
	if named, ok := history.CheckpointID(decided); !ok || named != id {
		return checkpoint.Pins{}
	}
	return checkpoint.Parse(decided).Pins
}

func block(pins checkpoint.Pins, id uuid.UUID) string {
	tag := blockTag + id.String()
	return "<" + tag + ">\n" + blockNote + "\n" + pins.Sections() + "</" + tag + ">"
}

// withPins returns the text of a takeover's reply. One in JSON is for a program to parse, and is left alone.
func withPins(result txn.Result) string {
	pins := pinsIn(result.Checkpoint, result.ID)
	if pins.Empty() || jsontext.Value(result.Summary).IsValid() {
		return result.Summary
	}
	return result.Summary + "\n\n" + block(pins, result.ID)
}

// carryPins puts the pins of earlier takeovers at the start of c's history, as the
// checkpoints from which the engine carries them forward.
func (c *compaction) carryPins(ctx context.Context, journal marker.Reader) error {
	var carried []history.Message
	for _, found := range c.findBlocks() {
		markers, err := marker.Collect(ctx, journal, marker.Query{Txn: found.id, WithText: true})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(markers, func(m marker.Marker) bool { return m.Event == fsm.Decide && m.Intact() })
		if i < 0 {
			continue
		}
		// To know a transaction's ID is not enough to be told its pins. Agents may tidy white space.
		pins := pinsIn(markers[i].Text, found.id)
		if pins.Empty() || !slices.Equal(strings.Fields(block(pins, found.id)), strings.Fields(found.text)) {
			continue
		}
		m, err := c.protocol.Format.Decode(c.protocol.Format.EncodeText(history.User, checkpoint.Checkpoint{Pins: pins}.Text(found.id)))
		if err != nil {
			return err
		}
		carried = append(carried, m)
		c.instruction = strings.Replace(c.instruction, found.text, "", 1) // or the model would be told to copy it
	}
	c.history.Messages = slices.Insert(c.history.Messages, 0, carried...)
	return nil
}

type foundBlock struct {
	id   uuid.UUID
	text string
}

// findBlocks looks where agents keep their last summary. pi has it in its instruction.
func (c *compaction) findBlocks() (blocks []foundBlock) {
	search := func(text string) {
		for _, at := range blockOpening.FindAllStringSubmatchIndex(text, maxCarried-len(blocks)) {
			name := text[at[2]:at[3]]
			id, err := uuid.Parse(name)
			closing := "</" + blockTag + name + ">"
			end := strings.Index(text[at[0]:], closing)
			if err == nil && id != uuid.Nil && end >= 0 && !slices.ContainsFunc(blocks, func(b foundBlock) bool { return b.id == id }) {
				blocks = append(blocks, foundBlock{id, text[at[0] : at[0]+end+len(closing)]})
			}
		}
	}
	search(c.instruction)
	for _, m := range c.history.Messages {
		for _, part := range m.Parts {
			if part.Kind == history.Summary || part.Kind == history.Text && c.agent == other {
				search(part.Text)
			}
		}
	}
	return blocks
}
