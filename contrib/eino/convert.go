package eino

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cloudwego/eino/schema"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// convert returns a history with one message for each of Eino's. The system
// messages that they start with are its head.
func convert(messages []*schema.Message, tools []*schema.ToolInfo) (h history.History, err error) {
	if len(tools) > 0 {
		if h.Tools, err = json.Marshal(tools); err != nil {
			return h, diag.Wrap(err, diag.SourceUnreadable, "the tools are not JSON")
		}
	}
	for _, m := range messages {
		if m.Role == schema.System && len(h.Messages) == 0 {
			h.Head = append(h.Head, message(m))
		} else {
			h.Messages = append(h.Messages, message(m))
		}
	}
	return h, nil
}

func message(m *schema.Message) history.Message {
	c := content{thought: m.ReasoningContent}
	c.say(m.Content)
	c.read(m)
	out, text := history.Message{Role: history.Role(m.Role)}, strings.Join(c.texts, "\n")
	if c.thought != "" || bound(m) {
		out.Parts = append(out.Parts, history.Part{Kind: history.Reasoning, Text: c.thought, Bound: bound(m)})
	}
	switch {
	case m.Role == schema.Tool:
		out.Parts = append(out.Parts, history.Part{Kind: history.Result, CallID: m.ToolCallID, Text: text})
	case text != "":
		out.Parts = append(out.Parts, history.Say(out.Role, text).Parts...)
	}
	out.Parts = append(out.Parts, c.media...)
	for _, call := range m.ToolCalls {
		out.Parts = append(out.Parts, history.Part{Kind: history.Call, CallID: call.ID, Name: call.Function.Name, Text: call.Function.Arguments})
	}
	return out
}

// A content gathers what a message holds in its three lists of parts.
type content struct {
	texts   []string
	thought string
	media   []history.Part
}

func (c *content) read(m *schema.Message) {
	for _, p := range m.UserInputMultiContent {
		switch {
		case p.Image != nil:
			c.image(url(p.Image.MessagePartCommon))
		case p.Audio != nil:
			c.attach(url(p.Audio.MessagePartCommon))
		case p.Video != nil:
			c.attach(url(p.Video.MessagePartCommon))
		case p.File != nil:
			c.attach(url(p.File.MessagePartCommon))
		case p.ToolSearchResult != nil:
			c.say(p.ToolSearchResult.String())
		default:
			c.say(p.Text)
		}
	}
	for _, p := range m.AssistantGenMultiContent {
		switch {
		case p.Image != nil:
			c.image(url(p.Image.MessagePartCommon))
		case p.Audio != nil:
			c.attach(url(p.Audio.MessagePartCommon))
		case p.Video != nil:
			c.attach(url(p.Video.MessagePartCommon))
		case p.Reasoning != nil && m.ReasoningContent == "":
			c.thought += p.Reasoning.Text
		default:
			c.say(p.Text)
		}
	}
	for _, p := range m.MultiContent { // deprecated, but models still send it
		switch {
		case p.ImageURL != nil:
			c.image(p.ImageURL.URL)
		case p.Type != schema.ChatMessagePartTypeText:
			c.attach("")
		default:
			c.say(p.Text)
		}
	}
}

// say skips a text that repeats Content, as models set both.
func (c *content) say(text string) {
	if text != "" && !slices.Contains(c.texts, text) {
		c.texts = append(c.texts, text)
	}
}

func (c *content) image(url string) {
	c.media = append(c.media, history.Part{Kind: history.Image, URL: url})
}

func (c *content) attach(url string) {
	c.media = append(c.media, history.Part{Kind: history.Attachment, OpaqueBytes: len(url)})
}

func url(p schema.MessagePartCommon) string {
	switch {
	case p.Base64Data != nil:
		return "data:" + p.MIMEType + ";base64," + *p.Base64Data
	case p.URL != nil:
		return *p.URL
	}
	return ""
}
