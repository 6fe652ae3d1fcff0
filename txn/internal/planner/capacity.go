package planner

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/term"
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
	// maxCap is as far as a cut reply's cap is raised.
	maxCap = 20_000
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
}

// quoteBytes returns how long a quotation in a segment's setting may be, so that
// they do not crowd a small window.
func (c *Capacity) quoteBytes() int {
	ceiling := c.provider.limits.Ceiling(c.provider.outputCap())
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
	limits, framing := c.provider.limits, c.framing()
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

// StillFits reports whether a job is worth sending after what has been learned
// since it was planned. A small correction only eats into its margin.
func (c *Capacity) StillFits(job Job) bool {
	room := c.room(job.Cap)
	room.Tokens = int(float64(room.Tokens) / tokenFill)
	return job.content.Within(room)
}

// Risky reports whether a provider that has not yet counted for us may well refuse a job.
func (c *Capacity) Risky(job Job) bool {
	tight := float64(job.content.Tokens) > riskyFill*float64(c.room(job.Cap).Tokens)
	return !c.provider.counted && !c.config.Route.Promptless && (tight || c.provider.limits.Window <= smallWindow)
}

// Mergeable reports whether a later call could read a summary.
func (c *Capacity) Mergeable(summary string) bool {
	return summarySize(c.span.material, summary).Within(c.usualRoom())
}

// finalCap returns the output cap of a final call whose request has so many of
// the provider's tokens. A host may want a cap so large that the input has to
// be allowed for, with a margin.
func (c *Capacity) finalCap(requestTokens int) int {
	usual, limits := c.provider.outputCap(), c.provider.limits
	if c.provider.finalCapRefused {
		return usual
	}
	input := requestTokens + c.provider.ratio.Theirs(c.span.head.Tokens)
	return min(cmp.Or(c.config.Goal.finalCall().cap, usual), max(usual, limits.Window-limits.SafetyTokens-input*5/4))
}

// Raise returns the job with its output cap doubled, as far as the route and
// the job's own input allow.
func (c *Capacity) Raise(job Job) Job {
	raised := job
	raised.Cap = c.provider.limits.Cap(max(job.Cap, min(2*job.Cap, maxCap)))
	if raised.Cap > job.Cap && c.fits(raised) {
		return raised
	}
	return job
}

// partAim returns how long each of so many summaries should be for one call to read them all.
func (c *Capacity) partAim(parts int) int {
	size := c.usualRoom()
	room := min(size.Tokens, size.Bytes/4)
	return min(max(leastShare, room*3/4/parts), c.provider.summaryRoom(), room/3)
}

// transcriptOptions says what a transcript holds. A plain one has no images.
func (c *Capacity) transcriptOptions(plain bool) transcript.Options {
	route := c.config.Route
	options := transcript.Options{References: c.config.References && !route.Promptless, VisibleOnly: c.config.VisibleOnly}
	if room := c.usualRoom(); route.Images && !plain && room.Tokens > 2*(history.Part{Kind: history.Image}).FixedTokens() {
		options.ImageBytes = min(maxImageBytes, room.Bytes-4*transcript.HeaderSize.Bytes)
		options.MinImageBytes = room.Bytes / maxImages
	}
	return options
}

// packer returns a packer for the calls that can be made now.
func (c *Capacity) packer() packer { return packer{c.span, c.transcriptOptions(false)} }
