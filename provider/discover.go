package provider

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// discoveryTimeout bounds all the asking, as the catalogue may do instead.
const discoveryTimeout = 10 * time.Second

// discover asks the provider about the model, and returns known as it corrects it.
func (e *endpoint) discover(ctx context.Context, known Model) (Model, error) {
	if e.target.In("api.openai.com") {
		return known, nil // its list has no limits
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()

	u := e.base.JoinPath("models")
	if e.protocol == wire.Messages {
		u = e.base.JoinPath("v1/models")
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&limit=1000", "&") // it lists 20 otherwise
	}
	list, err := e.get(ctx, u, e.header)
	if err != nil {
		if ctx.Err() != nil {
			err = diag.New(diag.ProviderTimeout, "")
		}
		return known, err
	}
	entry := e.entryIn(list.Get("data").Or(list))
	if said := described(entry, known); said.Window > 0 {
		return said, nil
	}

	// A local server gives a model less than the model allows, so only its own
	// word will do. That is outside the base URL, and is asked without the key.
	root := *e.base
	root.Path, root.RawPath, root.RawQuery, root.User = strings.TrimSuffix(strings.TrimRight(root.Path, "/"), "/v1")+"/", "", "", nil
	switch owner := entry.Get("owned_by"); {
	case owner.Is("llamacpp"):
		props, err := e.get(ctx, root.JoinPath("props"), http.Header{})
		return Model{Window: tokens(props.Get("default_generation_settings", "n_ctx"))}, err
	case owner.Is("library"): // Ollama, which knows the window only of a model that is loaded
		loaded, err := e.get(ctx, root.JoinPath("api/ps"), http.Header{})
		return Model{Window: tokens(e.entryIn(loaded.Get("models")).Get("context_length"))}, err
	}
	return known, nil
}

func (e *endpoint) get(ctx context.Context, u *url.URL, header http.Header) (v jsontree.Value, err error) {
	err = e.exchange(ctx, http.MethodGet, u, header, nil, func(resp *http.Response) error {
		if resp.StatusCode != http.StatusOK {
			return wire.Refused(resp)
		}
		data, err := io.ReadAll(io.LimitReader(resp.Body, wire.MaxReplyBytes))
		if err != nil {
			return &txn.CallError{Err: diag.Wrap(err, diag.ConnectionLost, "")}
		}
		v, _ = jsontree.Parse(data) // what is not JSON lists nothing
		return nil
	})
	return v, err
}

// entryIn finds the model in a list of models.
func (e *endpoint) entryIn(list jsontree.Value) jsontree.Value {
	entries, wanted := slices.Collect(list.Items()), e.target.Model
	for _, entry := range entries {
		if id := entry.Get("id").Or(entry.Get("name")).Text(); id == wanted || id == wanted+":latest" || undated(id) == wanted {
			return entry
		}
	}
	// llama.cpp answers to any name.
	if len(entries) == 1 && (wanted == "" || entries[0].Get("owned_by").Is("llamacpp")) {
		return entries[0]
	}
	return jsontree.Value{}
}

// described reads an entry of a list of models, and takes from known what it
// leaves out. The window is only ever the entry's.
func described(entry jsontree.Value, known Model) Model {
	copilot, routed := entry.Get("capabilities", "limits"), entry.Get("top_provider")
	m := Model{
		Window: tokens(
			copilot.Get("max_context_window_tokens"),
			routed.Get("context_length"), entry.Get("context_length"), // OpenRouter
			entry.Get("max_model_len"),    // vLLM
			entry.Get("meta", "n_ctx"),    // llama.cpp
			entry.Get("max_input_tokens"), // Anthropic
		),
		MaxInputTokens: tokens(copilot.Get("max_prompt_tokens")),
		MaxOutputTokens: cmp.Or(tokens(copilot.Get("max_output_tokens"), routed.Get("max_completion_tokens"),
			entry.Get("max_completion_tokens"), entry.Get("max_tokens")), known.MaxOutputTokens),
		Images: known.Images,
		Price:  known.Price,
	}
	if vision := entry.Get("capabilities", "supports", "vision"); vision.Exists() {
		m.Images = vision.IsTrue()
	}
	if inputs := entry.Get("architecture", "input_modalities"); inputs.IsArray() {
		m.Images = slices.ContainsFunc(slices.Collect(inputs.Items()), func(v jsontree.Value) bool { return v.Is("image") })
	}
	return m
}

// tokens returns the first value that is a plausible limit, or 0.
func tokens(values ...jsontree.Value) int {
	for _, v := range values {
		if n, _ := v.Int(); 0 < n && n < guard.Unlimited {
			return n
		}
	}
	return 0
}
