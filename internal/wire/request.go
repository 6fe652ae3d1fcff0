package wire

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/msgjson"
	"github.com/compactx/compactx/txn"
)

// Encode returns the body of a request for a streamed reply. It is valid
// UTF-8, and has no byte that JSON does not need.
func (p *Protocol) Encode(t Target, req txn.Request) ([]byte, error) {
	var h history.History
	switch {
	case req.Replay == nil && req.System != "":
		h.Head = []history.Message{history.Say(history.System, req.System)}
	case req.Replay == nil:
	case req.Replay.Format == nil || req.Replay.Format.Name() != p.Format.Name():
		return nil, diag.New(diag.Internal, "a history in another format cannot be replayed to %s", p.Format.Name())
	default:
		h = *req.Replay
	}

	b := &body{target: t, buf: make([]byte, 0, len(req.Prompt)*9/8+4096)}
	b.literal(`{"stream":true,`)
	if t.Model != "" {
		b.literal(`"model":`).quote(t.Model).literal(`,`)
	}
	p.limit(b, req.MaxOutputTokens)
	p.settings(b, req)
	if t.In("openrouter.ai") {
		// It would otherwise cut the middle out of a request that is too long.
		b.literal(`"plugins":[{"id":"context-compression","enabled":false}],`)
	}
	p.tools(b, h.Tools)
	p.open(b, h.Head)
	if req.Lead != "" {
		b.json(p.Format.EncodeText(history.User, req.Lead)).literal(`,`)
	}
	for _, m := range h.Messages {
		b.json(m.Raw).literal(`,`)
	}
	p.prompt(b, req)
	b.literal(`]}`)
	if b.err != nil {
		return nil, diag.Wrap(b.err, diag.InputMalformed, "a message to be replayed is not valid JSON")
	}
	return b.buf, nil
}

// tools declares the tools of a replay. A tool_choice may cost the prompt
// cache, so it is sent only where the provider could run a tool by itself.
func (p *Protocol) tools(b *body, raw []byte) {
	if len(raw) == 0 {
		return
	}
	tools := b.parse(raw)
	if !tools.First().Exists() {
		return // an empty list is rejected
	}
	b.literal(`"tools":`).json(raw).literal(`,`)
	for tool := range tools.Items() {
		if kind := tool.Get("type"); kind.Exists() && !kind.Is("function") && !kind.Is("custom") {
			b.literal(`"tool_choice":` + p.noTools + `,`)
			return
		}
	}
}

func (p *Protocol) prompt(b *body, req txn.Request) {
	if len(req.Images) == 0 {
		b.literal(`{"role":"user","content":`).quote(req.Prompt).literal(`}`)
		return
	}
	b.literal(`{"role":"user","content":[`)
	for _, url := range req.Images {
		p.image(b, url)
		b.literal(`,`)
	}
	b.literal(`{"type":"` + p.textType + `","text":`).quote(req.Prompt).literal(`}]}`)
}

// A body is a request being written. It keeps the first error.
type body struct {
	target Target
	buf    []byte
	err    error
}

func (b *body) literal(text string) *body {
	b.buf = append(b.buf, text...)
	return b
}

func (b *body) quote(text string) *body {
	b.buf = jsontree.AppendString(b.buf, text)
	return b
}

func (b *body) json(raw []byte) *body {
	var err error
	b.buf, err = jsontree.AppendCompact(b.buf, raw)
	b.err = cmp.Or(b.err, err)
	return b
}

// number writes a field, unless the server does not take it.
func (b *body) number(name string, n int) {
	if name != "" && b.target.takes(name) {
		b.literal(`"` + name + `":` + strconv.Itoa(n) + `,`)
	}
}

// closeList ends a list whose elements are each followed by a comma.
func (b *body) closeList() *body {
	b.buf = append(bytes.TrimSuffix(b.buf, []byte{','}), ']')
	return b
}

func (b *body) parse(raw []byte) jsontree.Value {
	v, err := jsontree.Parse(raw)
	b.err = cmp.Or(b.err, err)
	return v
}

// headMessage returns a message of a head as JSON. One that has only parts
// takes the form that every protocol accepts.
func (b *body) headMessage(m history.Message) jsontree.Value {
	if m.Raw != nil {
		return b.parse(m.Raw)
	}
	texts := make([]string, len(m.Parts))
	for i, part := range m.Parts {
		texts[i] = part.Text
	}
	return b.parse(msgjson.Plain(m.Role, jsontree.AppendString(nil, strings.Join(texts, "\n\n"))))
}
