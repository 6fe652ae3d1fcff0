package main

import (
	"bufio"
	"os"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json/jsontext"
)

// A format is one kind of file: its start, a template for each turn, and its end.
type format struct{ name, start, turn, stop string }

var formats = []format{
	{
		name:  "OpenAI Chat",
		start: `{"model":"m","messages":[{"role":"system","content":"You are a coding agent."}`,
		turn: `,{"role":"user","content":{request}},{"role":"assistant","content":null,"tool_calls":[{"id":{id},"type":"function","function":{"name":"read","arguments":{arguments}}}]},` +
			`{"role":"tool","tool_call_id":{id},"content":{file}},{"role":"assistant","content":{answer}}`,
		stop: `]}`,
	},
	{
		name:  "OpenAI Responses",
		start: `{"model":"m","input":[{"role":"developer","content":"You are a coding agent."}`,
		turn: `,{"role":"user","content":{request}},{"type":"function_call","call_id":{id},"name":"read","arguments":{arguments}},` +
			`{"type":"function_call_output","call_id":{id},"output":{file}},{"role":"assistant","content":{answer}}`,
		stop: `]}`,
	},
	{
		name:  "Anthropic Messages",
		start: `{"model":"m","system":"You are a coding agent.","messages":[{"role":"user","content":"Hello."},{"role":"assistant","content":"Hello."}`,
		turn: `,{"role":"user","content":{request}},{"role":"assistant","content":[{"type":"tool_use","id":{id},"name":"read","input":{input}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":{id},"content":{file}}]},{"role":"assistant","content":{answer}}`,
		stop: `]}`,
	},
	{
		name: "Claude Code",
		start: `{"type":"user","uuid":"0d","parentUuid":null,"sessionId":"bench","cwd":"/app","message":{"role":"user","content":"Hello."}}
`,
		turn: `{"type":"user","uuid":"{n}a","parentUuid":"{previous}d","sessionId":"bench","message":{"role":"user","content":{request}}}
{"type":"assistant","uuid":"{n}b","parentUuid":"{n}a","sessionId":"bench","message":{"id":"m{n}b","role":"assistant","content":[{"type":"tool_use","id":{id},"name":"Read","input":{input}}]}}
{"type":"user","uuid":"{n}c","parentUuid":"{n}b","sessionId":"bench","message":{"role":"user","content":[{"type":"tool_result","tool_use_id":{id},"content":{file}}]}}
{"type":"assistant","uuid":"{n}d","parentUuid":"{n}c","sessionId":"bench","message":{"id":"m{n}d","role":"assistant","content":[{"type":"text","text":{answer}}]}}
`,
	},
	{
		name: "Codex",
		start: `{"timestamp":"2027-01-01T00:00:00.000Z","type":"session_meta","payload":{"id":"00000000-0000-7000-8000-000000000000","cwd":"/app"}}
`,
		turn: `{"type":"response_item","payload":{"type":"message","role":"user","content":[{"type":"input_text","text":{request}}]}}
{"type":"response_item","payload":{"type":"function_call","call_id":{id},"name":"read","arguments":{arguments}}}
{"type":"response_item","payload":{"type":"function_call_output","call_id":{id},"output":{file}}}
{"type":"response_item","payload":{"type":"message","role":"assistant","content":[{"type":"output_text","text":{answer}}]}}
`,
	},
	pi,
}

var pi = format{
	name: "pi",
	start: `{"type":"session","version":3,"id":"bench","timestamp":"2027-01-01T00:00:00.000Z","cwd":"/app"}
{"type":"model_change","id":"0d","parentId":null,"provider":"p","modelId":"m"}
`,
	turn: `{"type":"message","id":"{n}a","parentId":"{previous}d","message":{"role":"user","content":{request}}}
{"type":"message","id":"{n}b","parentId":"{n}a","message":{"role":"assistant","content":[{"type":"toolCall","id":{id},"name":"read","arguments":{input}}]}}
{"type":"message","id":"{n}c","parentId":"{n}b","message":{"role":"toolResult","toolCallId":{id},"content":[{"type":"text","text":{file}}]}}
{"type":"message","id":"{n}d","parentId":"{n}c","message":{"role":"assistant","content":[{"type":"text","text":{answer}}],"usage":{"input":9000}}}
`,
}

// write makes a file of about size bytes.
func (f format) write(path string, sources corpus, size int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	written, _ := w.WriteString(f.start) // the writer keeps its error for Flush
	n := 0
	for t := range sources.turns() {
		n++
		length, _ := strings.NewReplacer(
			"{n}", strconv.Itoa(n), "{previous}", strconv.Itoa(n-1), "{id}", quote(t.id), "{request}", quote(t.request),
			"{arguments}", quote(t.arguments), "{input}", t.arguments, "{file}", quote(t.file), "{answer}", quote(t.answer),
		).WriteString(w, f.turn)
		written += length
		if written >= size || length == 0 {
			break
		}
	}
	_, _ = w.WriteString(f.stop)
	return errors.Join(w.Flush(), file.Close())
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // the corpus is valid UTF-8
	return string(quoted)
}
