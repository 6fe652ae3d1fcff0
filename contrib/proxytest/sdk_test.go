package proxytest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/cockroachdb/errors"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store"
)

const (
	window      = 40_000
	instruction = "Sum it up."
	summary     = "The build ran, and nothing changed. The tests are next."
)

// record is three windows long.
var record = strings.Repeat("The build ran, and nothing changed.\n", window/3)

// isSummary reports whether text is the summary, and then the user's words to the end of their block.
func isSummary(text string) bool {
	return strings.HasPrefix(text, summary+"\n\n<pinned-") && strings.Contains(text, "</user-messages>\n</pinned-")
}

// A client asks for a compaction with one of the SDKs, and returns the reply's text.
type client func(ctx context.Context, url, model string, stream bool) (string, error)

func openAI(url string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey("key"), option.WithMaxRetries(0),
		option.WithHeader(proxy.Header, proxy.Compact)))
}

func chat(ctx context.Context, url, model string, stream bool) (string, error) {
	api, params := openAI(url).Chat.Completions, openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(record), openai.UserMessage(instruction)},
	}
	var whole openai.ChatCompletionAccumulator
	if stream {
		events := api.NewStreaming(ctx, params)
		defer events.Close()
		for events.Next() {
			if !whole.AddChunk(events.Current()) {
				return "", errors.New("a chunk does not fit the others")
			}
		}
		if err := events.Err(); err != nil {
			return "", err
		}
	} else {
		reply, err := api.New(ctx, params)
		if err != nil {
			return "", err
		}
		whole.ChatCompletion = *reply
	}
	if len(whole.Choices) == 0 || whole.Choices[0].FinishReason != "stop" {
		return "", nil
	}
	return whole.Choices[0].Message.Content, nil
}

func respond(ctx context.Context, url, model string, stream bool) (text string, err error) {
	api, params := openAI(url).Responses, responses.ResponseNewParams{Model: model}
	for _, said := range []string{record, instruction} {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, responses.ResponseInputItemParamOfMessage(said, responses.EasyInputMessageRoleUser))
	}
	if !stream {
		reply, err := api.New(ctx, params)
		if err != nil {
			return "", err
		}
		return reply.OutputText(), nil
	}
	events := api.NewStreaming(ctx, params)
	defer events.Close()
	for events.Next() {
		if event := events.Current(); event.Type == "response.completed" {
			text = event.Response.OutputText()
		}
	}
	return text, events.Err()
}

func message(ctx context.Context, url, model string, stream bool) (_ string, err error) {
	api := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("key"),
		anthropicoption.WithMaxRetries(0), anthropicoption.WithHeader(proxy.Header, proxy.Compact)).Messages
	params := anthropic.MessageNewParams{Model: model, MaxTokens: 2000, Messages: []anthropic.MessageParam{
		anthropic.NewUserMessage(anthropic.NewTextBlock(record), anthropic.NewTextBlock(instruction)),
	}}
	whole := new(anthropic.Message)
	if stream {
		events := api.NewStreaming(ctx, params)
		defer events.Close()
		for err == nil && events.Next() {
			err = whole.Accumulate(events.Current())
		}
		err = errors.CombineErrors(err, events.Err())
	} else {
		whole, err = api.New(ctx, params)
	}
	if err != nil || len(whole.Content) == 0 || whole.StopReason != anthropic.StopReasonEndTurn {
		return "", err
	}
	return whole.Content[0].Text, nil
}

func startProxy(t *testing.T, keepAlive time.Duration, finish mockprovider.Finish) string {
	return proxyTo(t, newProvider(finish), keepAlive)
}

func newProvider(finish mockprovider.Finish) *mockprovider.Provider {
	return &mockprovider.Provider{
		Window: window, Count: mockprovider.PerBytes(4),
		Latency: func(mockprovider.Request) time.Duration { return 50 * time.Millisecond },
		Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if marker.Purpose(req.Header.Get(proxy.Header)) == marker.PurposeFinal && strings.HasSuffix(req.Text, instruction+"\n") {
				reply.Text, reply.Finish = summary, finish
			}
		},
	}
}

func proxyTo(t *testing.T, handler http.Handler, keepAlive time.Duration) string {
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	p, err := proxy.New(t.Context(), proxy.Config{Upstream: upstream.URL, Journal: new(store.Memory), KeepAlive: keepAlive})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	t.Cleanup(p.Close)
	return server.URL
}

// eachWay runs a test with each SDK, streamed and not, and with a reply that
// comes before any keep-alive and after many.
func eachWay(t *testing.T, test func(t *testing.T, ask client, stream, late bool, keepAlive time.Duration)) {
	for name, ask := range map[string]client{"chat": chat, "responses": respond, "messages": message} {
		for _, stream := range []bool{true, false} {
			for late, keepAlive := range map[bool]time.Duration{false: time.Hour, true: time.Millisecond} {
				t.Run(fmt.Sprintf("%s/stream=%v/late=%v", name, stream, late), func(t *testing.T) { test(t, ask, stream, late, keepAlive) })
			}
		}
	}
}

func TestSDKsAcceptTheReply(t *testing.T) {
	eachWay(t, func(t *testing.T, ask client, stream, _ bool, keepAlive time.Duration) {
		// Upstream lists the window of the first, and has to refuse the second.
		for _, model := range []string{"mock", "unlisted"} {
			if text, err := ask(t.Context(), startProxy(t, keepAlive, mockprovider.Stop), model, stream); !isSummary(text) || err != nil {
				t.Errorf("%s: got %q, %v", model, text, err)
			}
		}
	})
}

func TestSDKsAcceptAReplyThatContinuesARefusedStream(t *testing.T) {
	const refusal = "event: error\ndata: " + `{"type":"error","error":{"message":"prompt is too long"}}` + "\n\n"
	for opening, ask := range map[string]client{
		`data: {"id":"first","choices":[{"index":0,"delta":{"role":"assistant"}}]}`:                       chat,
		"event: message_start\n" + `data: {"type":"message_start","message":{"id":"first","content":[]}}`: message,
	} {
		provider := newProvider(mockprovider.Stop)
		url := proxyTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(proxy.Header) != proxy.Compact {
				provider.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, opening+"\n\n"+refusal)
		}), time.Millisecond)
		if text, err := ask(t.Context(), url, "unlisted", true); !isSummary(text) || err != nil {
			t.Errorf("after %s: got %q, %v", opening, text, err)
		}
	}
}

func TestSDKsRaiseTheError(t *testing.T) {
	eachWay(t, func(t *testing.T, ask client, stream, late bool, keepAlive time.Duration) {
		_, err := ask(t.Context(), startProxy(t, keepAlive, mockprovider.Filtered), "mock", stream)
		var openAIError *openai.Error
		var anthropicError *anthropic.Error
		switch {
		case err == nil:
			t.Error("it passed for a reply")
		case late && !stream: // the status is gone, so the connection is broken
		case errors.As(err, &openAIError):
			if openAIError.Code != "summary-refused" {
				t.Errorf("the code is %q", openAIError.Code)
			}
		case !strings.Contains(err.Error(), "summary-refused"), !late && !errors.As(err, &anthropicError):
			t.Errorf("got %T: %v", err, err)
		}
	})
}
