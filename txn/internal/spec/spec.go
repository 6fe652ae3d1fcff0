// Package spec describes a call to a summariser: where it goes and what it sends.
package spec

import (
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// A Route is a model, the account that pays for it, and its limits.
type Route struct {
	Provider string // "openai", "extractive" and so on
	Model    string
	// Account tells payers apart, so that one's summaries never serve another.
	// It covers the endpoint, and is no secret: it is journaled, for the audit to add up by.
	Account string

	Format string // the name of the history.Format that it can replay, or ""
	Images bool   // the model reads images
	// Promptless means that it works by rule, on a Request's Summaries and
	// Messages. No prompt is rendered for it, and its calls are taken to be free.
	Promptless bool
	// Reasons means that the model may reason before it answers, within the same cap on output.
	Reasons bool
	// Recollection says which of the encrypted reasoning in a replay the model is shown.
	Recollection Recollection

	Limits guard.Limits
	Price  *Price // nil if unknown
}

// A Recollection says when a provider shows a model the encrypted reasoning of earlier turns.
type Recollection int

// The recollections.
const (
	RecollectsAlways    Recollection = iota
	RecollectsFromStart              // only if all that came before it is sent too
	RecollectsNever
)

// A Price is in US dollars for a million tokens.
type Price struct {
	Input, Output float64
	// A call with more than LongAbove tokens of input is charged at these rates
	// instead, for all of it. 0 means that there are no others.
	LongAbove             int
	LongInput, LongOutput float64
}

// Cost returns what a call of this size costs at list price, or nil if p is nil.
func (p *Price) Cost(inputTokens, outputTokens int) *float64 {
	if p == nil {
		return nil
	}
	input, output := p.Input, p.Output
	if p.LongAbove > 0 && inputTokens > p.LongAbove {
		input, output = p.LongInput, p.LongOutput
	}
	return new((input*float64(inputTokens) + output*float64(outputTokens)) / 1e6)
}

// A Request is what one call sends. Its text is valid UTF-8.
//
// A transcript request has no Replay: send System as the system prompt, then
// one user message of Images and Prompt, and offer no tools.
//
// A replay request is in the route's own format. Send Replay's head and tools,
// then Lead as a user message unless it is empty, then the Raw of Replay's
// messages, then Prompt as a user message.
type Request struct {
	Purpose         marker.Purpose
	MaxOutputTokens int

	System string
	Images []string // data URLs, in the order that Prompt mentions them
	Prompt string   // it ends with the directive

	Replay *history.History
	Lead   string
	Warm   bool // the provider has the replay cached, so it should be sent with no setting of our own

	// The rest is the same material before it was rendered, for summarisers
	// that do not prompt a model.
	Summaries []string          // of earlier parts of the span, in order
	Messages  []history.Message // what follows them; the first and last may be pieces
	// Pins, in the final call of a SummaryOnly run, is the user's own words, the
	// standing state and the files, as a checkpoint has them.
	Pins string
	// Brevity, in that call, is what to say beside the directive if the notes are kept.
	Brevity string
	// Originals, unless it is nil, is Messages as they happened: with the messages
	// that earlier compactions replaced in place of their summaries.
	Originals []history.Message
	Dir       string // the folder that the agent works in, if the history says
	Focus     string // what the summary should give most room to
	AimTokens int    // how long the summary should be at most
}
