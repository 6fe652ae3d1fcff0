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
	// Title returns the name that a record gives the session, if it does.
	Title(record jsontree.Value) string
	// Prompt returns the message of a record that is under the user's role, if it is.
	Prompt(record jsontree.Value) history.Message
}

// Topic returns a line on what a session is about: its latest title near either end
// of the log, or else the first thing that the person typed. It returns "" if it
// cannot tell, for whatever reason.
func Topic(agent Topical, f File) string {
	opening, _ := ReadOpening(f.Reader())
	head := opening.Inflated().Bytes
	tail, _ := jsonl.Tail(f.Data, f.Size)
	if zframe.Starts(f.Data) {
		tail = zframe.SalvageEnd(tail)
	}
	topic := cmp.Or(latestTitle(agent, tail), latestTitle(agent, head))
	if topic == "" {
		_ = zframe.Lines(f.Data, f.Size, func(r io.Reader) error {
			topic = firstTyped(agent, io.LimitReader(r, promptSearchBytes))
			return nil
		})
	}
	return excerpt.Line(topic, topicBytes)
}

func latestTitle(agent Topical, text []byte) (title string) {
	for line := range bytes.Lines(text) {
		// Parsing every line would take most of a listing's time.
		if start := line[:min(len(line), 200)]; bytes.Contains(start, []byte("title")) || bytes.Contains(start, []byte("name")) {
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
