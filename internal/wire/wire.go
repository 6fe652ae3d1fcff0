// Package wire speaks the providers' protocols: it writes a request's body,
// reads a reply or writes one, and names a refusal. It makes no connection and holds no key.
package wire

import (
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Protocol is one way of asking a model for a reply.
type Protocol struct {
	Format history.Format
	Path   string // of its endpoint, below a base URL as its vendor's SDK takes one

	// limit writes the cap on output, and the settings that every request has.
	limit       func(b *body, outputCap int)
	effortField string // says how hard to reason
	// open writes the head, and opens the list of messages.
	open func(b *body, head []history.Message)
	// image writes one content block, and textType is the type of a text block.
	image    func(b *body, url string)
	textType string
	noTools  string // the tool_choice that forbids every tool

	// absorb takes one event of a stream, or a whole reply. It reports whether
	// the value was of this protocol.
	absorb func(c *collector, v jsontree.Value) bool
	// answer writes a reply of our own to a stream, and returns it as one body.
	answer func(Answer, *eventStream) (whole string)
}

// The protocols.
var (
	Chat = &Protocol{
		Format: openai.Format, Path: "chat/completions", limit: limitChat, effortField: "reasoning_effort",
		open: openChat, image: chatImage, textType: "text", noTools: `"none"`, absorb: absorbChat, answer: answerChat,
	}
	Responses = &Protocol{
		Format: responses.Format, Path: "responses", limit: limitResponses, effortField: "reasoning",
		open: openResponses, image: responsesImage, textType: "input_text", noTools: `"none"`, absorb: absorbResponses, answer: answerResponses,
	}
	Messages = &Protocol{
		Format: anthropic.Format, Path: "v1/messages", limit: limitMessages, effortField: "output_config",
		open: openMessages, image: messagesImage, textType: "text", noTools: `{"type":"none"}`, absorb: absorbMessages, answer: answerMessages,
	}
)

// Protocols lists them.
var Protocols = []*Protocol{Chat, Responses, Messages}

// Named returns the protocol whose format has the given name, or nil.
func Named(name string) *Protocol {
	for _, p := range Protocols {
		if p.Format.Name() == name {
			return p
		}
	}
	return nil
}
