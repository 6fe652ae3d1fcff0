package document_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/jsontree"
)

const (
	system = `{"role":"system","content":"s"}`
	user   = `{"role":"user","content":"u"}`
	kept   = `{ "z": 1.50, "content": "\u003c\ud83d", "role": "user" }`
	signed = `{"type":"thinking","thinking":"t","signature":"s"}`
	said   = `{"type":"text","text":"a"}`
)

func parse(t *testing.T, text string) *document.Document {
	t.Helper()
	d, err := document.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return d
}

func replacement(h history.History, count int) history.Replacement {
	id := uuid.UUID{1}
	return history.Replacement{ID: id, Count: count, Digest: h.Digest(count), Checkpoint: history.CheckpointHeader(id)}
}

func TestRecognition(t *testing.T) {
	for text, want := range map[string]string{
		user:                                                    "openai 0 1",
		"[" + system + "]":                                      "openai 1 0",
		system + user + system + user:                           "openai 1 3",
		`{"messages":[` + user + `]}`:                           "openai 0 1",
		`{"input":[` + user + `]}`:                              "responses 0 1",
		`{"instructions":"s","input":"u"}`:                      "responses 1 1",
		user + `{"type":"function_call","call_id":"1"}`:         "responses 0 2",
		`{"type":"custom_tool_call","call_id":"1","input":"i"}`: "responses 0 1",
		`{"system":"s","prompt":[` + user + `]}`:                "aisdk 1 1",
		`{"instructions":[` + system + "," + system + `],"messages":[` + user + `]}`: "aisdk 2 1",
		`{"role":"tool","content":[{"type":"tool-result","toolCallId":"1"}]}`:        "aisdk 0 1",
		`{"role":"user","content":[{"type":"image","image":"AA"}]}`:                  "aisdk 0 1",
		user + `{"role":"system","output_config":{"effort":"low"}}`:                  "anthropic 0 2",
		`{"system":"s","messages":[` + user + `]}`:                                   "anthropic 1 1",
		`{"tools":[{"input_schema":{}}],"messages":[` + user + `]}`:                  "anthropic 0 1",
		`{"type":"message","role":"assistant","content":[` + signed + `]}`:           "anthropic 0 1",
	} {
		h := parse(t, text).History
		if got := fmt.Sprint(h.Format.Name(), " ", len(h.Head), len(h.Messages)); got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}

	d, err := document.ParseAs([]byte(`{"model":"m","tools":[ ],"messages":[`+user+`]}`), anthropic.Format)
	if err != nil || d.History.Format != anthropic.Format || d.History.Model != "m" || string(d.History.Tools) != "[ ]" {
		t.Errorf("%+v, %v", d, err)
	}
}

func TestReplaceChangesNothingElse(t *testing.T) {
	assistant := func(blocks ...string) string {
		return `{"role":"assistant","content":[ ` + strings.Join(blocks, ", ") + ` ]}`
	}
	for _, tc := range []struct {
		before, after string
		count         int
	}{
		{"\ufeff{\r\n\t\"b\": 1e3,\r\n\t\"messages\": [\r\n\t\t" + system + ",\r\n\t\t" + user + ",\r\n\t\t" + user + " ,\r\n\t\t" + kept + "\r\n\t],\"a\":0}\r\n",
			"\ufeff{\r\n\t\"b\": 1e3,\r\n\t\"messages\": [\r\n\t\t" + system + ",\r\n\t\t@ ,\r\n\t\t" + kept + "\r\n\t],\"a\":0}\r\n", 2},
		{"\n" + user + "\n" + user + "\n\n" + kept, "\n@\n\n" + kept, 2},
		{"[" + user + "," + user + "]\n", "[@]\n", 2},
		{`{"input": "u", "a":0}`, `{"input": [@], "a":0}`, 1},
		{"[" + user + "," + assistant(signed, said, signed) + "," + assistant(signed) + "," + assistant() + "," + kept + "," + assistant(signed) + "]",
			"[@," + assistant(said) + "," + assistant() + "," + kept + "]", 1},
	} {
		d := parse(t, tc.before)
		r := replacement(d.History, tc.count)
		want := strings.Replace(tc.after, "@", string(d.History.Format.EncodeText(history.User, r.Checkpoint)), 1)
		for _, d := range []*document.Document{d, parse(t, want)} { // the second time changes nothing
			if got, err := d.Replace(r); err != nil || string(got) != want {
				t.Errorf("%v\ngot  %q\nwant %q", err, got, want)
			}
		}
	}

	stale := replacement(parse(t, user).History, 1)
	if _, err := parse(t, kept).Replace(stale); diag.CodeOf(err) != diag.SourceChanged {
		t.Errorf("on other messages: %v", err)
	}
}

func nested(levels int) string {
	return `{"role":"user","content":"u","x":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + `}`
}

func TestBadInputIsNamedAndPlaced(t *testing.T) {
	parse(t, nested(jsontree.MaxDepth))
	for _, tc := range []struct {
		text  string
		code  diag.Code
		place string
	}{
		{"", diag.InputEmpty, ""},
		{"\ufeff \r\n", diag.InputEmpty, ""},
		{`{"messages": []}`, diag.InputEmpty, "line 1, column 14"},
		{"\x1f\x8b\x08\x00SECRET", diag.InputBinary, "line 1, column 4"},
		{"\x89PNG SECRET", diag.InputBinary, "line 1, column 1"},
		{"\xff\xfe[\x00", diag.InputMalformed, "UTF-16"},
		{"[\n\"caf\xe9 SECRET\"]", diag.InputMalformed, "line 2, column 5"},
		{user + "\n" + `{"é":SECRET}`, diag.InputMalformed, "line 2, column 6"},
		{user + "\n" + `{"SECRET":"cut`, diag.InputMalformed, "line 2, column 15: the JSON is cut short"},
		{"[" + user + ",\n" + user, diag.InputMalformed, "cut short"},
		{"[" + user + ",\n" + `{"role":"SECRET","content":""}]`, diag.InputMalformed, "line 2, column 1"},
		{"[" + user + ",\n null]", diag.InputMalformed, "line 2, column 2"},
		{"[" + user + ",]", diag.InputMalformed, "line 1, column 31: a comma"},
		{"// SECRET\n" + user, diag.InputMalformed, "line 1, column 1: a comment"},
		{`{"role":"user","parts":["SECRET"]}`, diag.FormatUnknown, "Gemini"},
		{`{"role":"user","text":"SECRET"}`, diag.InputMalformed, "no content"},
		{`{"messages":[` + user + `,` + "\n" + `{"role":"user","content":[{"text":"SECRET"}]}]}`, diag.FormatUnknown, "line 2, column 1: a message is in the shape of Bedrock"},
		{`{"role":"assistant","content":[` + signed + `,{"text":"SECRET"}]}`, diag.FormatUnknown, "Bedrock"},
		{`{"role":"user","content":[{"SECRET":1}]}`, diag.FormatUnknown, "no type"},
		{`{"role":"user","content":[{"type":"SECRET","text":"a"}]}`, diag.FormatUnknown, "no type"},
		{`{"role":"assistant","content":[{"type":"SECRET","id":"1","name":"f","arguments":{}}]}`, diag.FormatUnknown, "no type"},
		{`{"input":[{"type":"SECRET","callId":"1"}]}`, diag.FormatUnknown, "call or result"},
		{`{"role":"user","content":7}`, diag.InputMalformed, "string or an array"},
		{`{"messages":"SECRET"}`, diag.InputMalformed, "line 1, column 13"},
		{`{"system":7,"messages":[` + user + `]}`, diag.InputMalformed, "line 1, column 11"},
		{"[" + user + "]\n[" + user + "]", diag.InputMalformed, "line 2, column 1"},
		{nested(jsontree.MaxDepth + 1), diag.InputTooDeep, "line 1, column 545"},
		{`{"name":"SECRET"}`, diag.FormatUnknown, "line 1, column 1"},
		{`{"type":"user","message":` + user + `}`, diag.FormatUnknown, "line 1, column 1"},
	} {
		_, err := document.Parse([]byte(tc.text))
		if diag.CodeOf(err) != tc.code || !strings.Contains(err.Error(), tc.place) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.80q: %v; want %s at %q", tc.text, err, string(tc.code), tc.place)
		}
	}
	// Pages that are never touched cost nothing.
	if _, err := document.Parse(make([]byte, document.MaxBytes+1)); diag.CodeOf(err) != diag.InputOversize {
		t.Errorf("past the limit: %v", err)
	}
}

// FuzzParse checks that whatever is read can be compacted and read again.
func FuzzParse(f *testing.F) {
	f.Add([]byte(system + "\n" + user + "\n" + kept))
	f.Add([]byte(`{"system":"s","messages":[` + user + `,{"role":"assistant","content":[` + signed + `,` + said + `]}]}`))
	f.Add([]byte(`{"instructions":"s","input":[{"type":"reasoning","summary":[]},{"type":"function_call","call_id":"1"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		d, err := document.Parse(data)
		if diag.CodeOf(err) == diag.Internal {
			t.Fatal(err)
		}
		if err != nil || len(d.History.Messages) == 0 {
			return
		}
		r := replacement(d.History, 1)
		want, _ := d.History.Replace(r)
		after, err := d.Replace(r)
		if err != nil || !bytes.Equal(data, original) {
			t.Fatalf("%v, or the input changed", err)
		}
		again, err := document.ParseAs(after, d.History.Format)
		if err != nil || again.History.Digest(len(again.History.Messages)) != want.Digest(len(want.Messages)) {
			t.Fatalf("%s: %v, or another history", after, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	turn := `{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"read","arguments":"{\"path\":\"main.go\"}"}}]},` +
		`{"role":"tool","tool_call_id":"1","content":"` + strings.Repeat(`\tif err := run(\"step\"); err != nil {\n`, 100) + `"},`
	data := []byte(`{"messages":[` + strings.Repeat(turn, 23e6/len(turn)) + user + `]}`)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := document.Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}
