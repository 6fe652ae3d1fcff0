package provider

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/term"
)

// loadTimeout is how long Ollama is given to load a model, which a call would have
// to wait for in any case.
const loadTimeout = 2 * time.Minute

// A server is a program that people run their own models with.
type server int

const (
	hosted server = iota // none of them
	llamaCpp
	ollama
	vLLM
)

// serverOf tells from an entry in a list of models. Ollama gives a model's
// namespace as its owner, and always a tag after its name.
func serverOf(entry jsontree.Value) server {
	id, owner := entry.Get("id").Text(), entry.Get("owned_by").Text()
	switch {
	case owner == "llamacpp":
		return llamaCpp
	case owner == "vllm":
		return vLLM
	case owner == "library", owner != "" && strings.Contains(id, owner+"/") && strings.Contains(id, ":"):
		return ollama
	}
	return hosted
}

// onlyModel returns the entry of a local server's one model.
func onlyModel(entries []jsontree.Value) (jsontree.Value, error) {
	if len(entries) == 1 {
		return entries[0], nil
	}
	var names []string
	for _, entry := range entries[:min(len(entries), 8)] {
		names = append(names, entry.Get("id").Text())
	}
	slices.Sort(names)
	return jsontree.Value{}, diag.New(diag.InvalidOption, "the server has %d models, such as %q", len(entries), names).WithHint("Set " + term.Model + ".")
}

// localWindow asks a local server for the window that it gives the model, which is
// less than the model allows. That is outside the base URL, and is asked without the key.
func (e *endpoint) localWindow(ctx context.Context, kind server) (int, error) {
	root := *e.base
	root.Path, root.RawPath, root.RawQuery, root.User = strings.TrimSuffix(strings.TrimRight(root.Path, "/"), "/v1")+"/", "", "", nil
	switch kind {
	case llamaCpp:
		props, err := e.get(ctx, root.JoinPath("props"), http.Header{})
		return tokens(props.Get("default_generation_settings", "n_ctx")), err
	case ollama: // it knows the window only of a model that is loaded
		window, err := e.loadedWindow(ctx, &root)
		if window == 0 && err == nil && e.load(ctx, &root) == nil {
			return e.loadedWindow(ctx, &root)
		}
		return window, err
	case hosted, vLLM:
	}
	return 0, nil
}

func (e *endpoint) loadedWindow(ctx context.Context, root *url.URL) (int, error) {
	loaded, err := e.get(ctx, root.JoinPath("api/ps"), http.Header{})
	return tokens(e.entryIn(slices.Collect(loaded.Get("models").Items())).Get("context_length")), err
}

// load has Ollama load the model, which is what a request with no prompt does.
func (e *endpoint) load(ctx context.Context, root *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	body := append(jsontree.AppendString([]byte(`{"stream":false,"model":`), e.target.Model), '}')
	_, err := e.ask(ctx, http.MethodPost, root.JoinPath("api/generate"), http.Header{"Content-Type": {"application/json"}}, body)
	return err
}
