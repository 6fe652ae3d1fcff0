package properties

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/compactx/compactx/properties/internal/author"
	"github.com/compactx/compactx/properties/internal/sim"
)

// scripts generates a world, a few runs of the engine that are each disturbed a
// few times, and then an end to the faults. Every line is valid wherever it
// stands, so a failing script shrinks by losing lines.
func scripts(formats *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		return sentence("route", routes.Draw(t, "route"), abilities.Draw(t, "abilities"), wordiness.Draw(t, "wordiness")) +
			sentence("history", formats.Draw(t, "format"), words(conversations.Draw(t, "turns"))) +
			settings.Draw(t, "settings") +
			strings.Join(rapid.SliceOfN(episodes, 1, 4).Draw(t, "episodes"), "") +
			"heal\n"
	})
}

// sentence makes a line of the words that are not empty.
func sentence(words ...string) string {
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ") + "\n"
}

func words(turns []author.Turn) string { return strings.Trim(fmt.Sprint(turns), "[]") }

var (
	routes = oneOf(odds[string]{
		{"-window=2000", 4}, {"-window=1200", 6}, {"-window=6000", 3}, {"-window=4000 -body=7000", 1},
		{"-window=4000 -real-window=1400", 2}, {"-window=2400 -tokenizer=160", 2}, {"-window=4000 -real-body=4000", 1},
		{"-window=6000 -per-minute=2000", 2}, {"-window=8000 -clips", 2},
	})
	abilities = oneOf(odds[string]{{"", 2}, {"-native", 3}, {"-images", 1}, {"-native -images", 2}})
	wordiness = oneOf(odds[string]{{"", 2}, {"-verbose", 1}})

	strategies    = oneOf(odds[string]{{"", 3}, {"-fold", 2}})
	budgets       = oneOf(odds[string]{{"", 8}, {"-calls=16", 2}, {"-calls=32", 3}, {"-calls=5", 1}, {"-calls=2", 1}})
	concurrencies = oneOf(odds[string]{{"", 3}, {"-concurrency=1", 1}, {"-concurrency=2", 1}})
	tails         = oneOf(odds[string]{{"", 6}, {"-keep=-1", 1}, {"-keep=600", 2}, {"-target=1000", 1}, {"-target=3000", 1}})
	steerings     = oneOf(odds[string]{{"", 5}, {"-notes", 1}, {"-directive=List-the-risks.", 1}, {"-focus=the-log", 1}})

	settings = rapid.Custom(func(t *rapid.T) string {
		return sentence("set", strategies.Draw(t, "strategy"), budgets.Draw(t, "budget"), concurrencies.Draw(t, "concurrency"),
			tails.Draw(t, "tail"), steerings.Draw(t, "steering"))
	})
)

// An episode is one run of the engine and what befalls it.
var episodes = rapid.Custom(func(t *rapid.T) string {
	return starts.Draw(t, "start") + "\n" + strings.Join(rapid.SliceOfN(moves, 1, 3).Draw(t, "moves"), "") + endings.Draw(t, "ending") +
		interludes.Draw(t, "interlude").Draw(t, "lines")
})

var starts = rapid.Custom(func(t *rapid.T) string { return kindsOfStart.Draw(t, "kind").Draw(t, "start") })

var kindsOfStart = oneOf(odds[*rapid.Generator[string]]{{commonStarts, 3}, {rareStarts, 1}})

var commonStarts = oneOf(odds[string]{
	{"compact", 50}, {"preview", 8}, {"summarise", 6}, {"compact -prepared", 5}, {"compact -consent=given", 10}, {"compact -divide", 3}, {"compact -single", 2},
	{"compact -proof=expiring", 2}, {"recover", 2}, {"sweep", 2}, {"plan", 1}, {"undo", 4}, {"compact\nfinish\nundo", 6},
})

// These lead to what chance alone would seldom reach.
var rareStarts = evenly([]string{
	"compact -calls=-1", "compact -window=0", "compact -target=250", "compact -target=450\nanswer -times=12 long",
	"compact\nanswer -times=12 endless", "compact -proof=expiring\nuntil snapshot\nwait 2s",
	"compact -proof=other-source", "compact -proof=other-account", "compact -consent=spent", "compact -consent=other-model",
	"append unfinished:1 say:15 say:15\ncompact -consent=given", "clear checkpoint:1 ask:30\nundo", "compact\nfinish\nedit -1\nundo",
	"compact\nuntil apply\nfail refused", "compact\nuntil apply\ncrash\nrecover\nuntil read\nnext\nfail garbled",
	"compact\nuntil snapshot\nrevoke", "compact\nuntil read\ncompact", "compact\nuntil snapshot\nfail lost", "compact\nuntil apply\nedit 0",
	"append tool:70 tool:70 tool:70 tool:70 tool:70 say:1\ncompact",
	"compact\nuntil wrote:finalize\nanswer ok\nuntil wrote:settle\nrevoke",
})

// A run that neither finishes nor crashes is the next one's rival.
var endings = oneOf(odds[string]{{"finish\n", 6}, {"crash\n", 3}, {"", 1}, {"lapse\n", 2}})

var interludes = oneOf(odds[*rapid.Generator[string]]{{rapid.Just(""), 9}, {appends, 9}, {rewrites, 2}, {settings, 1}})

var moves = rapid.Custom(func(t *rapid.T) string { return kindsOfMove.Draw(t, "move").Draw(t, "lines") })

var kindsOfMove = oneOf(odds[*rapid.Generator[string]]{
	{answers, 14}, {at(points, rapid.Just("")), 2}, {at(points, upsets), 7}, {at(points, appends), 2}, {at(points, rewrites), 3},
	{at(writes, faults), 6}, {at(rapid.Just("read"), rapid.Just("fail garbled\n")), 1}, {at(points, rapid.Just("fail panic\n")), 1},
})

// at runs to a point, and then has something happen.
func at(where, what *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string { return "until " + where.Draw(t, "point") + "\n" + what.Draw(t, "event") })
}

var writes = oneOf(odds[string]{
	{"apply", 6}, {"write:decide", 6}, {"write:applied", 4}, {"write:dispatch", 3}, {"write:settle", 3}, {"write:open", 2}, {"snapshot", 2},
	{"write:fail", 1}, {"write:segment", 1}, {"write:finalize", 1}, {"write:overflow", 1}, {"read", 2}, {"replaced", 1}, {"acquire", 1}, {"release", 1},
})

var points = rapid.Custom(func(t *rapid.T) string { return kindsOfPoint.Draw(t, "kind").Draw(t, "point") })

var kindsOfPoint = oneOf(odds[*rapid.Generator[string]]{{rapid.Just("call"), 2}, {writes, 4}, {oneOf(odds[string]{
	{"wrote:settle", 4}, {"wrote:dispatch", 3}, {"wrote:finalize", 3}, {"wrote:open", 1}, {"wrote:decide", 2}, {"wrote:applied", 1},
	{"wrote:finalize\nuntil snapshot", 3},
}), 4}})

var upsets = oneOf(odds[string]{
	{"cancel\n", 3}, {"revoke\n", 4}, {"revoke\nanswer regardless\n", 1}, {"cancel\nanswer regardless\n", 1}, {"crash\n", 3},
	{"lapse\n", 2}, {"lapse\ncompact\nfinish\n", 2}, {"lapse\nrecover\nuntil apply\nswitch\n", 1}, {"switch\n", 1},
	{"wait 3s\n", 3}, {"wait 10m\n", 1}, {"purge\n", 1}, {"outage\n", 1},
})

var faults = rapid.Custom(func(t *rapid.T) string {
	return "fail " + evenly(sim.Faults).Draw(t, "fault") + "\n" + aftermaths.Draw(t, "aftermath")
})

var aftermaths = oneOf(odds[string]{{"", 5}, {"outage\n", 2}, {"fail lost\n", 2}, {"fail garbled\n", 1}})

var appends = rapid.Custom(func(t *rapid.T) string {
	return sentence("append", words(rapid.SliceOfN(turns, 1, 4).Draw(t, "turns")))
})

var rewrites = oneOf(odds[string]{{"edit 0\n", 2}, {"edit 3\n", 3}, {"edit -1\n", 2}, {"edit head\n", 1}, {"clear ask:2\n", 1}})

var answers = rapid.Custom(func(t *rapid.T) string {
	return preludes.Draw(t, "prelude") + sentence("answer", repeats.Draw(t, "repeats"), replies.Draw(t, "reply"))
})

var (
	preludes = oneOf(odds[string]{{"", 3}, {"answer ok\n", 2}, {"until wrote:finalize\n", 2}})
	repeats  = oneOf(odds[string]{{"", 5}, {"-newest", 2}, {"-times=3", 2}, {"-times=12", 1}})
	replies  = func() *rapid.Generator[string] {
		all := append([]string{"ok", "long", "endless", "context-overflow", "rate-limited"}, sim.Answers...)
		all = append(all, slices.Sorted(maps.Keys(sim.NonSummaries))...)
		for _, code := range sim.Refusals {
			all = append(all, string(code))
		}
		return evenly(all)
	}()
)

func evenly(values []string) *rapid.Generator[string] {
	even := make(odds[string], len(values))
	for i, value := range values {
		even[i].value, even[i].weight = value, 1
	}
	return oneOf(even)
}
