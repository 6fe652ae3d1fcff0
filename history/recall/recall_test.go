package recall_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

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

// numbered is an archive whose numbers skip, as the lines of a log do.
type numbered []int

func (a numbered) Replaced(_ context.Context, visit func(history.Message)) error {
	for _, number := range a {
		m := history.Say(history.User, fmt.Sprint("message ", number))
		m.Number = number
		visit(m)
	}
	return nil
}

func TestFetchByNumber(t *testing.T) {
	for _, c := range []struct {
		at   recall.Place
		want string
	}{
		{recall.Place{Number: 7}, "[7]"},
		{recall.Place{Number: 7, Around: 2}, "3 4 [7] 9 12"},
		{recall.Place{Number: 1, Around: 1}, "[1] 3"},
		{recall.Place{Number: 8}, "7 9"},
		{recall.Place{Number: 99}, "12"},
	} {
		hits, err := recall.Fetch(t.Context(), numbered{1, 3, 4, 7, 9, 12}, c.at)
		var got []string
		for _, hit := range hits {
			got = append(got, fmt.Sprintf(map[bool]string{true: "[%d]", false: "%d"}[hit.Exact], hit.Number))
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v, %v", c.at, got, err)
		}
	}
	if _, err := recall.Fetch(t.Context(), numbered{1}, recall.Place{}); diag.CodeOf(err) != diag.InvalidOption {
		t.Errorf("no number: %v", err)
	}
}

func TestALongMessageIsFetchedWholeInParts(t *testing.T) {
	long := strings.Repeat("漢字 and more. ", 3000)
	var got string
	for len(got) < len(long) {
		hits, err := recall.Fetch(t.Context(), archive{"first", long}, recall.Place{Number: 2, Offset: len(got), MaxBytes: 1000})
		if err != nil || len(hits) != 1 || hits[0].Text == "" || !utf8.ValidString(hits[0].Text) || hits[0].Bytes != len(long) {
			t.Fatalf("from byte %d: %+v, %v", len(got), hits, err)
		}
		got += hits[0].Text
	}
	if got != long {
		t.Error("the parts do not make up the message")
	}
}
