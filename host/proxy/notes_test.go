package proxy_test

import (
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
)

func TestAnAgentGetsTheNotesAfterABriefReply(t *testing.T) {
	for name, write := range agents {
		t.Run(name, func(t *testing.T) {
			r, q := start(t, setup{}), write(mockprovider.OpenAI, large, instruction)
			first := r.send(q)
			_, notes, _ := strings.Cut(first.reply.Text, checkpoint.NotesPreface)
			notes, _, _ = strings.Cut(notes, "<pinned-")
			facts, words := len(factsIn(notes)), mockprovider.Words(r.calls(marker.PurposeFinal)[0].Text)
			full := name == "any other" || name == "codex by header" // whose instruction is not Codex's own
			if full && (facts > 0 || words > 0) || !full && (facts != q.facts || words == 0) {
				t.Errorf("the notes hold %d of %d facts, and the reply was allowed %d words", facts, q.facts, words)
			}
			if again := r.send(q); len(r.calls(marker.PurposeFinal)) != 1 || !strings.Contains(again.reply.Text, notes) {
				t.Errorf("a repeat got %s", again.reply.Text)
			}
		})
	}
}

func TestAReplyIsNotCutShortIfItsInstructionHoldsMoreThanUsual(t *testing.T) {
	for words, name := range map[string]string{
		"<previous-summary>\nThe parser is ported.\n</previous-summary>\n\n" + instruction: "pi",
		instruction + "\n\nAdditional focus: keep the whole schema":                        "pi",
		instruction + "\n\nAdditional Instructions:\nkeep the whole schema":                "claude",
	} {
		r, q := start(t, setup{}), agents[name](mockprovider.OpenAI, large, words)
		a := r.send(q)
		a.summarised(t, q)
		if mockprovider.Words(r.calls(marker.PurposeFinal)[0].Text) > 0 || strings.Contains(a.reply.Text, checkpoint.NotesPreface) {
			t.Errorf("%q got %s", words, a.reply.Text)
		}
	}
}
