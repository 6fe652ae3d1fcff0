package provider_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/provider"
)

func TestLimits(t *testing.T) {
	type pages = map[string]string
	listing := func(entry string) pages { return pages{"/v1/models": `{"data":[{"id":"other"},` + entry + `]}`} }
	const ollama = `{"data":[{"id":"gpt-4o:latest","owned_by":"library"}]}`
	for _, tc := range []struct {
		name   string
		config provider.Config
		pages  pages // nil if no request may be made
		want   guard.Limits
	}{
		{"given", provider.Config{Model: "m", Limits: guard.Limits{Window: 9}}, nil, guard.Limits{Window: 9}},
		{"given in part", provider.Config{Model: "gpt-5", Limits: guard.Limits{Window: 9}}, nil, guard.Limits{Window: 9, MaxOutputTokens: 128_000}},
		{"offline", provider.Config{Model: "gpt-5", Offline: true}, nil, guard.Limits{Window: 400_000, MaxInputTokens: 272_000, MaxOutputTokens: 128_000}},
		{"catalogue", provider.Config{Model: "gpt-4o-2024-08-06"}, pages{}, guard.Limits{Window: 128_000, MaxOutputTokens: 8192}},
		{"unknown", provider.Config{Model: "m"}, listing(`{"id":"m"}`), guard.Limits{}},
		{"vLLM over the catalogue", provider.Config{Model: "gpt-4o"}, listing(`{"id":"gpt-4o","max_model_len":9}`), guard.Limits{Window: 9, MaxOutputTokens: 8192}},
		{"Anthropic", provider.Config{Protocol: provider.Anthropic, Model: "m"}, listing(`{"id":"m-20250101","max_input_tokens":9,"max_tokens":3}`),
			guard.Limits{Window: 9, MaxOutputTokens: 3}},
		{"OpenRouter", provider.Config{Model: "m"}, listing(`{"id":"m","context_length":9,"top_provider":{"max_completion_tokens":3}}`),
			guard.Limits{Window: 9, MaxOutputTokens: 3}},
		{"Copilot under a given cap", provider.Config{Model: "m", Limits: guard.Limits{MaxOutputTokens: 2}},
			listing(`{"id":"m","capabilities":{"limits":{"max_context_window_tokens":9,"max_prompt_tokens":6,"max_output_tokens":3}}}`),
			guard.Limits{Window: 9, MaxInputTokens: 6, MaxOutputTokens: 2}},
		{"older llama.cpp", provider.Config{},
			pages{"/v1/models": `{"data":[{"id":"a.gguf","owned_by":"llamacpp"}]}`, "/props": `{"default_generation_settings":{"n_ctx":9}}`}, guard.Limits{Window: 9}},
		{"Ollama", provider.Config{Model: "gpt-4o"},
			pages{"/v1/models": ollama, "/api/ps": `{"models":[{"name":"gpt-4o:latest","context_length":9}]}`}, guard.Limits{Window: 9}},
		{"Ollama with the model not loaded", provider.Config{Model: "gpt-4o"}, pages{"/v1/models": ollama, "/api/ps": `{"models":[]}`}, guard.Limits{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := tc.config
			c.APIKey, c.BaseURL = secret, "https://models.example"
			if c.Protocol == "" {
				c.Protocol, c.BaseURL = provider.OpenAI, c.BaseURL+"/v1"
			}
			c.Client = &http.Client{Transport: inMemory(func(r *http.Request) (*http.Response, error) {
				keyed := r.Header.Get("Authorization")+r.Header.Get("X-Api-Key") != ""
				if tc.pages == nil || keyed != (r.URL.Path == "/v1/models") {
					t.Errorf("asked for %s, with the key: %t", r.URL, keyed)
				}
				w := httptest.NewRecorder()
				if page, ok := tc.pages[r.URL.Path]; ok {
					w.Body.WriteString(page)
				} else {
					http.NotFound(w, r)
				}
				return w.Result(), nil
			})}
			if tc.want.Window == 0 {
				if _, err := provider.New(t.Context(), c); diag.CodeOf(err) != diag.WindowUnknown {
					t.Errorf("got %v, want window-unknown", err)
				}
			} else if got := connect(t, c).Route().Limits; got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
		})
	}
}

func TestLookup(t *testing.T) {
	m, ok := provider.Lookup("claude-haiku-4-5")
	if !ok || m.Window != 200_000 || !m.Images || m.Price == nil || m.Price.Input >= m.Price.Output {
		t.Errorf("%+v, %t", m, ok)
	}
	if m, _ := provider.Lookup("gpt-oss-120b"); m.Window != 128_000 {
		t.Errorf("of several resellers' windows, %d is not the smallest", m.Window)
	}
	if s := connect(t, provider.Config{Protocol: provider.OpenAI, BaseURL: "https://api.githubcopilot.com", Model: "gpt-4", Offline: true}); s.Route().Limits.Window != 32_768 {
		t.Errorf("at the one reseller that lists it: %+v", s.Route().Limits)
	}
	for _, name := range []string{"", "claude", "gpt-4o-custom", "gpt-4", "auto"} {
		if _, ok := provider.Lookup(name); ok {
			t.Errorf("found %q", name)
		}
	}
}

func TestInputLimitStandsInForAnUnknownWindow(t *testing.T) {
	s, err := provider.New(t.Context(), provider.Config{Protocol: provider.OpenAI, Model: "home-made", Offline: true, Limits: guard.Limits{MaxInputTokens: 12_000}})
	if err != nil || s.Route().Limits.Ceiling(8192).Tokens != 12_000 {
		t.Errorf("%+v, %v", s, err)
	}
}
