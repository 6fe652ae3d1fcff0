package mockprovider

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/internal/jsontree"
)

// What a request costs beyond its text, in tokens.
const (
	messageTokens = 4
	imageTokens   = 1105 // a large picture, in six tiles
)

// A body is a request in any of the protocols.
type body struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`

	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	MaxOutputTokens     int `json:"max_output_tokens"`

	Thinking struct {
		Budget int `json:"budget_tokens"`
	} `json:"thinking"`

	Tools      []jsontext.Value `json:"tools"`
	ToolChoice jsontext.Value   `json:"tool_choice"`

	System       content `json:"system"`
	Instructions string  `json:"instructions"`
	Messages     []node  `json:"messages"`
	Input        content `json:"input"`
}

// A node is a message, an item or a block, in any of the protocols.
type node struct {
	Type    string  `json:"type"`
	Role    string  `json:"role"`
	ID      string  `json:"id"`
	Name    string  `json:"name"`
	Text    string  `json:"text"`
	Content content `json:"content"`

	Thinking         string  `json:"thinking"`
	Signature        string  `json:"signature"`
	ReasoningContent string  `json:"reasoning_content"`
	Summary          content `json:"summary"`

	ToolCalls  []node         `json:"tool_calls"`
	Function   *node          `json:"function"`
	Arguments  jsontext.Value `json:"arguments"`
	Input      jsontext.Value `json:"input"`
	Output     content        `json:"output"`
	CallID     string         `json:"call_id"`
	ToolCallID string         `json:"tool_call_id"`
	ToolUseID  string         `json:"tool_use_id"`

	OutputConfig jsontext.Value `json:"output_config"`

	bare bool // it was written as a string
}

// content is a list of nodes, for which a string or one node may stand.
type content []node

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '"':
		*c = content{{bare: true}}
		return json.UnmarshalDecode(d, &(*c)[0].Text)
	case '{':
		*c = content{{}}
		return json.UnmarshalDecode(d, &(*c)[0])
	}
	return json.UnmarshalDecode(d, (*[]node)(c))
}

// asBody wraps an array of messages, or JSON Lines, in a request.
func asBody(protocol string, history []byte) []byte {
	history = bytes.TrimSpace(bytes.TrimPrefix(history, []byte("\ufeff")))
	if !bytes.HasPrefix(history, []byte("[")) {
		var first node
		if json.UnmarshalDecode(jsontext.NewDecoder(bytes.NewBuffer(history)), &first) != nil || first.Role+first.Type == "" {
			return history
		}
		lines := slices.DeleteFunc(bytes.Split(history, []byte("\n")), func(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 })
		history = slices.Concat([]byte("["), bytes.Join(lines, []byte(",")), []byte("]"))
	}
	if protocol == Responses {
		return slices.Concat([]byte(`{"input":`), history, []byte("}"))
	}
	return slices.Concat([]byte(`{"messages":`), history, []byte("}"))
}

// inspect reads a request and checks all that depends on its body alone.
func (p *Provider) inspect(protocol string, data []byte) Request {
	req := Request{Protocol: protocol, Body: data}
	if p.MaxBodyBytes > 0 && len(data) > p.MaxBodyBytes {
		req.Refusal = &Refusal{Status: http.StatusRequestEntityTooLarge, Message: "Request exceeds the maximum allowed number of bytes."}
		return req
	}
	// By default this rejects lone surrogates, other invalid UTF-8 and repeated names.
	var b body
	if err := json.Unmarshal(data, &b); err != nil {
		req.Refusal = invalid("The request body is not valid JSON: %v", err)
		return req
	}
	req.Model, req.Stream = b.Model, b.Stream
	req.Tools = len(b.Tools) > 0 && !bytes.Contains(b.ToolChoice, []byte(`"none"`))

	var check func(body) *Refusal
	switch protocol {
	case OpenAI:
		req.Cap, check = cmp.Or(b.MaxCompletionTokens, b.MaxTokens), checkChat
	case Responses:
		req.Cap, check = b.MaxOutputTokens, checkResponses
	default:
		req.Cap, check = b.MaxTokens, checkMessages
	}
	r := b.head()
	r.read(b.Messages...)
	r.read(b.Input...)
	req.Text, req.Images = r.text.String(), r.images
	req.Tokens = p.count(req.Text) + messageTokens*(len(b.Messages)+len(b.Input)) + imageTokens*r.images

	tree, _ := jsontree.Parse(data) // it has been parsed already
	if req.Refusal = cmp.Or(checkContent(tree), check(b)); req.Refusal == nil && p.Window > 0 && req.Tokens+req.Cap > p.Window {
		req.Refusal = overflow(req, p.Window)
	}
	return req
}

// A reading is what a model would see of a request.
type reading struct {
	text   strings.Builder
	images int
}

func (b body) head() *reading {
	r := &reading{}
	for _, tool := range b.Tools {
		r.json(tool)
	}
	r.line(b.Instructions)
	r.read(b.System...)
	return r
}

func (r *reading) read(nodes ...node) {
	for _, n := range nodes {
		if n.Type == "image" || n.Type == "image_url" || n.Type == "input_image" {
			r.images++
		}
		for _, text := range [...]string{n.ReasoningContent, n.Thinking, n.Name, n.Text} {
			r.line(text)
		}
		r.json(n.Arguments)
		r.json(n.Input)
		for _, inner := range [...][]node{n.Summary, n.Content, n.Output, n.ToolCalls} {
			r.read(inner...)
		}
		if n.Function != nil {
			r.read(*n.Function)
		}
	}
}

func (r *reading) json(v jsontext.Value) {
	var text string
	if v.Kind() != '"' || json.Unmarshal(v, &text) != nil {
		v = v.Clone()
		_ = v.Format() // it has been parsed already
		text = string(v)
	}
	r.line(text)
}

func (r *reading) line(text string) {
	if text != "" {
		r.text.WriteString(text)
		r.text.WriteByte('\n')
	}
}
