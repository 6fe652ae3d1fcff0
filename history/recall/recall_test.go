package recall_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/recall"
)

type archive []string

func (a archive) Replaced(_ context.Context, visit func(history.Message)) error {
	for _, text := range a {
		visit(history.Message{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, Text: text}}})
	}
	return nil
}

func TestStringInTheMiddleOfALongResult(t *testing.T) {
	filler := strings.Repeat("İ lock released after timeout\n", 5000) // lowering İ changes its length
	messages := archive{filler + "Lock Timeout on shard-7" + filler}
	for i := range 1000 {
		messages = append(messages, fmt.Sprint("timeout on shard ", i, ", lock lock"))
	}
	hits, err := recall.Search(t.Context(), messages, "lock timeout on shard-7", recall.Options{MaxBytes: 200})
	if err != nil || len(hits) != 5 {
		t.Fatalf("%d hits, %v", len(hits), err)
	}
	if top := hits[0]; top.Index != 0 || !top.Exact || !top.Cut || len(top.Text) > 200 || !strings.Contains(top.Text, "Lock Timeout on shard-7") || top.Message.Parts[0].Text != messages[0] {
		t.Errorf("the first hit is #%d: %q", top.Index, top.Text)
	}
}

func TestRareWordsRankHighest(t *testing.T) {
	hits, err := recall.Search(t.Context(), archive{"the test ran", "the migration ran", "the test ran again", "unrelated"}, "test migration", recall.Options{})
	if err != nil || len(hits) != 3 || hits[0].Index != 1 {
		t.Errorf("%+v, %v", hits, err)
	}
	if _, err := recall.Search(t.Context(), archive{}, " ", recall.Options{}); diag.CodeOf(err) != diag.InvalidOption {
		t.Errorf("an empty query: %v", err)
	}
}
