package agentlog

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/zframe"
)

const (
	// A first prompt may follow long instructions, and hold an image.
	promptSearchBytes = 4 << 20
	topicBytes        = 200
)

// A Topical agent's records can say what a session is about.
type Topical interface {
	// TitleMark returns text that every record with a title holds, so that no other need be parsed.
	TitleMark() string
	// Title returns the name that a record gives the session, if it does.
	Title(record jsontree.Value) string
	// Prompt returns the message of a record that is under the user's role, if it is.
	Prompt(record jsontree.Value) history.Message
}

// Topic returns a line on what a session is about: its latest title near either end
// of the log, or else the first thing that the person typed. It returns "" if it
// cannot tell, for whatever reason.
func Topic(agent Topical, f File) string {
	tail, _ := jsonl.Tail(f.Data, f.Size)
	whole := int64(len(tail)) == f.Size
	if zframe.Starts(f.Data) {
		tail = zframe.SalvageEnd(tail)
	}
	topic := latestTitle(agent, tail)
	if topic == "" && !whole {
		opening, _ := ReadOpening(f.Reader())
		topic = latestTitle(agent, opening.Inflated().Bytes)
	}
	if topic == "" {
		_ = zframe.Lines(f.Data, f.Size, func(r io.Reader) error {
			topic = firstTyped(agent, io.LimitReader(r, promptSearchBytes))
			return nil
		})
	}
	return excerpt.Line(topic, topicBytes)
}

func latestTitle(agent Topical, text []byte) (title string) {
	mark := []byte(agent.TitleMark())
	if !bytes.Contains(text, mark) {
		return ""
	}
	for line := range bytes.Lines(text) {
		if bytes.Contains(line, mark) {
			record, _ := jsontree.Parse(jsonl.Trim(line))
			title = cmp.Or(agent.Title(record), title)
		}
	}
	return title
}

func firstTyped(agent Topical, r io.Reader) string {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, promptSearchBytes)
	for lines.Scan() {
		record, _ := jsontree.Parse(jsonl.Trim(lines.Bytes()))
		for _, part := range agent.Prompt(record).Parts {
			// A command such as /clear or /model is no task.
			if part.Kind == history.Text && !strings.HasPrefix(part.Text, "<command-") {
				return part.Text
			}
		}
	}
	return ""
}
