// Package recall finds the messages that checkpoints replaced, by their words or
// by the numbers that a checkpoint cites.
package recall

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/story"
)

const (
	defaultLimit    = 5
	defaultMaxBytes = 4 << 10
	maxLimit        = 100
	maxQueryBytes   = 4 << 10
	maxTerms        = 32

	// candidates is how many messages are held for each one returned. How much a
	// term counts is known only at the end, and memory must not grow with the log.
	candidates = 40
)

// An Archive has replaced messages. Every txn.Archive is one.
type Archive interface {
	Replaced(ctx context.Context, visit func(history.Message)) error
}

// Options bound a search. The zero value is ready to use.
type Options struct {
	Limit    int // messages to return: 5 unless set, at most 100
	MaxBytes int // of each one's text, taken from around the match: 4,096 unless set
}

// A Hit is a replaced message that matches.
type Hit struct {
	Index  int          `json:"index"`  // among the replaced messages, from 0
	Number int          `json:"number"` // by which checkpoints cite it; 0 for one that is itself a checkpoint
	Role   history.Role `json:"role"`
	Exact  bool         `json:"exact"` // it holds the query as a whole, not only words of it
	Score  float64      `json:"score"`
	Text   string       `json:"text"`
	Cut    bool         `json:"cut"` // Text is not all of the message
	// Text is the bytes from Offset on, of a message that has Bytes in all.
	Offset int `json:"offset"`
	Bytes  int `json:"bytes"`

	// Message is the original, whole.
	Message history.Message `json:"-"`

	counts []int // of each term
	length int
}

// Search returns the replaced messages that best match query, best first. It
// ignores case. Messages that hold the whole query come first, and the rest are
// ranked by BM25 on its words, which match inside longer words too.
func Search(ctx context.Context, archive Archive, query string, opts Options) ([]Hit, error) {
	phrase := strings.ToLower(strings.TrimSpace(query))
	if phrase == "" || len(query) > maxQueryBytes || opts.Limit < 0 || opts.Limit > maxLimit || opts.MaxBytes < 0 {
		return nil, diag.New(diag.InvalidOption, "a query has 1 to %d bytes, and a search returns at most %d messages", maxQueryBytes, maxLimit)
	}
	s := search{phrase: phrase, terms: terms(phrase), limit: cmp.Or(opts.Limit, defaultLimit)}
	s.holding = make([]int, len(s.terms))
	if err := archive.Replaced(ctx, s.visit); err != nil {
		return nil, diag.Or(err, diag.SourceUnreadable)
	}
	s.rank(s.limit)
	for i := range s.hits {
		s.quote(&s.hits[i], cmp.Or(opts.MaxBytes, defaultMaxBytes))
	}
	return s.hits, nil
}

func terms(phrase string) []string {
	words := strings.FieldsFunc(phrase, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	slices.SortFunc(words, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	words = slices.Compact(words)
	return words[:min(len(words), maxTerms)]
}

type search struct {
	phrase string
	terms  []string
	limit  int

	numbers         story.Numberer
	messages, bytes int
	holding         []int // for each term, the messages that hold it
	hits            []Hit
}

func (s *search) visit(m history.Message) {
	lower := strings.ToLower(text(m))
	hit := Hit{Index: s.messages, Number: s.numbers.Number(m), Role: m.Role, Message: m, length: len(lower), counts: make([]int, len(s.terms))}
	s.messages, s.bytes = s.messages+1, s.bytes+len(lower)
	hit.Exact = strings.Contains(lower, s.phrase)
	matches := hit.Exact
	for i, term := range s.terms {
		if hit.counts[i] = strings.Count(lower, term); hit.counts[i] > 0 {
			s.holding[i]++
			matches = true
		}
	}
	if matches {
		if s.hits = append(s.hits, hit); len(s.hits) == 2*candidates*s.limit {
			s.rank(candidates * s.limit)
		}
	}
}

// rank keeps the best hits by what is known so far.
func (s *search) rank(keep int) {
	const saturation, lengthWeight = 1.2, 0.75
	for i := range s.hits {
		hit := &s.hits[i]
		norm := 1 - lengthWeight + lengthWeight*float64(hit.length*s.messages)/float64(s.bytes)
		hit.Score = 0
		for t, count := range hit.counts {
			hit.Score += s.rarity(t) * float64(count) * (saturation + 1) / (float64(count) + saturation*norm)
		}
	}
	slices.SortFunc(s.hits, func(a, b Hit) int {
		if a.Exact != b.Exact {
			if a.Exact {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(b.Score, a.Score), b.Index-a.Index)
	})
	s.hits = slices.Delete(s.hits, min(keep, len(s.hits)), len(s.hits))
}

func (s *search) rarity(term int) float64 {
	return math.Log(1 + (float64(s.messages-s.holding[term])+0.5)/(float64(s.holding[term])+0.5))
}

// quote fills in the text around the query, or around its rarest word.
func (s *search) quote(hit *Hit, maxBytes int) {
	whole := text(hit.Message)
	sought, rarest := s.phrase, 0.0
	for t, count := range hit.counts {
		if !hit.Exact && count > 0 && s.rarity(t) > rarest {
			sought, rarest = s.terms[t], s.rarity(t)
		}
	}
	centre := indexFold(whole, sought) + len(sought)/2
	hit.show(whole, max(0, min(centre-maxBytes/2, len(whole)-maxBytes)), maxBytes)
}

// show fills in up to maxBytes of a message's text, from about the given offset.
func (hit *Hit) show(whole string, offset, maxBytes int) {
	hit.Offset, hit.Bytes = excerpt.RuneStart(whole, min(offset, len(whole))), len(whole)
	hit.Text = whole[hit.Offset:excerpt.RuneStart(whole, hit.Offset+min(maxBytes, len(whole)))]
	hit.Cut = len(hit.Text) < len(whole)
}

// indexFold returns where text holds lower. Lowering can change how many bytes
// a rune takes, so the place is carried over in runes.
func indexFold(text, lower string) int {
	lowered := strings.ToLower(text)
	runes := utf8.RuneCountInString(lowered[:max(0, strings.Index(lowered, lower))])
	for offset := range text {
		runes--
		if runes < 0 {
			return offset
		}
	}
	return 0
}

// text returns all that is readable in a message.
func text(m history.Message) string {
	var texts []string
	for _, part := range m.Parts {
		if part.Kind == history.Call {
			texts = append(texts, part.Name+" "+part.Text)
		} else if part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}
