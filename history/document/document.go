// Package document reads a history from a request body, a bare array of
// messages or JSON Lines, in any of the providers' formats, and writes it back
// with nothing changed but the messages that were replaced.
package document

import (
	"bytes"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/aisdk"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/formats"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
)

// MaxBytes is the size of the largest document.
const MaxBytes = jsontree.MaxBytes

// A Document is a history and the text that it was read from.
type Document struct {
	// History is what the text holds. Changing it does not change the document.
	History history.History

	parsed    history.History
	bom, text []byte
	items     []jsontree.Value // where each of the history's Messages lies in text
	lines     bool             // they are in no array
}

// Parse reads a document, and tells its format from its content. A history
// that would be valid in several formats is read as [openai.Format], whose
// checkpoint is valid in them all.
//
// The document refers to data, which must not change.
func Parse(data []byte) (*Document, error) { return ParseAs(data, nil) }

// ParseAs is [Parse] for a document that is known to be in one of the formats under
// package history. With a nil format it is Parse.
func ParseAs(data []byte, format history.Format) (*Document, error) {
	d := &Document{}
	var err error
	if d.bom, d.text, err = checkText(data); err != nil {
		return nil, err
	}
	values, err := jsontree.ParseAll(d.text)
	if err != nil {
		return nil, err
	}
	body, items, err := locate(values)
	if err != nil {
		return nil, err
	}
	if err := jsonl.CanHold(len(items), 0); err != nil {
		return nil, err
	}
	if format == nil {
		if format, err = recognise(body, items); err != nil {
			return nil, err
		}
	}
	f, ok := format.(msgjson.Format)
	if !ok {
		return nil, diag.New(diag.InvalidOption, "no document is written in the format %s", format.Name())
	}
	if d.parsed, err = read(f, body, items); err != nil {
		return nil, err
	}
	d.lines = items[0] == values[0]
	d.History, d.items = d.parsed, items[len(items)-len(d.parsed.Messages):]
	return d, nil
}

// locate finds the messages, and the request around them if there is one.
func locate(values []jsontree.Value) (body jsontree.Value, items []jsontree.Value, err error) {
	if len(values) == 0 {
		return body, nil, diag.New(diag.InputEmpty, "")
	}
	list := values[0]
	if !list.Get("role").Exists() && !list.Get("call_id").Exists() {
		if inner := list.Get("messages").Or(list.Get("input")); inner.Exists() {
			body, list = list, inner
		} else if inner := list.Get("prompt"); inner.IsArray() { // the AI SDK's other name for them
			body, list = list, inner
		}
	}
	switch {
	case !list.IsArray() && !body.Exists():
		return body, values, nil
	case len(values) > 1:
		return body, nil, diag.New(diag.InputMalformed, "%s: a second JSON value follows the history", values[1].Place())
	case list.IsString() && !body.Get("messages").Exists():
		return body, []jsontree.Value{list}, nil
	case !list.IsArray():
		return body, nil, diag.New(diag.InputMalformed, "%s: the messages must be an array", list.Place())
	case list.First().Raw() == nil:
		return body, nil, diag.New(diag.InputEmpty, "%s: the array has no messages", list.Place())
	}
	return body, slices.Collect(list.Items()), nil
}

// recognise picks the format that claims the most messages. Where none does,
// the request around them may tell.
func recognise(body jsontree.Value, items []jsontree.Value) (history.Format, error) {
	if body.Get("input").Exists() && !body.Get("messages").Exists() {
		return responses.Format, nil
	}
	var best history.Format
	most := 0
	for _, f := range formats.All {
		claims := 0
		for _, item := range items {
			if msgjson.Claims(f.(msgjson.Format), item) {
				claims++
			}
		}
		if claims > most {
			best, most = f, claims
		}
	}
	switch {
	case best != nil:
		return best, nil
	case !slices.ContainsFunc(items, func(item jsontree.Value) bool { return item.Get("role").Exists() }):
		return nil, diag.New(diag.FormatUnknown, "%s: expected a message with a role", items[0].Place())
	case body.Get("prompt").IsArray(), body.Get("instructions").Exists(), body.Get("tools").IsObject(),
		body.Get("system").IsObject(), body.Get("system").First().Get("role").Exists():
		return aisdk.Format, nil
	case body.Get("system").Exists(), body.Get("tools").First().Get("input_schema").Exists():
		return anthropic.Format, nil
	}
	return openai.Format, nil
}

func read(f msgjson.Format, body jsontree.Value, items []jsontree.Value) (history.History, error) {
	h := history.History{Format: f, Model: body.Get("model").Text(), Messages: make([]history.Message, 0, len(items))}
	h.Tools, h.Settings = declarations(body), cacheSettings(body)
	for prompt, raw := range systemPrompts(f, body) {
		m, err := f.Decode(raw)
		if err != nil {
			return h, at(prompt, err)
		}
		h.Head = append(h.Head, m)
	}
	input := body.Get("input")
	for _, item := range items {
		var m history.Message
		var err error
		if item == input { // a string that stands for one message
			m, err = f.Decode(msgjson.Plain(history.User, item.Raw()))
		} else {
			m, err = msgjson.ReadAll(f, item)
		}
		switch {
		case err != nil:
			return h, at(item, err)
		case m.Role == history.System && len(h.Messages) == 0:
			h.Head = append(h.Head, m)
		default:
			h.Messages = append(h.Messages, m)
		}
	}
	return h, nil
}

// at adds to a format's error where the message is.
func at(v jsontree.Value, err error) error {
	e := diag.Of(err)
	return diag.Wrap(err, e.Code, "%s: %s", v.Place(), e.Detail).WithHint("%s", e.Hint)
}

// Replace returns the text of the document with r applied, as
// [history.History.Replace] applies it. Every byte outside the messages that
// change stays as it was.
func (d *Document) Replace(r history.Replacement) ([]byte, error) {
	if d.parsed.Holds(r) {
		return slices.Concat(d.bom, d.text), nil
	}
	if r.Count == 0 {
		return nil, diag.New(diag.InvalidOption, "the replacement covers no message")
	}
	replaced, err := d.parsed.Replace(r)
	if err != nil {
		return nil, err
	}
	opening := 1 + len(d.parsed.Restated(r.Count))
	next := replaced.Messages[opening:]
	text := jsontree.Splice(d.text, d.items, func(i int) (raw []byte) {
		switch {
		case i == 0:
			return d.join(replaced.Messages[:opening])
		case i < r.Count || d.parsed.Messages[i].OnlyBound():
			return nil
		}
		raw, next = next[0].Raw, next[1:]
		return raw
	})
	return slices.Concat(d.bom, text), nil
}

// join writes messages to stand in the place of the first, parted as the first two are.
func (d *Document) join(messages []history.Message) []byte {
	between := []byte(",")
	if len(d.items) > 1 {
		_, end := d.items[0].Span()
		start, _ := d.items[1].Span()
		between = d.text[end:start]
	} else if d.lines {
		between = []byte("\n")
	}
	raws := make([][]byte, len(messages))
	for i, m := range messages {
		raws[i] = m.Raw
	}
	if d.items[0].IsString() {
		return slices.Concat([]byte("["), bytes.Join(raws, between), []byte("]"))
	}
	return bytes.Join(raws, between)
}
