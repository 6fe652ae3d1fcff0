package checkpoint

import (
	"slices"

	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/internal/tokens"
	"github.com/compactx/compactx/internal/toolcall"
)

const (
	// A plan, or a skill, gets no more than this however much room there is. The
	// agent can have the rest again, and the record needs the room.
	maxPlanBytes, maxSkillBytes = 10_000, 2400
	// maxFilesRead is how many of the files that were only read are listed.
	maxFilesRead = 60

	sectionTokens = 12 // for the tags around a section
)

// A Report says what a checkpoint pins, and what gave way in making it.
type Report struct {
	Typed        int // messages
	Shortened    int // of those
	TypedDropped int
	Files        int
	FilesDropped int
}

// A Stock is all that could be pinned, weighed once so that many budgets can be tried.
type Stock struct {
	Pins
	weighed wordList
	meter   tokens.Meter
}

// Weigh returns p as a stock, by a copy of meter.
func (p Pins) Weigh(meter tokens.Meter) *Stock {
	stock := &Stock{Pins: p, meter: meter}
	stock.weighed = *weigh(p.Words, &stock.meter)
	return stock
}

// Fit returns as much of the stock as fits budget tokens.
//
// The user's words come first. The rest may take all that they leave, and a third
// of the budget in any case. Within that, running work and open tasks come before
// the files that were changed, those before the plan and the skills, and files that
// were only read come last.
func (s *Stock) Fit(budget int) (Pins, Report) {
	p, meter := s.Pins, s.meter
	words := s.weighed.clone(&meter)
	room := max(budget/3, budget-words.tokens)
	purse := purse{room, &meter}

	fitted := Pins{First: p.First, Last: p.Last}
	fitted.Running = newest(&purse, p.Running, Item.String)
	fitted.Tasks = purse.tasks(p.Tasks)
	if purse.pay(dirNote + string(p.Dir)) {
		fitted.Dir = p.Dir
	}
	var report Report
	list := func(use toolcall.Use, paths []string) {
		fitted.Files[use] = newest(&purse, paths, quotePath)
		report.Files += len(fitted.Files[use])
		report.FilesDropped += len(p.Files[use]) - len(fitted.Files[use])
	}
	reserved := 0 // so that a long list of files does not crowd these out
	if p.Plan.Text != "" || len(p.Skills) > 0 {
		reserved = purse.left / 2
	}
	purse.left -= reserved
	list(toolcall.Changed, p.Files[toolcall.Changed])
	list(toolcall.Removed, p.Files[toolcall.Removed])
	purse.left += reserved
	fitted.Plan, fitted.Skills = purse.notes(p.Plan, p.Skills)
	read := p.Files[toolcall.Read]
	list(toolcall.Read, read[max(0, len(read)-maxFilesRead):])

	fitted.Words = words.fit(budget - (room - purse.left))
	report.Typed, report.TypedDropped = len(fitted.Words), len(p.Words)-len(fitted.Words)
	for _, w := range fitted.Words {
		if w.Shortened {
			report.Shortened++
		}
	}
	fitted.WordsGone, fitted.FilesGone = p.WordsGone+report.TypedDropped, p.FilesGone+report.FilesDropped
	return fitted, report
}

// Tokens returns what p takes, by a copy of meter. It counts the user's words as
// Fit does, so that a budget of this size loses none of them.
func (p Pins) Tokens(meter tokens.Meter) int {
	words := weigh(p.Words, &meter)
	p.Words = nil
	return words.tokens + meter.Count(p.Sections())
}

func (item Item) String() string { return item.ID + ": " + item.Text }

// A purse holds the tokens that are left for the standing state.
type purse struct {
	left  int
	meter *tokens.Meter
}

// pay takes the cost of a line, unless there is not that much left.
func (p *purse) pay(line string) bool {
	cost := p.meter.Count(line) + 1
	if cost > p.left {
		return false
	}
	p.left -= cost
	return true
}

// newest returns the items at the end of a list that can be paid for.
func newest[T any](p *purse, items []T, line func(T) string) []T {
	if len(items) == 0 || p.left <= sectionTokens {
		return nil
	}
	p.left -= sectionTokens
	for i, item := range slices.Backward(items) {
		if !p.pay(line(item)) {
			return items[i+1:]
		}
	}
	return items
}

// tasks returns the open tasks and, while some are open, the latest that are done,
// which show how far the work has got. A list that is all done is of no more use.
func (p *purse) tasks(all []Item) []Item {
	const maxDone = 10
	done := slices.DeleteFunc(slices.Clone(all), func(item Item) bool { return !item.done() })
	if len(done) == len(all) {
		return nil
	}
	kept := newest(p, slices.DeleteFunc(slices.Clone(all), Item.done), Item.String)
	kept = slices.Concat(kept, newest(p, done[max(0, len(done)-maxDone):], Item.String))
	return slices.DeleteFunc(slices.Clone(all), func(item Item) bool { return !slices.Contains(kept, item) })
}

// notes gives the plan up to two thirds of what is left, and each skill half of
// what is left by then, the latest first.
func (p *purse) notes(plan Note, skills []Note) (Note, []Note) {
	plan = p.note(plan, maxPlanBytes, p.left*2/3)
	var kept []Note
	for _, skill := range slices.Backward(skills) {
		if skill = p.note(skill, maxSkillBytes, p.left/2); skill != (Note{}) {
			kept = append(kept, skill)
		}
	}
	slices.Reverse(kept)
	return plan, kept
}

// note returns n cut to so many bytes and tokens, or the zero Note if not even
// its name and number can be paid for.
func (p *purse) note(n Note, bytes, tokens int) Note {
	if n == (Note{}) {
		return n
	}
	n.Text = excerpt.Middle(n.Text, bytes, excerpt.Mark(n.Number))
	if cost := p.meter.Count(n.Text); cost > tokens {
		n.Text = excerpt.Middle(n.Text, len(n.Text)*tokens/cost*9/10, excerpt.Mark(n.Number))
	}
	if !p.pay(n.element(skillTag)) {
		return Note{}
	}
	return n
}
