package provider_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/document"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/store"
	"github.com/compactx/compactx/txn"
)

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range mockprovider.Protocols {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

func eachStrategy(t *testing.T, test func(t *testing.T, protocol string, strategy txn.Strategy)) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		for _, strategy := range []txn.Strategy{txn.Tree, txn.Fold} {
			t.Run(string(strategy), func(t *testing.T) { test(t, protocol, strategy) })
		}
	})
}

// serve starts the mock, and returns settings that know its window.
func serve(t *testing.T, mock *mockprovider.Provider, protocol string) provider.Config {
	return provider.Config{
		Protocol: provider.Protocol(protocol),
		BaseURL:  mock.Start(t, protocol),
		APIKey:   mock.Key,
		Model:    "mock",
		Limits:   guard.Limits{Window: mock.Window},
	}
}

func connect(t *testing.T, c provider.Config) txn.Summarizer {
	t.Helper()
	s, err := provider.New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A file is a source that holds the bytes of a document.
type file struct{ data []byte }

func (*file) ID() string { return "file" }

func (f *file) Snapshot(context.Context) (txn.Snapshot, error) {
	d, err := document.Parse(f.data)
	if err != nil {
		return txn.Snapshot{}, err
	}
	return txn.Snapshot{History: d.History}, nil
}

func (f *file) Apply(_ context.Context, r history.Replacement) error {
	d, err := document.Parse(f.data)
	if err == nil {
		f.data, err = d.Replace(r)
	}
	return err
}

// compact returns the document as one transaction leaves it.
func compact(t *testing.T, c provider.Config, data []byte, opts txn.Options) ([]byte, txn.Result, error) {
	t.Helper()
	engine, err := txn.New(new(store.Memory), connect(t, c))
	if err != nil {
		t.Fatal(err)
	}
	f := &file{data}
	result, err := engine.Compact(t.Context(), f, opts)
	return f.data, result, err
}

// commit is compact for a transaction that must commit.
func commit(t *testing.T, c provider.Config, data []byte, opts txn.Options) ([]byte, txn.Result) {
	t.Helper()
	after, result, err := compact(t, c, data, opts)
	if err != nil || !result.Committed() {
		t.Fatalf("state %q after %d calls: %v", result.State, result.Calls, err)
	}
	return after, result
}

// wantNoRefusal checks that the mock took every call, and takes the result too.
func wantNoRefusal(t *testing.T, mock *mockprovider.Provider, format string, after []byte) {
	t.Helper()
	for _, req := range mock.Requests() {
		if req.Refusal != nil {
			t.Errorf("call %d was refused: %v", req.Number, req.Refusal)
		}
	}
	if err := mock.Accept(format, after); err != nil {
		t.Errorf("the compacted history is refused: %v", err)
	}
}

type object = map[string]any

// A chat writes a request body in one of the formats.
type chat struct {
	format   string
	messages []object
	random   *rand.Rand
}

func newChat(format string) *chat { return &chat{format: format, random: rand.New(rand.NewPCG(1, 2))} }

var vocabulary = strings.Fields(`the build fails because a test reads its config before the server has
written it so we move that step and then check every caller again with more logging until cause is clear`)

// prose returns about as many tokens as words.
func (c *chat) prose(words int) string {
	var text strings.Builder
	for i := range words {
		text.WriteString(vocabulary[c.random.IntN(len(vocabulary))])
		text.WriteByte(" \n"[i%20/19])
	}
	return text.String()
}

func (c *chat) say(role string, content any) *chat {
	c.messages = append(c.messages, object{"role": role, "content": content})
	return c
}

func (c *chat) show(png string) *chat {
	url := "data:image/png;base64," + png
	return c.say("user", []object{map[string]object{
		"openai":    {"type": "image_url", "image_url": object{"url": url}},
		"responses": {"type": "input_image", "image_url": url},
		"anthropic": {"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": png}},
	}[c.format]})
}

// run adds a thought, the call that it leads to, and the result.
func (c *chat) run(thought, command, output string) *chat {
	id := fmt.Sprint("call_", len(c.messages))
	arguments := fmt.Sprintf(`{"command":%q}`, command)
	switch c.format {
	case "openai":
		c.messages = append(c.messages,
			object{"role": "assistant", "reasoning_content": thought, "tool_calls": []object{
				{"id": id, "type": "function", "function": object{"name": "run", "arguments": arguments}},
			}},
			object{"role": "tool", "tool_call_id": id, "content": output})
	case "responses":
		c.messages = append(c.messages,
			object{"type": "reasoning", "id": "rs_" + id, "summary": []object{{"type": "summary_text", "text": thought}}},
			object{"type": "function_call", "id": "fc+rs_" + id, "call_id": id, "name": "run", "arguments": arguments},
			object{"type": "function_call_output", "call_id": id, "output": output})
	default:
		c.say("assistant", []object{
			{"type": "thinking", "thinking": thought, "signature": mockprovider.Unsigned},
			{"type": "tool_use", "id": id, "name": "run", "input": object{"command": command}},
		}).say("user", []object{{"type": "tool_result", "tool_use_id": id, "content": output}})
	}
	return c
}

// work adds turns of about 330 tokens each.
func (c *chat) work(turns int) *chat {
	for range turns {
		c.say("user", c.prose(15)).run(c.prose(30), "make test", c.prose(200)).say("assistant", c.prose(40))
	}
	return c
}

func (c *chat) body() []byte {
	const system = "You are a careful engineer."
	schema := object{"type": "object"}
	data, err := json.Marshal(map[string]object{
		"openai": {
			"messages": append([]object{{"role": "system", "content": system}}, c.messages...),
			"tools":    []object{{"type": "function", "function": object{"name": "run", "parameters": schema}}},
		},
		"responses": {"instructions": system, "input": c.messages, "tools": []object{{"type": "function", "name": "run", "parameters": schema}}},
		"anthropic": {"system": system, "messages": c.messages, "tools": []object{{"name": "run", "input_schema": schema}}},
	}[c.format], json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	if c.format == "anthropic" {
		return mockprovider.Sign(data)
	}
	return data
}
