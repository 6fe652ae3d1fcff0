package properties

import (
	"pgregory.net/rapid"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/properties/internal/author"
)

// Histories generates conversations of some hundreds to some thousands of
// tokens, in each provider's format and in none. They hold what real logs do:
// parallel, unanswered and reused calls, results with no call, giant units,
// images, reasoning, CJK text and earlier checkpoints.
func Histories() *rapid.Generator[history.History] {
	return rapid.Custom(func(t *rapid.T) history.History {
		return HistoriesIn(author.Formats[formats.Draw(t, "format")]).Draw(t, "history")
	})
}

// HistoriesIn is [Histories] in one format: nil, or that of package openai,
// responses or anthropic.
func HistoriesIn(format history.Format) *rapid.Generator[history.History] {
	return rapid.Map(conversations, func(turns []author.Turn) history.History {
		return (&author.Author{Format: format}).History(turns...)
	})
}

// Turns generates a few messages to append to a history in the given format.
func Turns(format history.Format) *rapid.Generator[[]history.Message] {
	return rapid.Custom(func(t *rapid.T) []history.Message {
		a := author.Author{Format: format, Facts: 1000 * rapid.IntRange(1, 1000).Draw(t, "facts")}
		return a.Write(turns.Draw(t, "turn"))
	})
}

var formats = oneOf(odds[string]{{"parts", 1}, {"openai", 1}, {"responses", 2}, {"anthropic", 1}})

var turns = rapid.Custom(func(t *rapid.T) author.Turn {
	return author.Turn{Kind: kinds.Draw(t, "kind"), Lines: lengths.Draw(t, "lines")}
})

var kinds = oneOf(odds[string]{
	{"say", 12}, {"ask", 14}, {"tool", 22}, {"parallel", 8}, {"reused", 5}, {"think", 7}, {"sealed", 7},
	{"cjk", 4}, {"repeat", 4}, {"forged", 2}, {"open", 3}, {"result", 3}, {"unanswered", 2}, {"late", 1}, {"twice", 1},
	{"image", 1}, {"screenshot", 1}, {"attachment", 1}, {"unfinished", 1}, {"sealed-summary", 1},
})

var lengths = oneOf(odds[int]{{1, 5}, {3, 5}, {6, 6}, {10, 6}, {15, 5}, {23, 2}, {70, 1}})

var conversations = rapid.Custom(func(t *rapid.T) []author.Turn {
	first := author.Turn{Kind: openings.Draw(t, "opening"), Lines: rapid.IntRange(1, 6).Draw(t, "lines")}
	return append([]author.Turn{first}, rapid.SliceOfN(turns, 3, 16).Draw(t, "turns")...)
})

var openings = oneOf(odds[string]{{"ask", 12}, {"checkpoint", 3}, {"result", 1}})

// odds are values, the plainest first, each with how often it is drawn.
type odds[T any] []struct {
	value  T
	weight int
}

// oneOf draws by the odds and shrinks towards the first value. It builds on
// coins, as rapid's numbers lean to their ends and would starve the middle.
func oneOf[T any](choices odds[T]) *rapid.Generator[T] {
	const coins = 10
	coin, total := rapid.Bool(), 0
	for _, c := range choices {
		total += c.weight
	}
	return rapid.Custom(func(t *rapid.T) T {
		n := 0
		for range coins {
			n <<= 1
			if coin.Draw(t, "coin") {
				n++
			}
		}
		i := 0
		for n = n * total >> coins; n >= choices[i].weight; i++ {
			n -= choices[i].weight
		}
		return choices[i].value
	})
}
