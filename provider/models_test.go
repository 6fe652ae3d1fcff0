package provider_test

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/txn"
)

// These tests are of what differs from one model or server to the next.

func TestHiddenReasoningHasRoom(t *testing.T) {
	const hidden = 9000
	_, before := planted("responses", 150_000)
	for model, cutOnce := range map[string]bool{"gpt-5.5": false, "a-name-of-our-own": true} {
		mock := &mockprovider.Provider{Window: 200_000, Count: mockprovider.PerBytes(5), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if reply.OutputTokens = hidden + 400; req.Cap < reply.OutputTokens {
				reply.Text, reply.OutputTokens, reply.Finish = "", req.Cap, mockprovider.Length
			}
		}}
		config := serve(t, mock, "responses")
		config.Model = model
		_, result := commit(t, config, before, txn.Options{Concurrency: 1})
		first := mock.Requests()[0]
		if (first.Cap < hidden) != cutOnce || mock.Requests()[result.Calls-1].Cap < hidden || result.Calls > 3 ||
			bytes.Contains(first.Body, []byte(`"reasoning":{"effort":"low"}`)) == cutOnce {
			t.Errorf("%s: %d calls, and the first is %.200s", model, result.Calls, first.Body)
		}
	}
}

// sentFor returns the settings at the start of the request that a summariser sends.
func sentFor(t *testing.T, c provider.Config, req txn.Request) string {
	mock := &mockprovider.Provider{}
	c.BaseURL, c.Offline, c.LearnWindow, c.Client = mockprovider.BaseURL("http://mock.example", string(c.Protocol)), true, true, &http.Client{Transport: mock}
	if _, err := connect(t, c).Summarize(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	return string(mock.Requests()[0].Body)
}

func TestEffortAndCaching(t *testing.T) {
	for _, c := range []struct {
		config       provider.Config
		holds, lacks string
	}{
		{provider.Config{Protocol: provider.OpenAI, Model: "gpt-5.5"}, `"reasoning_effort":"low"`, "prompt_cache"},
		{provider.Config{Protocol: provider.OpenAI, Model: "gpt-6.2-sol"}, `"reasoning_effort":"low","prompt_cache_options":{"mode":"explicit"}`, `"max_tokens"`},
		{provider.Config{Protocol: provider.OpenAI, Model: "gpt-4o"}, `"max_tokens"`, "effort"},
		{provider.Config{Protocol: provider.OpenAI, Model: "ours", Effort: "high"}, `"reasoning_effort":"high"`, "low"},
		{provider.Config{Protocol: provider.Anthropic, Model: "claude-opus-5-6"}, `"output_config":{"effort":"low"}`, "prompt_cache"},
		{provider.Config{Protocol: provider.Anthropic, Model: "claude-haiku-4-5"}, `"max_tokens"`, "effort"},
	} {
		if body := sentFor(t, c.config, hello); !strings.Contains(body, c.holds) || strings.Contains(body, c.lacks) {
			t.Errorf("%s is sent %s", c.config.Model, body)
		}
	}
}

func TestAReplayHasTheSettingsThatTheCacheNeeds(t *testing.T) {
	for protocol, settings := range map[provider.Protocol]string{
		provider.Anthropic: `"cache_control":{"type":"ephemeral"},"thinking":{"type":"adaptive"},"output_config":{"effort":"max"},`,
		provider.Responses: `"reasoning":{"effort":"high"},"prompt_cache_key":"k",`,
	} {
		model, list := "claude-opus-5", "messages"
		if protocol == provider.Responses {
			model, list = "gpt-5.6-sol", "input"
		}
		snapshot, err := (&file{[]byte(`{"model":"` + model + `","system":"s",` + settings + `"` + list + `":[{"role":"user","content":"Hello."}]}`)}).Snapshot(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		req := txn.Request{Replay: &snapshot.History, Prompt: "Sum up.", MaxOutputTokens: 2000}
		if body := sentFor(t, provider.Config{Protocol: protocol, Model: model}, req); !strings.Contains(body, settings) || strings.Contains(body, "low") || strings.Contains(body, "explicit") {
			t.Errorf("on its own model: %s", body)
		}
		if body := sentFor(t, provider.Config{Protocol: protocol, Model: "another"}, req); strings.Contains(body, "effort") {
			t.Errorf("on another: %s", body)
		}
	}
}

func TestReasoningThatAModelIsNotShownCountsAsUnread(t *testing.T) {
	c := newChat("responses")
	for range 20 {
		c.say("user", c.prose(20))
		c.messages = append(c.messages, object{"type": "reasoning", "summary": []object{}, "encrypted_content": "c2VhbGVk"})
		c.say("assistant", c.prose(1500))
	}
	for model, unread := range map[string]func(int) bool{
		"gpt-5.5":     func(n int) bool { return n == 20 },
		"gpt-5.6-sol": func(n int) bool { return 0 < n && n < 20 },
		"another":     func(n int) bool { return n == 0 },
	} {
		config := serve(t, &mockprovider.Provider{Window: 24_000}, "responses")
		config.Model = model
		if _, result := commit(t, config, c.body(), txn.Options{KeepTokens: txn.KeepNothing}); !unread(result.Unread.SealedReasoning) {
			t.Errorf("%s: %+v", model, result.Unread)
		}
	}
}

func TestARefusedFieldIsChangedOrLeftOut(t *testing.T) {
	for _, c := range []struct{ protocol, model, field, refusal string }{
		{"openai", "ours", `"max_tokens"`, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."},
		{"responses", "ours", `"max_output_tokens"`, "Unsupported parameter: max_output_tokens"},
		{"openai", "gpt-5.5", `"reasoning_effort"`, "Unrecognized request argument supplied: reasoning_effort"},
		{"anthropic", "claude-opus-5", `"output_config"`, "output_config: Extra inputs are not permitted"},
		{"anthropic", "claude-opus-5", `"max_tokens":25000`, "max_tokens: 25000 > 8192, which is the maximum allowed number of output tokens"},
	} {
		_, before := planted(c.protocol, 150_000)
		for _, strategy := range []txn.Strategy{txn.Tree, txn.Fold} {
			mock := &mockprovider.Provider{Window: 100_000, Count: mockprovider.PerBytes(5), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
				if bytes.Contains(req.Body[:200], []byte(c.field)) {
					reply.Refusal = &mockprovider.Refusal{Status: http.StatusBadRequest, Message: c.refusal}
				}
			}}
			config := serve(t, mock, c.protocol)
			config.Model = c.model
			if commit(t, config, before, txn.Options{Strategy: strategy}); !bytes.Contains(mock.Requests()[0].Body[:200], []byte(c.field)) {
				t.Errorf("%s was never sent", c.field)
			}
			if config.Effort = "low"; c.field == `"reasoning_effort"` {
				if _, _, err := compact(t, config, before, txn.Options{}); diag.CodeOf(err) != diag.RequestRejected {
					t.Errorf("an effort that was asked for by name: %v", err)
				}
			}
		}
	}
}

func TestAModelNewerThanTheCatalogue(t *testing.T) {
	for _, c := range []struct {
		config provider.Config
		want   guard.Limits
	}{
		{provider.Config{Model: "gpt-6.2-sol"}, guard.Limits{Window: 1_050_000, MaxInputTokens: 922_000, MaxOutputTokens: 128_000}},
		{provider.Config{Model: "claude-sonnet-5-6"}, guard.Limits{Window: 1_000_000, MaxOutputTokens: 128_000}},
		{provider.Config{Conversation: history.Route{Model: "gpt-6.2-sol", Window: 258_400}}, guard.Limits{Window: 258_400, MaxOutputTokens: 128_000}},
		{provider.Config{Model: "nova", Conversation: history.Route{Model: "another", Window: 9}, LearnWindow: true}, guard.Limits{Window: guard.Unlimited}},
	} {
		c.config.Protocol = provider.OpenAI
		c.config.Offline = true
		if route := connect(t, c.config).Route(); route.Limits != c.want || route.Price != nil {
			t.Errorf("%s: %+v at %v", route.Model, route.Limits, route.Price)
		}
	}
	if _, found := provider.Lookup("gpt-oss-20b-of-our-own"); found {
		t.Error("a size was taken for a version")
	}

	p, before := planted("openai", 150_000)
	mock := limited(0)
	mock.Window, mock.Latency = 16_000, nil
	config := inProcess(mock, "openai")
	config.Limits, config.Offline, config.LearnWindow = guard.Limits{}, true, true
	after, _ := commit(t, config, before, txn.Options{})
	if p.wantIn(t, after); mock.Accept("openai", after) != nil {
		t.Error("the result does not fit the window that the refusal named")
	}
}

func TestALongCallCostsMore(t *testing.T) {
	m, _ := provider.Lookup("gpt-5.5")
	if short, long := *m.Price.Cost(253_000, 500), *m.Price.Cost(506_000, 500); math.Abs(short-1.28) > 0.01 || math.Abs(long-5.08) > 0.01 {
		t.Errorf("$%.2f and $%.2f", short, long)
	}
}

// serving returns a client of a server that has the given pages.
func serving(pages map[string]string) *http.Client {
	return &http.Client{Transport: inMemory(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		if r.URL.Path == "/api/generate" {
			body, _ := io.ReadAll(r.Body)
			pages["/api/ps"] = strings.Replace(pages["loaded"], "MODEL", strings.Split(string(body), `"`)[5], 1)
		}
		w.Body.WriteString(pages[r.URL.Path])
		return w.Result(), nil
	})}
}

func TestALocalServerNeedsOnlyItsURL(t *testing.T) {
	const ollama = `{"id":"qwen3:8b","owned_by":"library"}`
	config := provider.Config{Protocol: provider.OpenAI, BaseURL: "http://local.example/v1", Conversation: history.Route{Model: "claude-opus-5", Window: 200_000}}
	for model, pages := range map[string]map[string]string{
		"a.gguf":   {"/v1/models": `{"data":[{"id":"a.gguf","owned_by":"llamacpp","meta":{"n_ctx":9}}]}`},
		"qwen3:8b": {"/v1/models": `{"data":[` + ollama + `]}`, "/api/ps": `{"models":[]}`, "loaded": `{"models":[{"name":"MODEL","context_length":9}]}`},
	} {
		for _, window := range []int{0, 9} {
			config.Client, config.Limits.Window = serving(pages), window
			if route := connect(t, config).Route(); route.Model != model || route.Limits.Window != 9 || route.Price != nil || route.Images {
				t.Errorf("%+v", route)
			}
		}
	}
	config.Client = serving(map[string]string{"/v1/models": `{"data":[` + ollama + `,{"id":"gemma:2b","owned_by":"library"}]}`})
	if _, err := provider.New(t.Context(), config); diag.CodeOf(err) != diag.InvalidOption || !strings.Contains(err.Error(), "gemma:2b") {
		t.Errorf("with two models: %v", err)
	}
}

func TestAnthropicsListSaysWhatAModelCanDo(t *testing.T) {
	route := connect(t, provider.Config{Protocol: provider.Anthropic, Model: "new", Client: serving(map[string]string{
		"/v1/models": `{"data":[{"id":"new","max_input_tokens":9,"capabilities":{"image_input":{"supported":true},"thinking":{"supported":true}}}]}`,
	})}).Route()
	if !route.Images || !route.Reasons {
		t.Errorf("%+v", route)
	}
}
