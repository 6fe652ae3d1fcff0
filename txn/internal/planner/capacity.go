package planner

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

const (
	// Calls are filled to these shares of their limits. Token estimates come
	// from samples, and the bytes of a piece are interpolated.
	tokenFill = 0.95
	byteFill  = 0.98

	// These are the least content for which a call is worth making.
	minRoomTokens, minRoomBytes = 2 * minSummaryTokens, 2 << 10
	// A call is risky past riskyFill of its room, or on a window no larger than
	// smallWindow, which is mostly a local model's with a tokenizer unlike ours.
	riskyFill   = 0.7
	smallWindow = 32 << 10
	// Providers limit the images in a request, and the size of each.
	maxImages, maxImageBytes = 20, 5 << 20
)

// A Capacity says how much content one call can hold. Content is history and
// summaries; the framing is our own words around them.
type Capacity struct {
	span     *span
	provider *Calibration
	prompts  *prompts
	config   Config

	budgeted guard.Size // the usual room when the budget was fixed
}

// quoteBytes returns how long a quotation in a segment's setting may be, so that
// they do not crowd a small window.
func (c *Capacity) quoteBytes() int {
	ceiling := c.provider.callLimits().Ceiling(c.provider.outputCap())
	return min(maxQuoteBytes, c.provider.ratio.Ours(ceiling.Tokens)/40)
}

// framing returns the most that any request weighs beside its content.
func (c *Capacity) framing() guard.Size { return c.prompts.mostFraming(c.quoteBytes()) }

// carriesHead reports whether some call includes the history's head and tools.
func (c *Capacity) carriesHead() bool {
	return c.span.mustReplay() || c.config.Goal.finalCall().callers
}

// room returns how much content a call with the given output cap can hold.
func (c *Capacity) room(outputCap int) guard.Size {
	limits, framing := c.provider.callLimits(), c.framing()
	filled := func(tokens int) int { return int(float64(c.provider.ratio.Ours(tokens)) * tokenFill) }
	ceiling := limits.Ceiling(outputCap)
	room := guard.Size{
		Tokens: min(filled(limits.InputBudget(outputCap)), filled(ceiling.Tokens)-framing.Tokens),
		Bytes:  int(float64(ceiling.Bytes)*byteFill) - framing.Bytes,
	}
	if c.carriesHead() {
		room = room.Minus(c.span.head)
	}
	return c.config.Strategy.narrow(room, c.provider.contentBound)
}

// usualRoom is room at the cap that calls start with.
func (c *Capacity) usualRoom() guard.Size { return c.room(c.provider.outputCap()) }

// check fails if a call can hold next to nothing.
func (c *Capacity) check() error {
	least, room := guard.Size{Tokens: minRoomTokens, Bytes: minRoomBytes}, c.usualRoom()
	head := c.provider.ratio.Theirs(c.span.head.Tokens)
	switch {
	case least.Within(room):
		return nil
	case !c.carriesHead() || !least.Within(room.Plus(c.span.head)):
		return diag.New(diag.InputTooLarge, "the limits leave %d tokens and %d bytes for history", max(0, room.Tokens), max(0, room.Bytes)).
			WithHint("Raise " + term.ContextWindow + ", " + term.InputLimit + " or " + term.BodyLimit + ", or lower " + term.SummaryCap + ".")
	case c.span.mustReplay():
		return diag.New(diag.HeadTooLarge, "they take %d of the summariser's tokens", head).
			WithHint("Encrypted reasoning is replayed with the head and tools. Use a larger summariser, or " + term.Consent + ".")
	}
	return diag.New(diag.HeadTooLarge, "the system prompt takes %d of the summariser's tokens", head).
		WithHint("Shorten the system prompt, or use a model with a larger window.")
}

func (c *Capacity) fits(job Job) bool { return job.content.Within(c.room(job.Cap)) }

// Refit gives a job the cap that is right after what has been learned since it was
// planned, and reports whether it is still worth sending. A small correction only
// eats into its margin. A final call is always worth it: only its refusal leads back
// to segments.
func (c *Capacity) Refit(job Job) (_ Job, worthSending bool) {
	refitted := job
	refitted.Cap = c.provider.outputCap()
	room := c.room(refitted.Cap)
	room.Tokens = int(float64(room.Tokens) / tokenFill)
	fits := job.content.Within(room)
	if job.Purpose == marker.PurposeFinal {
		if job.Cap = c.provider.limits.Cap(job.Cap); fits {
			job.Cap = max(job.Cap, min(refitted.Cap, c.provider.output.needed))
		}
		return job, true
	}
	if most := c.provider.summaryRoom(refitted.Cap); job.Aim > most && refitted.Cap < job.Cap {
		refitted.ask(most)
	}
	return refitted, fits && !c.provider.clipping.alarming()
}

// Budgeted notes that a budget has been fixed for calls of the size that they can be now.
func (c *Capacity) Budgeted() { c.budgeted = c.usualRoom() }

// Shrunk reports whether calls have come to hold a good deal less since then.
func (c *Capacity) Shrunk() bool {
	room := c.usualRoom()
	return room.Tokens < c.budgeted.Tokens/10*9 || room.Bytes < c.budgeted.Bytes/10*9
}

// Risky reports whether a provider that has not yet counted for us may well refuse a job.
func (c *Capacity) Risky(job Job) bool {
	window := c.provider.limits.Window
	tight := float64(job.content.Tokens) > riskyFill*float64(c.room(job.Cap).Tokens)
	return !c.provider.counted && !c.config.Route.Promptless && (tight || window <= smallWindow || window == guard.Unlimited)
}

// Mergeable reports whether a later call could read a summary.
func (c *Capacity) Mergeable(summary string) bool {
	return summarySize(c.span.material, summary).Within(c.usualRoom())
}

// finalCap returns the output cap of a final call whose request has so many of
// the provider's tokens. A host may want a cap so large that the input has to
// be allowed for, with a margin.
func (c *Capacity) finalCap(requestTokens int) int {
	usual, limits := c.provider.outputCap(), c.provider.callLimits()
	if c.provider.finalCapRefused {
		return usual
	}
	wanted := cmp.Or(c.config.Goal.finalCall().cap, max(usual, c.provider.textCap()))
	if c.provider.output.frugal > 0 {
		wanted = min(wanted, max(usual, c.provider.textCap()))
	}
	input := requestTokens + c.provider.ratio.Theirs(c.span.head.Tokens)
	return min(wanted, max(usual, limits.Window-limits.SafetyTokens-input*5/4))
}

// partAim returns how long each of so many summaries should be for one call to read them all.
func (c *Capacity) partAim(parts int) int {
	size := c.usualRoom()
	room := min(size.Tokens, size.Bytes/4)
	return min(max(leastShare, room*3/4/parts), c.provider.summaryRoom(c.provider.outputCap()), room/3)
}

// transcriptOptions says what a transcript holds. A plain one has no images.
func (c *Capacity) transcriptOptions(plain bool) transcript.Options {
	route := c.config.Route
	options := transcript.Options{References: c.config.References && !route.Promptless, VisibleOnly: c.config.VisibleOnly}
	if room := c.usualRoom(); route.Images && !plain && c.span.history.Stuck != history.RefusedImage && room.Tokens > 2*(history.Part{Kind: history.Image}).FixedTokens() {
		options.ImageBytes = min(maxImageBytes, room.Bytes-4*transcript.HeaderSize.Bytes)
		options.MinImageBytes = room.Bytes / maxImages
	}
	return options
}

// packer returns a packer for the calls that can be made now.
func (c *Capacity) packer() packer { return packer{c.span, c.transcriptOptions(false)} }
