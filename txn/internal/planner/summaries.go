package planner

import (
	"slices"
	"strconv"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A Summary is a finished summary of a range of the span.
type Summary struct {
	Range  history.Range
	Text   string
	Unread marker.Unread
	// These are the tokens of the request that it answers, by our count and by the provider's, if it gave one.
	Sent, Counted int

	size guard.Size
}

// SummaryOf returns the summary that a call gave.
func SummaryOf(call marker.Call, text string) Summary {
	return Summary{Range: call.Range, Text: text, Unread: call.Unread, Sent: call.Input.Tokens, Counted: call.Counted}
}

// summaryHeader is what the label above a summary weighs.
var summaryHeader = guard.Size{Tokens: 12, Bytes: 40}

// summarySize returns what a summary weighs as the input of a later call.
func summarySize(m *material, text string) guard.Size {
	return m.textSize(text).Plus(transcript.Escapes(text)).Plus(summaryHeader)
}

// Summaries holds those that are finished, and names each by a key under which
// the journal can give it to a later transaction.
type Summaries struct {
	material *material
	prompts  *prompts
	finished []Summary // in order, and no two overlap

	family history.Digest
	final  finalCall
	keys   map[keyed]history.Digest
}

type keyed struct {
	history.Range
	final bool
}

func newSummaries(m *material, words *prompts, config Config) *Summaries {
	route := config.Route
	family := append(words.identity(), route.Provider, route.Model, route.Account,
		strconv.FormatBool(config.VisibleOnly), strconv.FormatBool(route.Promptless && m.story.Retold()), m.digests[0].String())
	return &Summaries{material: m, prompts: words, family: history.Sum(family...), final: config.Goal.finalCall(), keys: map[keyed]history.Digest{}}
}

// Family returns the digest shared by the calls whose summaries could serve this
// plan: those on the same conversation, route, account and wording.
func (s *Summaries) Family() history.Digest { return s.family }

// key identifies a summary by everything that it was made from. How its range
// was divided, and into how many parts the rest was, has no bearing on it.
func (s *Summaries) key(purpose marker.Purpose, r history.Range) history.Digest {
	what := keyed{r, purpose == marker.PurposeFinal}
	if key, ok := s.keys[what]; ok {
		return key
	}
	first, last := s.material.numbers(r)
	fields := []string{
		s.family.String(), strconv.FormatBool(what.final), r.String(), strconv.Itoa(first), strconv.Itoa(last),
		s.prompts.dialogue.setting(r.From, maxQuoteBytes),
	}
	if what.final && s.final.key != "" {
		fields = append(fields, s.final.key)
	}
	if what.final && s.final.keepsNotes {
		fields = append(fields, brevity)
	}
	for _, digest := range s.material.digests[r.From.Message:messagesEnd(r)] {
		fields = append(fields, string(digest[:]))
	}
	s.keys[what] = history.Sum(fields...)
	return s.keys[what]
}

// Add keeps a summary, in place of those that it was made from.
func (s *Summaries) Add(summary Summary) {
	summary.size = summarySize(s.material, summary.Text)
	s.discard(func(other Summary) bool {
		return summary.Range.From.Compare(other.Range.To) < 0 && other.Range.From.Compare(summary.Range.To) < 0
	})
	i, _ := slices.BinarySearchFunc(s.finished, summary, func(a, b Summary) int { return a.Range.From.Compare(b.Range.From) })
	s.finished = slices.Insert(s.finished, i, summary)
}

func (s *Summaries) discard(unwanted func(Summary) bool) {
	s.finished = slices.DeleteFunc(s.finished, unwanted)
}

// Count returns how many are finished and not yet merged.
func (s *Summaries) Count() int { return len(s.finished) }

// gaps returns the parts of r that no finished summary covers.
func (s *Summaries) gaps(r history.Range) (gaps []history.Range) {
	for _, summary := range s.finished {
		if r.From != summary.Range.From {
			gaps = append(gaps, history.Range{From: r.From, To: summary.Range.From})
		}
		r.From = summary.Range.To
	}
	if !r.Empty() {
		gaps = append(gaps, r)
	}
	return gaps
}
