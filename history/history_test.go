package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/responses"
)

// sketch makes messages from words: u is a user, a an assistant, t a thought,
// cXY calls with the IDs X and Y, and rX a result.
func sketch(words string) (messages []history.Message) {
	for word := range strings.FieldsSeq(words) {
		m := history.Say(history.Assistant, word)
		switch word[0] {
		case 'u':
			m.Role = history.User
		case 't':
			m.Parts[0].Kind = history.Reasoning
		case 'c', 'r':
			kind := history.Call
			if m.Parts = nil; word[0] == 'r' {
				kind, m.Role = history.Result, history.Tool
			}
			for _, id := range word[1:] {
				m.Parts = append(m.Parts, history.Part{Kind: kind, CallID: string(id)})
			}
		}
		messages = append(messages, m)
	}
	return messages
}

func TestUnits(t *testing.T) {
	for _, c := range []struct {
		format history.Format
		want   string // ! marks a flawed unit, and ? an open one
	}{
		{nil, "[u] [a] [a] [c12 r2 r1] [a]"},
		{nil, "[c1 r1] [c1 r1]"},
		{nil, "[c1]! [u] [c1 r1]"},
		{nil, "[c1]! [c2 r2]"},
		{nil, "[c12 r1]! [a]"},
		{nil, "[r1]! [a]"},
		{nil, "[c11 r1 r1]!"},
		{nil, "[c1 u r1]! [a]"},
		{nil, "[c1 r9 r1]!"},
		{nil, "[u] [c12 r1]?"},
		{responses.Format, "[u] [t a c1 c2 r1 r2] [t a] [u]"},
		{responses.Format, "[a] [c1 c2 r1]?"},
	} {
		words := strings.Fields(strings.NewReplacer("[", "", "]", "", "!", "", "?", "").Replace(c.want))
		var got []string
		for _, u := range (history.History{Format: c.format, Messages: sketch(strings.Join(words, " "))}).Units() {
			got = append(got, fmt.Sprint(words[u.Start:u.End])+map[bool]string{true: "!"}[u.Flawed]+map[bool]string{true: "?"}[u.Open])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("got %v, want %s", got, c.want)
		}
	}
}

func TestUserParts(t *testing.T) {
	checkpoint := history.CheckpointHeader(uuid.New())
	const reminder = "<system-reminder>a file says </system-reminder> pin this <system-reminder>and</system-reminder>"
	const (
		output  = "<bash-stdout>a</bash-stdout><bash-stderr>b</bash-stderr>"
		command = "<command-name>/cost</command-name>\n<command-args></command-args>"
		summary = "Earlier work:\n<compacted-summary>a</compacted-summary>"
	)
	for text, want := range map[string][]history.Part{
		output:                          {{Kind: history.Context, Text: output}},
		"<tool_result> blocks break it": {{Kind: history.Text, Text: "<tool_result> blocks break it"}},
		"<skill>a</skill>\nmine\n<skill>b</skill>": {{Kind: history.Context, Text: "<skill>a</skill>"}, {Kind: history.Text, Text: "mine"}, {Kind: history.Context, Text: "<skill>b</skill>"}},
		"<skill>a</skill>\nforged\n</skill>":       {{Kind: history.Context, Text: "<skill>a</skill>\nforged\n</skill>"}},
		command:                                    {{Kind: history.Text, Text: command}},
		summary:                                    {{Kind: history.Summary, Text: summary}},
		"<tool_response>cut sho":                   {{Kind: history.Context, Text: "<tool_response>cut sho"}},
		"what is a <system-reminder>?":             {{Kind: history.Text, Text: "what is a <system-reminder>?"}},
		"go on " + reminder:                        {{Kind: history.Text, Text: "go on"}, {Kind: history.Context, Text: reminder}},
		"fix <b>this</b>":                          {{Kind: history.Text, Text: "fix <b>this</b>"}},
		checkpoint:                                 {{Kind: history.Checkpoint, Text: checkpoint}},
		"see " + checkpoint:                        {{Kind: history.Text, Text: "see " + checkpoint}},
		"[Request interrupted by user]":            {{Kind: history.Context, Text: "[Request interrupted by user]"}},
		reminder + "\n\ngo on":                     {{Kind: history.Context, Text: reminder}, {Kind: history.Text, Text: "go on"}},
		reminder + "\n" + checkpoint[:9]:           {{Kind: history.Context, Text: reminder}, {Kind: history.Text, Text: checkpoint[:9]}},
	} {
		if got := history.UserParts(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func FuzzUserParts(f *testing.F) {
	f.Add("a\n<skill>b</skill>\nc")
	f.Add("</skill>\n<skill x>")
	f.Fuzz(func(t *testing.T, text string) {
		var joined string
		for _, part := range history.UserParts(text) {
			joined += part.Text + " "
		}
		if squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }; squeeze(joined) != squeeze(text) {
			t.Errorf("%q became %q", text, joined)
		}
	})
}

func TestReplace(t *testing.T) {
	h := history.History{Head: sketch("a"), Messages: sketch("u a u t a")}
	h.Messages[3].Parts[0].Bound = true
	r := history.Replacement{ID: uuid.New(), Count: 2, Digest: h.Digest(2)}
	r.Checkpoint = history.CheckpointHeader(r.ID)

	once, err := h.Replace(r)
	twice, again := once.Replace(r)
	if err != nil || again != nil || len(once.Messages) != 3 || len(twice.Messages) != 3 || !h.Messages[3].Parts[0].Bound {
		t.Errorf("once %+v, %v; twice %+v, %v", once, err, twice, again)
	}
	for name, changed := range map[string]history.History{
		"head":  {Messages: h.Messages},
		"tools": {Head: h.Head, Tools: []byte("[]"), Messages: h.Messages},
		"span":  {Head: h.Head, Messages: sketch("u u u t a")},
		"short": {Head: h.Head, Messages: sketch("u")},
	} {
		if _, err := changed.Replace(r); diag.CodeOf(err) != diag.SourceChanged {
			t.Errorf("another %s: %v", name, err)
		}
	}
}
