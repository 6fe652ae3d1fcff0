package eino_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/compactx/compactx/contrib/eino"
	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/store"
)

const window = 8000

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A chatModel takes each word for a token, and refuses more than its window.
// With tools it reads so many pages and then stops, and without it summarises.
type chatModel struct {
	pages  int
	finish string // of a summary

	mu        sync.Mutex
	last      []*schema.Message // that the agent sent
	summaries string            // all that it was asked to summarise
	refusals  int
}

func (m *chatModel) Generate(_ context.Context, input []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tokens := 0
	for _, message := range input {
		tokens += len(strings.Fields(message.Content))
	}
	if tokens > window {
		m.refusals++
		return nil, fmt.Errorf("error, status code: 400, message: This model's maximum context length is %d tokens", window)
	}
	if len(model.GetCommonOptions(nil, opts...).Tools) == 0 {
		m.summaries += input[1].Content
		notes := mockprovider.Notes(mockprovider.Record(input[1].Content), 8)
		return &schema.Message{Role: schema.Assistant, Content: notes, ResponseMeta: &schema.ResponseMeta{FinishReason: m.finish}}, nil
	}
	if m.last = input; m.pages == 0 {
		return schema.AssistantMessage("Done.", nil), nil
	}
	m.pages--
	return schema.AssistantMessage("", []schema.ToolCall{{ID: "c", Function: schema.FunctionCall{Name: "read", Arguments: fmt.Sprintf(`{"page":%d}`, m.pages)}}}), nil
}

func (m *chatModel) Stream(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	message, err := m.Generate(ctx, input, opts...)
	return schema.StreamReaderFromArray([]*schema.Message{message}), err
}

// prose returns about so many words, of which a summary can show that it has read them.
func prose(subject, words int) string {
	var text strings.Builder
	for i := range words / 10 {
		fmt.Fprintf(&text, " The parcel with label L%dx%d left the depot at dawn.", subject, i)
	}
	return text.String()
}

type page struct {
	Page int `json:"page"`
}

var read = must(utils.InferTool("read", "Read a page.", func(_ context.Context, p page) (string, error) {
	return fmt.Sprintf("page-%d:%s", p.Page, prose(p.Page, 1000)), nil
}))

// run runs an agent that believes its model to have the given window, and returns its last words.
func run(ctx context.Context, chat model.BaseChatModel, believed int, streaming bool, input ...*schema.Message) (last string, err error) {
	h := must(host.New(host.Config{
		Journal:    new(store.Memory),
		Summarizer: eino.Summarizer{Model: chat, Name: "fake", Limits: guard.Limits{Window: believed}},
	}))
	compaction := &eino.Middleware{Host: h}
	agent := must(adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "reader", Description: "Reads.", Instruction: "Read every page.", Model: chat, MaxIterations: 100,
		ToolsConfig:      adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{Tools: []tool.BaseTool{read}}},
		Handlers:         []adk.ChatModelAgentMiddleware{compaction},
		ModelRetryConfig: &adk.ModelRetryConfig{MaxRetries: 2, ShouldRetry: compaction.ShouldRetry},
	}))
	events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, EnableStreaming: streaming}).Run(ctx, input)
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		if event.Err != nil {
			return "", event.Err
		}
		last = must(event.Output.MessageOutput.GetMessage()).Content
	}
	return last, nil
}

// An agent reads five times what its model's window holds.
func ExampleMiddleware() {
	chat := &chatModel{pages: 40, finish: "stop"}
	fmt.Println(run(context.Background(), chat, window, false, schema.UserMessage("Never skip a page.")))
	fmt.Println(chat.refusals, "refusals")
	// Output:
	// Done. <nil>
	// 0 refusals
}

func TestEveryPageIsSummarisedOrKept(t *testing.T) {
	for _, believed := range []int{window, 100_000} {
		for _, streaming := range []bool{false, true} {
			chat := &chatModel{pages: 40, finish: "end_turn"}
			if last, err := run(t.Context(), chat, believed, streaming, schema.UserMessage("Never skip a page.")); last != "Done." {
				t.Fatalf("window %d, streaming %t: %q, %v", believed, streaming, last, err)
			}
			if (chat.refusals > 0) != (believed > window) || chat.refusals > 2 {
				t.Errorf("window %d, streaming %t: %d refusals", believed, streaming, chat.refusals)
			}
			if chat.last[0].Content != "Read every page." || !strings.Contains(chat.last[1].Content, "Never skip a page.") {
				t.Errorf("the history starts %v", chat.last[:2])
			}
			for page := range 40 {
				name := fmt.Sprintf("page-%d:", page)
				if !strings.Contains(chat.summaries, name) && !slices.ContainsFunc(chat.last, func(m *schema.Message) bool { return strings.Contains(m.Content, name) }) {
					t.Errorf("%s was lost", name)
				}
			}
		}
	}
}

func TestAHistorySeveralTimesTheWindowIsReadWhole(t *testing.T) {
	var input []*schema.Message
	for i := range 12 {
		input = append(input,
			&schema.Message{Role: schema.User, UserInputMultiContent: []schema.MessageInputPart{{Type: schema.ChatMessagePartTypeText, Text: fmt.Sprintf("asked-%d.", i)}}},
			&schema.Message{Role: schema.Assistant, ReasoningContent: fmt.Sprintf("thought-%d.", i), Content: prose(i, 2000)})
	}
	newest := &schema.Message{Role: schema.User, Content: "Go on.", Extra: map[string]any{"mine": 1}}
	chat := &chatModel{finish: "stop"}
	must(run(t.Context(), chat, window, false, append(input, newest)...))
	for i := range 12 {
		if !strings.Contains(chat.summaries, fmt.Sprintf("asked-%d.", i)) || !strings.Contains(chat.summaries, fmt.Sprintf("thought-%d.", i)) {
			t.Errorf("exchange %d was not read", i)
		}
	}
	if chat.refusals > 0 || chat.last[len(chat.last)-1].Extra["mine"] != 1 {
		t.Errorf("%d refusals, and the last message is %v", chat.refusals, chat.last[len(chat.last)-1])
	}
}

// A thinker signs each reply over the messages before it, as Claude does, and
// refuses a request in which those have changed.
type thinker struct {
	*chatModel
	returned int // signatures that came back
}

const signature = "_eino_claude_thinking_signature"

func sign(before []*schema.Message) string { return fmt.Sprint(len(before), before[1].Content) }

func (m *thinker) Generate(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	for i, message := range input {
		if signed, ok := message.Extra[signature]; ok && signed != sign(input[:i]) {
			return nil, errors.New("invalid signature in thinking block")
		} else if ok {
			m.returned++
		}
	}
	reply, err := m.chatModel.Generate(ctx, input, opts...)
	if err == nil {
		reply.ReasoningContent, reply.Extra = "Next.", map[string]any{"_eino_claude_thinking": "Next.", signature: sign(input)}
	}
	return reply, err
}

func TestSignedThinkingGoesOnlyWhenACheckpointComesBeforeIt(t *testing.T) {
	for _, believed := range []int{window, 100_000} {
		claude := &thinker{chatModel: &chatModel{pages: 20, finish: "stop"}}
		if last, err := run(t.Context(), claude, believed, false, schema.UserMessage("Read.")); last != "Done." || claude.returned < 20 {
			t.Errorf("window %d: %q, %v, with %d signatures sent back", believed, last, err, claude.returned)
		}
	}
}

func TestAKeptMessageOfOnlyThinkingIsDropped(t *testing.T) {
	thought := &schema.Message{Role: schema.Assistant, Extra: map[string]any{signature: "x"}}
	answer := &schema.Message{Role: schema.Assistant, Content: "Yes.", Extra: map[string]any{signature: "y", "mine": 1}}
	chat := &chatModel{finish: "stop"}
	must(run(t.Context(), chat, window, false, schema.UserMessage("Read."), schema.AssistantMessage(strings.Repeat("word ", window), nil),
		schema.UserMessage("Well?"), thought, answer, schema.UserMessage("Go on.")))
	if kept := chat.last[2:]; len(kept) != 3 || kept[0].Content != "Well?" || kept[1].Extra[signature] != nil || kept[1].Extra["mine"] != 1 || answer.Extra[signature] != "y" {
		t.Errorf("kept %v, and the caller's message is %v", kept, answer)
	}
}

func TestACutSummaryIsNeverCommitted(t *testing.T) {
	_, err := run(t.Context(), &chatModel{pages: 40, finish: "length"}, window, false, schema.UserMessage("Read."))
	if !errors.Is(err, diag.SummaryTruncated) {
		t.Errorf("the run ended with %v", err)
	}
}
