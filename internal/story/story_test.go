package story

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
)

// messages makes one from each word. "c1-4" is a checkpoint that stands for those
// numbers, and "s" an agent's own summary. "a" is a message, and "a7" has a number.
func messages(words string) (all []history.Message) {
	for word := range strings.FieldsSeq(words) {
		m := history.Say(history.User, word[:1])
		var pins checkpoint.Pins
		if _, err := fmt.Sscanf(word, "c%d-%d", &pins.First, &pins.Last); err == nil {
			m.Parts[0] = history.Part{Kind: history.Checkpoint, Text: checkpoint.Checkpoint{Pins: pins}.Text(uuid.Nil)}
		} else if word == "s" {
			m.Parts[0].Kind = history.Summary
		} else {
			_, _ = fmt.Sscan(word[1:], &m.Number) // it need have none
		}
		all = append(all, m)
	}
	return all
}

func outline(all []history.Message) string {
	var words []string
	for _, m := range all {
		if m.Has(history.Checkpoint) {
			words = append(words, "c")
		} else {
			words = append(words, fmt.Sprint(m.Parts[0].Text, m.Number))
		}
	}
	return strings.Join(words, " ")
}

func archive(words string, err error) Replaced {
	return func(visit func(history.Message)) error {
		for _, m := range messages(words) {
			visit(m)
		}
		return err
	}
}

func TestOriginalsTakeThePlaceOfTheirSummary(t *testing.T) {
	for _, c := range []struct {
		name, visible string
		replaced      Replaced
		want          string
	}{
		{"nothing was compacted", "a b", archive("", nil), "a1 b2"},
		{"no archive", "c1-4 e f", nil, "c e5 f6"},
		{"an archive that fails", "c1-2 e", archive("a", errors.New("damaged")), "c e3"},
		{"two of our checkpoints", "c1-3 e", archive("a b c1-2 d", nil), "a1 b2 d3 e4"},
		{"the agent's own summary", "s e9", archive("a2 b5", nil), "a2 b5 e9"},
		{"old messages kept beside it", "b5 s e9", archive("a2 d7", nil), "a2 b5 d7 e9"},
		{"a shortened copy kept beside it", "x5 s e9", archive("a2 b5", nil), "a2 b5 e9"},
		{"the first originals were purged", "c1-3 e", archive("c1-2 d", nil), "c d3 e4"},
		{"the history was cleared", "c3-4 f", archive("a b d e", nil), "d3 e4 f5"},
	} {
		s := Read(messages(c.visible), c.replaced)
		if got := outline(s.Retell(s.Visible, true)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
