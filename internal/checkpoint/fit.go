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

	// A shortened message keeps this much of its start, its end, and the
	// sentences between that lay down a rule.
	keepStart, keepEnd, keepRules = 240, 160, 2000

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
// loses files that were only read first. Of the words, repeats give way first,
// then the middles of long messages, and then whole messages by their rank.
func (p Pins) Fit(budget int, meter tokens.Meter) (Pins, Report) {
	words := weigh(p.Words, &meter)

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

	words.drop(repeated, budget)
	words.shorten(budget)
	for rank := paste; rank <= standing; rank++ {
		words.drop(rank, budget)
	}

	for _, w := range words.all {
		if w.dropped {
			report.TypedDropped++
			continue
		}
		fitted.Words = append(fitted.Words, w.Words)
		report.Typed++
		if w.Shortened {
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
		case later[w.Text]:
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
		later[w.Text] = true
		list.all[i] = entry
		list.tokens += entry.tokens
	}
	return list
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

// shorten cuts the middle out of long messages, longest first, while the list is over budget.
func (l *wordList) shorten(budget int) {
	for _, w := range l.largestFirst() {
		if w.dropped || !w.long || l.tokens <= budget {
			continue
		}
		if !w.Shortened {
			if text := shortened(w.Text); len(text) < len(w.Text) {
				cost := l.meter.Count(text) + elementTokens
				l.tokens += cost - w.tokens
				w.Words, w.tokens = Words{Text: text, Shortened: true}, cost
			}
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
