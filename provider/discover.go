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

// discoveryTimeout bounds each question, as the catalogue may do instead.
const discoveryTimeout = 10 * time.Second

// discover asks the provider about the model, and returns known as it corrects it.
// A local server is described by its own word alone and, unless the model has been
// named, chooses it.
func (e *endpoint) discover(ctx context.Context, known Model, named bool) (Model, error) {
	if e.target.In("api.openai.com") {
		return known, nil // its list has no limits
	}
	u := e.base.JoinPath("models")
	if e.protocol == wire.Messages {
		u = e.base.JoinPath("v1/models")
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&limit=1000", "&") // it lists 20 otherwise
	}
	list, err := e.get(ctx, u, e.header)
	if err != nil {
		return known, err
	}
	entries := slices.Collect(list.Get("data").Or(list).Items())
	entry := e.entryIn(entries)
	if len(entries) == 0 || serverOf(entries[0]) == hosted {
		return described(entry, known), nil
	}
	if !named && (!entry.Exists() || len(entries) == 1) {
		if entry, err = onlyModel(entries); err != nil {
			return Model{}, err
		}
		e.target.Model = entry.Get("id").Text()
	}
	model := described(entry, Model{})
	if model.Window == 0 && entry.Exists() {
		model.Window, err = e.localWindow(ctx, serverOf(entry))
	}
	return model, err
}

func (e *endpoint) get(ctx context.Context, u *url.URL, header http.Header) (jsontree.Value, error) {
	brief, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	v, err := e.ask(brief, http.MethodGet, u, header, nil)
	if err != nil && brief.Err() != nil {
		err = diag.New(diag.ProviderTimeout, "")
	}
	return v, err
}

func (e *endpoint) ask(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (v jsontree.Value, err error) {
	err = e.exchange(ctx, method, u, header, body, func(resp *http.Response, _ func()) error {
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
func (e *endpoint) entryIn(entries []jsontree.Value) jsontree.Value {
	wanted := e.target.Model
	for _, entry := range entries {
		if id := entry.Get("id").Or(entry.Get("name")).Text(); id == wanted || id == wanted+":latest" || undated(id) == wanted {
			return entry
		}
	}
	// llama.cpp answers to any name.
	if len(entries) == 1 && (wanted == "" || serverOf(entries[0]) == llamaCpp) {
		return entries[0]
	}
	return jsontree.Value{}
}

// described reads an entry of a list of models, and takes from known what it
// leaves out. A limit on input is only ever that of the window that it came with.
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
		Images: known.Images, Reasons: known.Reasons, LowEffort: known.LowEffort, Price: known.Price,
	}
	if m.Window == 0 {
		m.Window, m.MaxInputTokens = known.Window, known.MaxInputTokens
	}
	can := entry.Get("capabilities")
	m.Images = saidOr(can.Get("supports", "vision").Or(can.Get("image_input", "supported")), m.Images)
	m.Reasons = saidOr(can.Get("thinking", "supported"), m.Reasons)
	m.LowEffort = saidOr(can.Get("effort", "low", "supported"), m.LowEffort)
	if inputs := entry.Get("architecture", "input_modalities"); inputs.IsArray() {
		m.Images = slices.ContainsFunc(slices.Collect(inputs.Items()), func(v jsontree.Value) bool { return v.Is("image") })
	}
	return m
}

func saidOr(said jsontree.Value, known bool) bool {
	if said.Exists() {
		return said.IsTrue()
	}
	return known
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
