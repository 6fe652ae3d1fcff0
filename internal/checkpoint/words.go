package checkpoint

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/tokens"
)

const (
	// longRunes is the length from which a message is taken for a paste.
	longRunes = 500

	// minKept is the least of a long message that is worth keeping, in bytes.
	minKept = 400

	elementTokens = 10 // for the label and the tags around a message
)

// fit returns as many of the words as fit budget tokens. Repeats give way first,
// then the middles of long messages, and then whole messages by their rank.
func (l *wordList) fit(budget int) (kept []Words) {
	l.drop(repeated, budget)
	l.shorten(budget)
	for r := paste; r <= standing; r++ {
		if r == ordinary && len(l.all) > 0 && l.all[0].long { // what the session is about is cut down, and not lost
			l.all[0].share = 1
			l.shorten(budget)
		}
		l.drop(r, budget)
	}
	for _, w := range l.all {
		if !w.dropped {
			kept = append(kept, w.Words)
		}
	}
	return kept
}

// A rank says how long a message holds out. The lowest gives way first.
type rank int

const (
	repeated rank = iota // the user typed it again later
	paste
	pasteWithRule
	routine // it was typed again but for its numbers, as in "go on with step 12"
	ordinary
	longOpening
	standing // a short message that opens the task or lays down a rule
)

type weighed struct {
	Words
	rank          rank
	tokens        int
	long, dropped bool
	share         int // of the room for long messages
}

type wordList struct {
	all    []*weighed
	tokens int
	meter  *tokens.Meter
}

func weigh(words []Words, meter *tokens.Meter) *wordList {
	list := &wordList{all: make([]*weighed, len(words)), meter: meter}
	later, laterWording := map[string]bool{}, map[string]bool{}
	for i, w := range slices.Backward(words) {
		entry := &weighed{Words: w, rank: ordinary, tokens: meter.Count(w.Text) + elementTokens}
		entry.long = w.Shortened || utf8.RuneCountInString(w.Text) >= longRunes
		switch {
		case later[w.Text] && i > 0:
			entry.rank = repeated
		case entry.long && i == 0:
			entry.rank = longOpening
		case entry.long:
			entry.rank = paste
		case i == 0 || excerpt.Rules.In(w.Text):
			entry.rank = standing
		default:
			wording := strings.Map(withoutDigits, w.Text)
			if laterWording[wording] {
				entry.rank = routine
			}
			laterWording[wording] = true
		}
		entry.share = 1
		switch i {
		case 0: // it is what the session is about
			entry.share = 6
		case len(words) - 1:
			entry.share = 3
		}
		later[w.Text] = true
		list.all[i] = entry
		list.tokens += entry.tokens
	}
	return list
}

// clone returns a list that can be cut down without changing l.
func (l *wordList) clone(meter *tokens.Meter) *wordList {
	c := &wordList{all: make([]*weighed, len(l.all)), tokens: l.tokens, meter: meter}
	for i, w := range l.all {
		c.all[i] = new(*w)
	}
	return c
}

func withoutDigits(r rune) rune {
	if '0' <= r && r <= '9' {
		return -1
	}
	return r
}

// largestFirst returns the messages, ties newest first.
func (l *wordList) largestFirst() []*weighed {
	order := slices.Clone(l.all)
	slices.Reverse(order)
	slices.SortStableFunc(order, func(a, b *weighed) int { return cmp.Compare(b.tokens, a.tokens) })
	return order
}

// shorten cuts the middles out of long messages until the list fits its budget,
// or until no more can be cut. All are cut to one ceiling, so that it is the
// longest that lose most.
func (l *wordList) shorten(budget int) {
	if l.tokens <= budget {
		return
	}
	long := slices.DeleteFunc(slices.Clone(l.all), func(w *weighed) bool { return w.dropped || !w.long })
	const mostBytesPerToken = 8
	ceiling := minKept + sort.Search(mostBytesPerToken*budget, func(above int) bool {
		tokens := l.tokens
		for _, w := range long {
			tokens -= (w.tokens - elementTokens) * max(0, len(w.Text)-w.share*(minKept+above)) / len(w.Text)
		}
		return tokens > budget*19/20 // cuts are not exact
	})
	for _, w := range long {
		if text := shortened(w.Words, w.share*ceiling); len(text) < len(w.Text) {
			cost := l.meter.Count(text) + elementTokens
			l.tokens += cost - w.tokens
			w.Text, w.Shortened, w.tokens = text, true, cost
		}
		if w.rank == paste && excerpt.Rules.In(w.Text) {
			w.rank = pasteWithRule
		}
	}
}

// drop leaves out messages of one rank while the list is over budget.
func (l *wordList) drop(r rank, budget int) {
	order := l.all
	if r == standing {
		order = l.largestFirst() // an old rule is no less binding than a new one
	}
	for _, w := range order {
		if w.rank == r && !w.dropped && l.tokens > budget {
			w.dropped = true
			l.tokens -= w.tokens
		}
	}
}

// ruleSearchBytes bounds the search of one paste for rules, at each end.
const ruleSearchBytes = 16 << 10

// shortened returns about n bytes of a long message: its start, its end, and the
// sentences between that lay down a rule, which may take half of it.
func shortened(w Words, n int) string {
	if len(w.Text) <= n {
		return w.Text
	}
	from, to := excerpt.Ends(w.Text, n/2)
	var rules []string
	room := n / 2
	for sentence := range excerpt.Sentences(excerpt.Trim(w.Text[from:to], ruleSearchBytes)) {
		if len(sentence) <= room && excerpt.Rules.In(sentence) {
			rules, room = append(rules, sentence), room-len(sentence)
		}
	}
	from, to = excerpt.Ends(w.Text, n/2+room)
	mark := excerpt.Mark(w.Number)
	between := []string{mark}
	for _, rule := range rules {
		if !strings.Contains(w.Text[:from], rule) && !strings.Contains(w.Text[to:], rule) {
			between = append(between, rule, mark)
		}
	}
	return excerpt.Around(w.Text, from, to, strings.Join(between, " "))
}
