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

const (
	// envelopeBytes covers the JSON that a provider puts around a request's text.
	envelopeBytes = 2 << 10
	// sealedBytesPerToken prices ciphertext by the text that it hides.
	sealedBytesPerToken = 6
	// Providers limit the images in a request, and the size of each.
	maxImages, maxImageBytes = 20, 5 << 20
)

// summaryHeader is what the label above a summary weighs.
var summaryHeader = guard.Size{Tokens: 12, Bytes: 40}

// A Rendered job is ready to send.
type Rendered struct {
	Request spec.Request
	Call    marker.Call // all but its number

	// What a provider is sure to count: these texts, of about so many tokens.
	texts  []string
	tokens int
}

// Render makes a job's request, and prices the whole of it.
func (p *Planner) Render(job Job) Rendered {
	r := job.Range()
	out := Rendered{
		Request: spec.Request{
			Purpose: job.Purpose, MaxOutputTokens: job.Cap, AimTokens: job.Aim, Focus: p.Focus,
			Messages: p.measured.Slice(job.Read),
		},
		Call: marker.Call{
			Purpose: job.Purpose, Range: r, Provider: p.Route.Provider, Model: p.Route.Model,
			Replay: p.Replays(job), Cap: job.Cap, Ceiling: p.limits.Ceiling(job.Cap),
			Unread: p.Unread(job), Family: p.family, Key: p.Key(job.Purpose, r),
		},
	}
	for _, s := range job.Inputs {
		out.Request.Summaries = append(out.Request.Summaries, s.Text)
	}
	size := job.content
	switch {
	case out.Call.Replay:
		size = p.renderReplay(job, &out)
	case !p.Route.Promptless:
		size = p.renderTranscript(job, &out)
	}
	if p.SummaryOnly && job.Purpose == marker.PurposeFinal {
		size = size.Plus(p.head)
	}
	out.Call.Estimate = size.Tokens
	out.Call.Input = guard.Size{Tokens: p.theirs(size.Tokens), Bytes: size.Bytes}
	return out
}

// Replays is the one place that chooses between the two renderings. The
// original items go when they are well paired and in the route's format, and
// either hold sealed content that we may not omit, or are the whole span, which
// the provider may have in its cache. Otherwise a transcript goes.
func (p *Planner) Replays(job Job) bool {
	r := job.Read
	if !p.native() || r.Empty() || !p.between(r.From) || !p.between(r.To) {
		return false
	}
	messages := p.history.Messages[r.From.Message:r.To.Message]
	if slices.ContainsFunc(p.units[p.unitAt(r.From.Message):p.unitAt(r.To.Message)], func(u history.Unit) bool { return u.Flawed }) ||
		slices.ContainsFunc(messages, func(m history.Message) bool { return m.Raw == nil }) {
		return false
	}
	size, room := p.replaySize(r.From.Message, r.To.Message), p.room(job.Cap)
	if slices.ContainsFunc(messages, isSealed) {
		return p.sealed() && size.Within(room)
	}
	return r == p.span() && job.Purpose == marker.PurposeFinal && !job.Plain && size.Plus(p.head).Within(room) &&
		(p.Route.Images || !slices.ContainsFunc(messages, hasMedia))
}

// native reports whether the history is in the route's own format.
func (p *Planner) native() bool {
	return p.history.Format != nil && p.history.Format.Name() == p.Route.Format
}

func isSealed(m history.Message) bool {
	return m.Has(history.SealedReasoning) || m.Has(history.SealedSummary)
}

func hasMedia(m history.Message) bool { return m.Has(history.Image) || m.Has(history.Attachment) }

// replaySize returns what the original items of Messages[from:to] weigh.
func (p *Planner) replaySize(from, to int) guard.Size {
	size := guard.Size{Tokens: p.measured.Tokens(from, to)}
	for _, m := range p.history.Messages[from:to] {
		size.Bytes += len(m.Raw) + 1
		for _, part := range m.Parts {
			if part.Kind == history.SealedReasoning || part.Kind == history.SealedSummary {
				size.Tokens += part.OpaqueBytes / sealedBytesPerToken
			}
		}
	}
	return size
}

// Unread counts what the summary of a job will have been made without.
func (p *Planner) Unread(job Job) (unread marker.Unread) {
	for _, s := range job.Inputs {
		unread = unread.Plus(s.Unread)
	}
	if p.Replays(job) {
		return unread
	}
	return unread.Plus(p.measured.Unread(job.Read, p.transcriptOptions(job.Plain)))
}

func (p *Planner) transcriptOptions(plain bool) transcript.Options {
	options := transcript.Options{References: p.References && !p.Route.Promptless, VisibleOnly: p.VisibleOnly}
	if room := p.room(p.outputCap()); p.Route.Images && !plain && room.Tokens > 2*(history.Part{Kind: history.Image}).FixedTokens() {
		options.ImageBytes = min(maxImageBytes, room.Bytes-4*transcript.HeaderSize.Bytes)
		options.MinImageBytes = room.Bytes / maxImages
	}
	return options
}

func (p *Planner) renderTranscript(job Job, out *Rendered) guard.Size {
	// The key depends on all of the content, so none of it can hold the closing tag.
	tag := "record-" + out.Call.Key.String()[:12]
	opening := p.place(job) + "The record:\n<" + tag + ">\n" + p.goalSection(job)
	closing := "</" + tag + ">\n" + p.directive(job)

	var prompt strings.Builder
	prompt.Grow(job.content.Bytes + p.prompt.Bytes)
	prompt.WriteString(opening)
	size := writeSummaries(&prompt, job)
	w := transcript.NewWriter(p.measured, p.transcriptOptions(job.Plain), &prompt)
	w.Write(job.Read)
	prompt.WriteString(closing)

	out.Request.System, out.Request.Prompt, out.Request.Images = systemPrompt, valid(prompt.String()), w.Images
	size = size.Plus(w.Size).Plus(p.framing(systemPrompt + opening + closing))
	images := len(w.Images) * (history.Part{Kind: history.Image}).FixedTokens()
	out.texts, out.tokens = []string{out.Request.Prompt}, size.Tokens-images
	return size
}

func (p *Planner) renderReplay(job Job, out *Rendered) guard.Size {
	from, to := job.Read.From.Message, job.Read.To.Message
	replay := p.history
	replay.Messages = replay.Messages[from:to]
	if job.Plain {
		replay.Tools = nil
	}
	var lead strings.Builder
	var opening string
	if from > 0 {
		opening = p.place(job) + "The record starts in the middle of a conversation.\n" + p.goalSection(job)
		lead.WriteString(opening)
	}
	size := writeSummaries(&lead, job)
	out.Request.Replay, out.Request.Lead, out.Request.Prompt = &replay, valid(lead.String()), valid(p.directive(job))

	// Providers leave old reasoning out of what they count.
	for piece, part := range p.measured.Pieces(job.Read) {
		if part.Kind != history.Reasoning && part.Kind != history.SealedReasoning {
			out.texts, out.tokens = append(out.texts, part.Text), out.tokens+p.measured.Part(piece.Message, piece.Part).Tokens()
		}
	}
	return size.Plus(p.head).Plus(p.replaySize(from, to)).Plus(p.framing(opening + out.Request.Prompt))
}

func (p *Planner) goalSection(job Job) string {
	goal := p.goal(job.Range().From, p.goalShare())
	if goal == "" {
		return ""
	}
	return "[[for context, what the user had asked before this part]]\n" + transcript.Escape(goal) + "\n"
}

func writeSummaries(b *strings.Builder, job Job) (size guard.Size) {
	for i, s := range job.Inputs {
		fmt.Fprintf(b, "[[summary %d of %d]]\n%s\n", i+1, len(job.Inputs), transcript.Escape(s.Text))
		size = size.Plus(s.size)
	}
	return size
}

// framing returns what our own words weigh in a request.
func (p *Planner) framing(text string) guard.Size {
	return p.textSize(text).Plus(guard.Size{Tokens: 3 * history.MessageTokens, Bytes: envelopeBytes})
}

// promptSize returns the most that the framing of any request weighs.
func (p *Planner) promptSize() guard.Size {
	longest := Job{Purpose: marker.PurposeSegment, Inputs: make([]Summary, 1)}
	size := p.framing(systemPrompt + p.place(longest) + p.directive(longest) + p.Directive)
	const tags = 48
	goal := 2 * p.goalShare()
	return size.Plus(guard.Size{Tokens: tags + goal/2, Bytes: 4*tags + 2*goal})
}

func valid(text string) string {
	if utf8.ValidString(text) { // which is much the faster
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
