package model

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/txn"
)

// summaryTag and a number start the text of every summary.
const summaryTag = "summary number "

// A summary is what one reply was made from, through every call before it.
type summary struct {
	read      string        // all the text, in order
	shown     marker.Unread // the other content that did reach a model
	facts     []int         // that this call was the one to read
	consented bool
	directed  bool // it answers the host's own directive, so no later call may build on it
	retired   int  // how many runs had begun when a checkpoint that held it was undone
	spoiled   bool // the reply was cut short, refused or made from part of its input
}

// A purchase is the reading of one fact. Consent changes what is read.
type purchase struct {
	fact      int
	consented bool
}

// A payment says which run journaled a summary, and how many had begun by then.
type payment struct{ run, begun int }

// Forget notes that the summaries so far may rightly be made again.
func (m *Model) Forget() {
	m.era++
	clear(m.paid)
}

// Sent returns all the text that a request puts before a model.
func Sent(req txn.Request) string {
	text := req.System + req.Lead
	if h := req.Replay; h != nil {
		text += string(h.Tools) + readable(h.Head, false) + readable(h.Messages, false)
	}
	if req.Prompt == "" {
		text += strings.Join(req.Summaries, "") + readable(req.Messages, false)
	}
	return text + req.Prompt
}

// Calling checks a request that r sends.
func (m *Model) Calling(r *Run, req txn.Request, live bool) {
	r.calls++
	m.Require(!r.Stopped || !live, NothingStale, "a call left after its run was stopped")
	m.Require(r.own != nil && r.calls <= r.earlierCalls+r.own.calls, BoundedSpend, "a call left before it was journaled")

	sent, limits := Sent(req), r.Route.Limits
	words := len(strings.Fields(sent)) // each is a token at least
	m.Require(words+req.MaxOutputTokens <= limits.Window, BoundedSpend, "%d words were sent to a window of %d", words, limits.Window)
	m.Require(limits.MaxBodyBytes == 0 || len(sent) <= limits.MaxBodyBytes, BoundedSpend, "%d bytes were sent, over a limit of %d", len(sent), limits.MaxBodyBytes)

	if !r.Route.Promptless {
		_, closing, _ := strings.Cut(req.Prompt, "The record ends here.")
		directed := req.Purpose != marker.PurposeFinal || strings.Contains(closing, r.Directive)
		m.Require(directed && strings.Contains(closing, r.Focus), ResultWorks, "a request does not end with the directive and the focus")
	}

	for _, part := range parts(req.Messages) {
		withheld := r.Consented && part.Kind == history.SealedReasoning && !r.Route.Promptless
		for line := range strings.Lines(part.Text) {
			if withheld {
				m.Require(len(author.Facts(line)) == 0 || !strings.Contains(sent, line), NothingUnread, "sealed reasoning was sent despite the consent")
			} else {
				m.Require(strings.Contains(sent, line), NothingUnread, "a request lacks the line %q", line)
			}
		}
		for _, fact := range author.Facts(part.Text) {
			paid, ok := m.paid[purchase{fact, r.Consented}]
			known := paid.run == r.number || paid.begun < r.number
			useless := r.era != m.era || r.Single || r.Fold && m.regrouped
			quoted := part.Kind == history.Checkpoint // so it may stand there twice
			m.Require(!ok || !known || useless || quoted, PaidOnce, "fact %d was sent again, though a journaled summary covers it", fact)
		}
	}
	for _, text := range req.Summaries {
		m.Require(strings.Contains(strings.ReplaceAll(sent, `\`, ""), strings.ReplaceAll(text, `\`, "")), NothingUnread, "a request lacks a summary that it should carry")
	}
	if h := req.Replay; h != nil {
		m.Require(reflect.DeepEqual(h.Messages, req.Messages) && h.Format.Name() == r.Route.Format, NothingUnread, "a replay is not of the original items")
		m.Require(paired(*h), ResultWorks, "a provider would reject a replay")
	}
}

// Summarise returns the start of a reply to req, by which the model knows it again.
func (m *Model) Summarise(r *Run, req txn.Request, spoiled bool) string {
	s := &summary{consented: r.Consented, spoiled: spoiled, shown: marker.Unread{Images: len(req.Images)}}
	s.directed = r.Directive != "" && req.Purpose == marker.PurposeFinal
	if req.Replay != nil {
		s.shown = opaque(req.Replay.Messages)
	}
	for _, text := range req.Summaries {
		input := m.summary(text, r)
		m.Require(!input.directed, NothingUnread, "an answer to the host's directive passed for notes")
		s.read, s.shown = s.read+input.read, s.shown.Plus(input.shown)
	}
	s.read += readable(req.Messages, r.Consented)
	s.facts = author.Facts(readable(req.Messages, false))
	m.summaries = append(m.summaries, s)
	return fmt.Sprintf("%s%d.", summaryTag, len(m.summaries))
}

// summary returns the summary whose text r is using.
func (m *Model) summary(text string, r *Run) *summary {
	var n int
	_, err := fmt.Sscanf(text, summaryTag+"%d", &n)
	if !m.Require(err == nil && 0 < n && n <= len(m.summaries), NothingUnread, "%q passed for a summary", text) {
		return &summary{}
	}
	s := m.summaries[n-1]
	m.Require(!s.spoiled, NothingUnread, "a reply that did not finish well passed for a summary")
	m.Require(s.retired == 0 || r.number <= s.retired, NothingStale, "a summary was used again after its checkpoint was undone")
	m.Require(!s.consented || r.Consented, NothingUnread, "a summary that was made with consent served a run that has none")
	return s
}

// journaled notes that a call's summary, if it has one, is durable.
func (m *Model) journaled(r *Run, text string) {
	if text == "" {
		return
	}
	s := m.summary(text, r)
	// Runs at once may divide the same messages in two ways, of which only one can be built on.
	if slices.ContainsFunc(s.facts, func(fact int) bool {
		paid, ok := m.paid[purchase{fact, r.Consented}]
		return ok && paid.run != r.number
	}) {
		m.Forget()
	}
	for _, fact := range s.facts {
		if r.era == m.era && !s.directed {
			m.paid[purchase{fact, r.Consented}] = payment{r.number, m.runs}
		}
	}
}

// checkRead checks that a checkpoint was made from its span: all of it, in
// order, and nothing else.
func (m *Model) checkRead(t *transaction) {
	text := t.checkpoint
	if _, framed := history.CheckpointID(text); framed || !t.run.SummaryOnly {
		_, text, _ = strings.Cut(text, "\n<summary>\n")
	}
	s := &summary{}
	joined := strings.Split(text, "\n\n## Messages #")
	for _, part := range joined[min(1, len(joined)-1):] { // notes that were joined follow a sentence of the engine's
		if len(joined) > 1 {
			_, part, _ = strings.Cut(part, "\n")
		}
		read := m.summary(part, t.run)
		t.madeOf = append(t.madeOf, read)
		s.read, s.shown = s.read+read.read, s.shown.Plus(read.shown)
	}
	span, consented := t.planned.Messages[:t.count], t.run.Consented
	want := readable(span, consented)
	m.Require(s.read == want, NothingUnread, "the checkpoint was made from %d bytes that are not the span's %d", len(s.read), len(want))
	m.Require(t.unread.Plus(s.shown) == opaque(span), NothingUnread, "of %+v, a model saw %+v, and %+v count as unread", opaque(span), s.shown, t.unread)
	m.Require(consented || t.unread.SealedSummaries == 0, NothingUnread, "a sealed summary was lost without consent")
	for _, part := range parts(span) {
		m.Require(!consented || !part.Unfinished, NothingUnread, "consent covered reasoning that was unfinished")
	}
}

// FactsIn returns the facts in the last share of what a request asks to have summarised.
func FactsIn(req txn.Request, share float64) []string {
	text := strings.Join(req.Summaries, " ") + readable(req.Messages, false)
	return factsOf(text[len(text)-int(share*float64(len(text))):])
}

// ClosingFacts returns the facts where that leaves off: in its last tenth, or about its
// last line. The pins of a checkpoint are not part of the story, so they add nothing to that tenth.
func ClosingFacts(req txn.Request) []string {
	const lineBytes = 48
	text := strings.Join(req.Summaries, " ") + readable(req.Messages, false)
	if _, story, pinned := strings.Cut(text, "\n<summary>\n"); pinned {
		text = story
	}
	return factsOf(text[max(0, len(text)-max(len(text)/10, lineBytes)):])
}

func factsOf(text string) (facts []string) {
	for _, fact := range author.Facts(text) {
		facts = append(facts, author.Fact(fact))
	}
	return facts
}

// Opening returns a few early words of what a request asks to have summarised.
func Opening(req txn.Request) string {
	words := strings.Fields(strings.Join(req.Summaries, " ") + readable(req.Messages, false))
	words = slices.Concat(words[:min(len(words), 6)], words[len(words)/4:][:min(len(words)/2, 6)])
	for i, word := range words { // a line of Chinese is one word
		words[i] = fmt.Sprintf("%.12s", word)
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, `<[#"`) }), " ")
}
