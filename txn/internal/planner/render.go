package planner

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/spec"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A Renderer turns jobs into requests.
type Renderer struct {
	span      *span
	provider  *Calibration
	capacity  *Capacity
	prompts   *prompts
	summaries *Summaries
	config    Config
}

// A Rendered job is ready to send.
type Rendered struct {
	Request spec.Request
	Call    marker.Call // all but its number

	// What a provider is sure to count: these texts, of about so many tokens.
	texts  []string
	tokens int
	// reasoning is the tokens of old reasoning in a replay, which it may count or not.
	reasoning int
	// These are what was known of its clipping when the request was made.
	proven     int
	undercount float64

	byRule       bool
	instructions []string // our own words in the request
}

// Render makes a job's request, and prices the whole of it.
func (r *Renderer) Render(job Job) Rendered {
	covered := job.Range()
	out := Rendered{
		Request: spec.Request{
			Purpose: job.Purpose, MaxOutputTokens: job.Cap, AimTokens: job.Aim, Focus: r.config.Focus,
			Messages: r.span.measured.Slice(job.Read), Dir: r.span.history.Dir, Pins: r.pins(job), Brevity: job.brevity(),
		},
		Call: marker.Call{
			Purpose: job.Purpose, Range: covered, Provider: r.config.Route.Provider, Model: r.config.Route.Model,
			Replay: r.Replays(job), Cap: job.Cap, Ceiling: r.provider.limits.Ceiling(job.Cap),
			Unread: r.unread(job), Family: r.summaries.family, Key: r.summaries.key(job.Purpose, covered),
		},
		proven: r.provider.clipping.proven, undercount: r.provider.clipping.undercount,
		byRule: r.config.Route.Promptless, instructions: []string{systemPrompt, r.prompts.place(job), r.prompts.directive(job)},
	}
	for _, s := range job.Inputs {
		out.Request.Summaries = append(out.Request.Summaries, s.Text)
	}
	size := job.content
	switch {
	case out.Call.Replay:
		size = r.renderReplay(job, &out)
	case r.config.Route.Promptless:
		if r.span.story.Retold() && !job.Read.Empty() {
			out.Request.Originals = r.span.story.Retell(out.Request.Messages, job.Read.From == history.Position{})
		}
	default:
		size = r.renderTranscript(job, &out)
	}
	if r.config.Goal.finalCall().callers && job.Purpose == marker.PurposeFinal {
		size = size.Plus(r.span.head)
	}
	out.Call.Estimate = size.Tokens
	out.Call.Input = guard.Size{Tokens: r.provider.ratio.Theirs(size.Tokens), Bytes: size.Bytes}
	return out
}

// Size returns about what a job's request will weigh, in the provider's tokens,
// without rendering it.
func (r *Renderer) Size(job Job) guard.Size {
	size := job.content
	if r.Replays(job) {
		size = r.span.replaySize(job.Read.From.Message, job.Read.To.Message).Plus(r.span.head)
	}
	if pins := r.pins(job); pins != "" {
		size = size.Plus(r.span.quoteSize(pins))
	}
	size = size.Plus(r.capacity.framing())
	size.Tokens = r.provider.ratio.Theirs(size.Tokens)
	return size
}

// pins returns what a caller's final call is shown beside its summaries, which may
// have lost what the user said. They take a quarter at most of the room that the
// summaries leave, as a long reply needs that room too.
func (r *Renderer) pins(job Job) string {
	const mostBytesPerToken = 8
	goal, isReply := r.config.Goal.(Reply)
	if !isReply || job.Purpose != marker.PurposeFinal || r.config.Route.Promptless {
		return ""
	}
	left := r.capacity.usualRoom().Minus(job.content)
	pins, _ := goal.over(r.span.material, r.provider).pins(*r.span, min(left.Tokens/4, left.Bytes/mostBytesPerToken))
	if pins.Empty() {
		return ""
	}
	return valid(strings.TrimSpace(pins.Sections()))
}

// Replays is the one place that chooses between the two renderings. The
// original items go when they are well paired and in the route's format, and
// either hold sealed content that we may not omit, or are the whole span, which
// the provider may have in its cache. Otherwise a transcript goes.
func (r *Renderer) Replays(job Job) bool {
	read := job.Read
	if !r.span.native || read.Empty() || !r.span.between(read.From) || !r.span.between(read.To) {
		return false
	}
	messages := r.span.history.Messages[read.From.Message:read.To.Message]
	if slices.ContainsFunc(r.span.units[r.span.unitAt(read.From.Message):r.span.unitAt(read.To.Message)], func(u history.Unit) bool { return u.Flawed || u.Open }) ||
		slices.ContainsFunc(messages, func(m history.Message) bool { return m.Raw == nil }) {
		return false
	}
	size, room := r.span.replaySize(read.From.Message, read.To.Message), r.capacity.room(job.Cap)
	if slices.ContainsFunc(messages, isSealed) {
		return r.span.mustReplay() && size.Within(room)
	}
	// The provider would pass over what its own summary has superseded.
	return read == r.span.whole() && r.span.ignored == 0 && job.Purpose == marker.PurposeFinal && !job.Plain && size.Plus(r.span.head).Within(room) &&
		(r.config.Route.Images || !slices.ContainsFunc(messages, hasMedia))
}

// unread counts what the summary of a job will have been made without.
func (r *Renderer) unread(job Job) (unread marker.Unread) {
	for _, s := range job.Inputs {
		unread = unread.Plus(s.Unread)
	}
	own := r.span.measured.Unread(job.Read, r.capacity.transcriptOptions(job.Plain))
	if r.Replays(job) {
		own = marker.Unread{SealedReasoning: r.forgotten(job.Read, own.SealedReasoning)}
	}
	return unread.Plus(own)
}

// forgotten returns how many of the items of encrypted reasoning in a replay its
// provider takes, and then does not show to the model.
func (r *Renderer) forgotten(replayed history.Range, items int) int {
	switch r.config.Route.Recollection {
	case spec.RecollectsAlways:
		return 0
	case spec.RecollectsFromStart:
		if replayed.From == (history.Position{}) {
			return 0
		}
	case spec.RecollectsNever:
	}
	return items
}

func (r *Renderer) renderTranscript(job Job, out *Rendered) guard.Size {
	// The key depends on all of the content, so none of it can hold the closing tag.
	tag := "record-" + out.Call.Key.String()[:12]
	opening, quoted := r.prompts.place(job)+"The record:\n<"+tag+">\n", r.setting(job)
	if out.Request.Pins != "" {
		quoted += "[[kept by rule from the whole record]]\n" + transcript.Escape(out.Request.Pins) + "\n"
	}
	closing := "</" + tag + ">\n" + r.prompts.directive(job)

	var prompt strings.Builder
	prompt.Grow(job.content.Bytes + r.capacity.framing().Bytes)
	prompt.WriteString(opening + quoted)
	size := writeSummaries(&prompt, job)
	w := transcript.NewWriter(r.span.measured, r.capacity.transcriptOptions(job.Plain), &prompt)
	w.Write(job.Read)
	prompt.WriteString(closing)

	out.Request.System, out.Request.Prompt, out.Request.Images = systemPrompt, valid(prompt.String()), w.Images
	size = size.Plus(w.Size).Plus(r.span.quoteSize(quoted)).Plus(r.prompts.weigh(systemPrompt + opening + closing))
	images := len(w.Images) * (history.Part{Kind: history.Image}).FixedTokens()
	out.texts, out.tokens = []string{out.Request.Prompt}, size.Tokens-images
	return size
}

func (r *Renderer) renderReplay(job Job, out *Rendered) guard.Size {
	from, to := job.Read.From.Message, job.Read.To.Message
	replay := r.span.history
	replay.Messages = replay.Messages[from:to]
	if job.Plain {
		replay.Tools = nil
	}
	var lead strings.Builder
	var opening string
	if from > 0 {
		opening = r.prompts.place(job) + "The record starts in the middle of a conversation.\n" + r.setting(job)
		lead.WriteString(opening)
	}
	size := writeSummaries(&lead, job)
	out.Request.Replay, out.Request.Lead, out.Request.Prompt = &replay, valid(lead.String()), valid(r.prompts.directive(job))

	out.Request.Warm = r.config.WarmCache && from == 0

	// Providers leave out of their count old reasoning, and all before a summary of their own.
	_, throughSummary := replay.Superseded()
	if throughSummary == 0 {
		out.texts, out.tokens = slices.Clone(out.Request.Summaries), size.Tokens
	}
	for piece, part := range r.span.measured.Pieces(transcript.Messages(from+max(0, throughSummary-1), to)) {
		tokens := r.span.measured.Part(piece.Message, piece.Part).Tokens()
		if part.Kind == history.Reasoning || part.Kind == history.SealedReasoning {
			out.reasoning += tokens
		} else {
			out.texts, out.tokens = append(out.texts, part.Text), out.tokens+tokens
		}
	}
	return size.Plus(r.span.head).Plus(r.span.replaySize(from, to)).Plus(r.prompts.weigh(opening + out.Request.Prompt))
}

func (r *Renderer) setting(job Job) string {
	return r.prompts.dialogue.setting(job.Range().From, r.capacity.quoteBytes())
}

func writeSummaries(b *strings.Builder, job Job) (size guard.Size) {
	for i, s := range job.Inputs {
		fmt.Fprintf(b, "[[summary %d of %d]]\n%s\n", i+1, len(job.Inputs), transcript.Escape(s.Text))
		size = size.Plus(s.size)
	}
	return size
}

func valid(text string) string {
	if utf8.ValidString(text) { // which is much the faster
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
