package planner

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
)

// A model takes far longer to write a token than to read one, so a round lasts
// about as long as its longest reply. Tree therefore has many calls each write a
// short share of the notes, and joins the shares with no further call.
const (
	// The notes on a span of up to smallSpan tokens take leastNotes. They grow with
	// the span, to mostNotes at largeSpan.
	leastNotes, mostNotes = 2400, 6000
	smallSpan, largeSpan  = 150_000, 1_000_000

	// usualShare is the share that a call is given, if enough can run at once. Less
	// than leastShare is no use, however many segments there are.
	usualShare, leastShare = 400, 200
	// leastSegment is the least history for which one more call is made to save time.
	leastSegment = 8000
	// mostCarried is the most that a share grows by for an earlier summary in its segment.
	mostCarried = 1200
	// briefWords is what a final call may write if the notes are kept beside its answer.
	briefWords = 300
)

// notesTokens returns how long all the notes on the span should be together.
func (p *Planner) notesTokens() int {
	beyond := min(max(0, p.span.tokens()-smallSpan), largeSpan-smallSpan)
	wanted := leastNotes + (mostNotes-leastNotes)*beyond/(largeSpan-smallSpan)
	return min(wanted, p.target().summaryRoom(*p.span))
}

// joins reports whether summaries of parts may stand in the result as they are.
// They may not if the host wants the answer to a directive of its own. Nor need
// they if they are made by rule, as one more call is then free and makes a better whole.
func (p *Planner) joins() bool {
	return p.config.Strategy.joins() && p.config.Directive == "" && !p.config.Goal.finalCall().callers && !p.config.Route.Promptless
}

// keepsNotes reports whether summaries of parts may stand in the result after the
// answer to the host's directive.
func (p *Planner) keepsNotes() bool {
	return p.config.Strategy.joins() && p.config.Goal.finalCall().keepsNotes && !p.config.Route.Promptless
}

// Complete returns the summary that a job has made, given its reply.
func (p *Planner) Complete(job Job, reply string) string {
	if !job.Brief {
		return reply
	}
	return reply + "\n\n" + checkpoint.Escape(p.span.inOrder(job.Inputs))
}

// shareOut gives each job of a round its share of so many tokens of notes, which
// cover the span in so many parts.
func (p *Planner) shareOut(jobs []Job, notes, parts int) {
	for i := range jobs {
		job := &jobs[i]
		share := 2 * notes / (2*parts + 1)
		job.Last = job.Range().To == p.span.whole().To
		if job.Last { // it also says where the work stands
			share += share / 2
		}
		share = max(min(leastShare, notes), min(share+1, job.content.Tokens/2)) + min(mostCarried, p.span.summaryTokens(job.Read)/2)
		job.ask(min(share, p.Capacity.partAim(1)))
	}
}

// summaryTokens returns the tokens of the earlier summaries that start in r. They
// are dense already, and a share that took no account of them would lose most.
func (m *material) summaryTokens(r history.Range) (tokens int) {
	for piece, part := range m.measured.Pieces(r) {
		if piece.Byte == 0 && (part.Kind == history.Checkpoint || part.Kind == history.Summary) {
			tokens += m.measured.Part(piece.Message, piece.Part).Tokens()
		}
	}
	return tokens
}

// join returns the summary of s that is the given ones, which cover it, in order.
// It returns nil if the result has no room for them all.
func (p *Planner) join(s span, parts []Summary) *Summary {
	whole := Summary{Range: s.whole(), Text: parts[0].Text}
	if len(parts) > 1 {
		whole.Text = s.inOrder(parts)
	}
	for _, part := range parts {
		whole.Unread = whole.Unread.Plus(part.Unread)
	}
	if !p.target().holds(s, s.meter.Count(whole.Text)) || !p.commits(s, whole.Text) {
		return nil
	}
	return &whole
}

// inOrder returns summaries side by side, each under the numbers of its messages.
func (m *material) inOrder(parts []Summary) string {
	var text strings.Builder
	text.WriteString(checkpoint.NotesPreface)
	for _, part := range parts {
		first, last := m.numbers(part.Range)
		fmt.Fprintf(&text, "\n\n## Messages #%d to #%d\n%s", first, last, part.Text)
	}
	return text.String()
}

// commits reports whether a summary of s makes a result that passes the guards.
func (p *Planner) commits(s span, summary string) bool {
	_, err := p.assemble(s, uuid.Nil, summary)
	return err == nil
}

// numbers returns those of the first and last messages that r touches.
func (m *material) numbers(r history.Range) (first, last int) {
	for _, message := range m.history.Messages[r.From.Message:messagesEnd(r)] {
		from, to := message.Number, message.Number
		if message.Has(history.Checkpoint) {
			from, to = checkpoint.Covers(message.Parts[0].Text)
		}
		first, last = cmp.Or(first, from), max(last, to)
	}
	return first, last
}

// messagesEnd returns the message after the last that r touches.
func messagesEnd(r history.Range) int {
	if r.To != (history.Position{Message: r.To.Message}) {
		return r.To.Message + 1
	}
	return r.To.Message
}
