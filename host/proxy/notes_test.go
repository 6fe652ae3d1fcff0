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
			if name == "any other" && (facts > 0 || words > 0) || name != "any other" && (facts != q.facts || words == 0) {
				t.Errorf("the notes hold %d of %d facts, and the reply was allowed %d words", facts, q.facts, words)
			}
			if again := r.send(q); len(r.calls(marker.PurposeFinal)) != 1 || !strings.Contains(again.reply.Text, notes) {
				t.Errorf("a repeat got %s", again.reply.Text)
			}
		})
	}
}

func TestAReplyThatMustCarryAnEarlierSummaryIsNotCutShort(t *testing.T) {
	r := start(t, setup{})
	q := agents["pi"](mockprovider.OpenAI, large, "<previous-summary>\nThe parser is ported.\n</previous-summary>\n\n"+instruction)
	r.send(q).summarised(t, q)
	if final := r.calls(marker.PurposeFinal)[0]; mockprovider.Words(final.Text) > 0 {
		t.Errorf("the last call was %s", final.Text)
	}
}
