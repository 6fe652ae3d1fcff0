package checkpoint

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/tokens"
)

const (
	// longRunes is the length from which a message is taken for a paste.
	longRunes = 500
	// pasteBytes is the most of one paste that is pinned even when there is room.
	pasteBytes = 8 << 10

	// A shortened message keeps this much of its start, its end, and the
	// sentences between that lay down a rule.
	keepStart, keepEnd, keepRules = 240, 160, 400

	elementTokens = 6 // for the tags around a message
)

// A Report says what a checkpoint pins, and what gave way in making it.
type Report struct {
	Typed        int // messages
	Shortened    int // of those
	TypedDropped int
	Files        int
	FilesDropped int
}

// Fit returns as much of p as fits budget tokens, by a copy of meter.
//
// The ledger may take a third of the budget, or all that the words leave, and
// loses files that were only read first. The words give way in this order:
// repeats, the middles of long messages, what is left of long messages, short
// messages oldest first, and last those that open the task or lay down a rule.
func (p Pins) Fit(budget int, meter tokens.Meter) (Pins, Report) {
	words := weigh(p.Words, &meter)
	words.shorten(func(w *weighed) bool { return len(w.Text) > pasteBytes })

	room := max(budget/3, budget-words.tokens)
	left := room
	var fitted Pins
	var report Report
	for use, paths := range p.Files {
		fitted.Files[use] = newest(paths, &left, &meter)
		report.Files += len(fitted.Files[use])
		report.FilesDropped += len(paths) - len(fitted.Files[use])
	}
	budget -= room - left

	over := func(*weighed) bool { return words.tokens > budget }
	words.drop(repeated, over)
	words.shorten(over)
	for rank := paste; rank <= standing; rank++ {
		words.drop(rank, over)
	}

	for _, w := range words.all {
		if w.dropped {
			report.TypedDropped++
			continue
		}
		fitted.Words = append(fitted.Words, w.Words)
		if report.Typed++; w.Shortened {
			report.Shortened++
		}
	}
	fitted.WordsGone, fitted.FilesGone = p.WordsGone+report.TypedDropped, p.FilesGone+report.FilesDropped
	return fitted, report
}

// newest returns the paths at the end of the list that fit, and charges them to left.
func newest(paths []string, left *int, meter *tokens.Meter) []string {
	for i, path := range slices.Backward(paths) {
		cost := meter.Count(path) + 1
		if cost > *left {
			return paths[i+1:]
		}
		*left -= cost
	}
	return paths
}

// A rank says how long a message holds out. The lowest gives way first.
type rank int

const (
	repeated rank = iota // the user typed it again later
	paste
	ordinary
	pasteWithRule
	standing
)

type weighed struct {
	Words
	rank    rank
	tokens  int
	dropped bool
}

type wordList struct {
	all    []*weighed
	tokens int
	meter  *tokens.Meter
}

func weigh(words []Words, meter *tokens.Meter) *wordList {
	list := &wordList{all: make([]*weighed, len(words)), meter: meter}
	later := map[string]bool{}
	for i, w := range slices.Backward(words) {
		entry := &weighed{Words: w, tokens: meter.Count(w.Text) + elementTokens}
		long := w.Shortened || utf8.RuneCountInString(w.Text) >= longRunes
		switch {
		case later[w.Text]:
			entry.rank = repeated
		case long && i == 0:
			entry.rank = pasteWithRule
		case long:
			entry.rank = paste
		case i == 0 || excerpt.Rules.In(w.Text):
			entry.rank = standing
		default:
			entry.rank = ordinary
		}
		later[w.Text] = true
		list.all[i] = entry
		list.tokens += entry.tokens
	}
	return list
}

// largestFirst returns the messages that are left, ties newest first.
func (l *wordList) largestFirst() []*weighed {
	order := slices.Clone(l.all)
	slices.Reverse(order)
	slices.SortStableFunc(order, func(a, b *weighed) int { return cmp.Compare(b.tokens, a.tokens) })
	return order
}

// shorten cuts the middle out of long messages, longest first, where needed says so.
func (l *wordList) shorten(needed func(*weighed) bool) {
	for _, w := range l.largestFirst() {
		if w.dropped || w.rank != paste && w.rank != pasteWithRule || !needed(w) {
			continue
		}
		if !w.Shortened {
			if text := shortened(w.Text); len(text) < len(w.Text) {
				cost := l.meter.Count(text) + elementTokens
				l.tokens += cost - w.tokens
				w.Words, w.tokens = Words{Text: text, Shortened: true}, cost
			}
		}
		if excerpt.Rules.In(w.Text) {
			w.rank = pasteWithRule
		}
	}
}

// drop leaves out messages of one rank while needed says so.
func (l *wordList) drop(r rank, needed func(*weighed) bool) {
	order := l.all
	if r == standing {
		order = l.largestFirst() // an old rule is no less binding than a new one
	}
	for _, w := range order {
		if w.rank == r && !w.dropped && needed(w) {
			w.dropped = true
			l.tokens -= w.tokens
		}
	}
}

// ruleSearchBytes bounds the search of one paste for rules, at each end.
const ruleSearchBytes = 16 << 10

func shortened(text string) string {
	start := excerpt.Cut(text, keepStart)
	end := max(start, excerpt.Cut(text, max(0, len(text)-keepEnd)), excerpt.RuneStart(text, max(0, len(text)-2*keepEnd)))
	middle := text[start:end]
	if len(middle) > 2*ruleSearchBytes {
		middle = middle[:ruleSearchBytes] + "\n" + middle[len(middle)-ruleSearchBytes:]
	}
	pieces, room := []string{strings.TrimSpace(text[:start])}, keepRules
	for sentence := range excerpt.Sentences(middle) {
		if len(sentence) <= room && excerpt.Rules.In(sentence) {
			pieces, room = append(pieces, sentence), room-len(sentence)
		}
	}
	return strings.Join(append(pieces, strings.TrimSpace(text[end:])), " […] ")
}
