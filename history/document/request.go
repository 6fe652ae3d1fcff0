package document

import (
	"iter"
	"slices"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// This file reads what a request holds beside its messages.

// declarations returns the tools of a request. Those under the older name,
// functions, are written as the tools that they stand for.
func declarations(body jsontree.Value) []byte {
	tools, functions := body.Get("tools"), body.Get("functions")
	if !functions.First().Exists() {
		if tools.Exists() {
			return tools.Raw()
		}
		return nil
	}
	var list []byte
	for tool := range tools.Items() {
		list = append(append(list, ','), tool.Raw()...)
	}
	for function := range functions.Items() {
		list = append(append(append(list, `,{"type":"function","function":`...), function.Raw()...), '}')
	}
	list[0] = '['
	return append(list, ']')
}

// cacheSettings returns the fields of a request that its provider's cache depends on, or nil.
func cacheSettings(body jsontree.Value) (object []byte) {
	for _, name := range []string{
		"cache_control", "thinking", "output_config", "reasoning", "reasoning_effort", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
	} {
		if value := body.Get(name); value.Exists() {
			object = append(append(jsontree.AppendString(append(object, ','), name), ':'), value.Raw()...)
		}
	}
	if object == nil {
		return nil
	}
	object[0] = '{'
	return append(object, '}')
}

// systemPrompts yields each prompt of a request, and the message that stands for it in a Head.
func systemPrompts(f history.Format, body jsontree.Value) iter.Seq2[jsontree.Value, []byte] {
	return func(yield func(jsontree.Value, []byte) bool) {
		switch prompt := body.Get("instructions").Or(body.Get("system")); {
		case !prompt.Exists():
		case f == responses.Format:
			yield(prompt, slices.Concat([]byte(`{"instructions":`), prompt.Raw(), []byte(`}`)))
		case prompt.Get("role").Exists(): // the AI SDK takes a message too, or several
			yield(prompt, prompt.Raw())
		case prompt.First().Get("role").Exists():
			for message := range prompt.Items() {
				if !yield(message, message.Raw()) {
					return
				}
			}
		default:
			yield(prompt, msgjson.Plain(history.System, prompt.Raw()))
		}
	}
}
