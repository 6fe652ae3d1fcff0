package extractive

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/internal/excerpt"
)

// A record is fitted to its budget by one number, the level. Each half of an entry
// is allowed level × worth × freshness bytes. It is quoted whole if it is within
// that, cut to it if not, and left out if that is too little to say anything. The
// level is the highest at which the whole fits.
const (
	// leastBytes is the smallest allowance that says anything.
	leastBytes = 90
	// labelBytes is about what an entry's number, label and marks take.
	labelBytes = 24

	// An entry's age is how much has been said and done since, in bytes, where no
	// one entry counts for more than agingBytes. Its freshness is down to a quarter
	// at an age of ageScale times the budget.
	agingBytes, ageScale = 600, 4

	// The last answer says where the work stands, and a focus is what the user asked to have kept.
	lastAnswerBoost, focusBoost = 3, 4

	// bytesPerToken is a first guess, which measuring the record corrects.
	bytesPerToken = 3.6
)

// A bid is an entry's claim on the room.
type bid struct {
	*entry
	worth worth // with its freshness
	least int   // bytes of its head, if it is quoted at all
}

// write returns the record in at most budget tokens.
func (r *record) write(budget int, focus string) string {
	bids := r.bids(float64(budget)*bytesPerToken, focus)
	used := usedNames(r.entries)
	var best string
	bytes := float64(budget) * bytesPerToken
	for try := 0; bytes >= 1; try++ {
		level, whole := highestLevel(bids, int(bytes*(1-namesShare)))
		text := render(bids, level)
		text += used.missingFrom(text, int(max(bytes*namesShare, min(bytes*spareShare, bytes-float64(len(text))))))
		tokens := new(history.Meter).Text(text)
		if tokens <= budget && len(text) > len(best) {
			best = text
		}
		if best != "" && (tokens <= budget && (whole || tokens > budget*97/100) || try >= 3) {
			return best
		}
		bytes *= min(2, 0.985*float64(budget)/float64(tokens))
	}
	return checkpoint.RecordPreface
}

// bids weighs the entries for a record of so many bytes.
func (r *record) bids(bytes float64, focus string) []bid {
	focused := excerpt.NewCues(slices.DeleteFunc(strings.Fields(strings.ToLower(focus)), func(word string) bool { return len(word) < 4 })...)
	bids := make([]bid, 0, len(r.entries))
	age, answered := 0, false
	for _, e := range slices.Backward(r.entries) {
		boost := math.Pow(1+float64(age)/(ageScale*bytes), -2)
		if e.kind == answer && !answered {
			boost, answered = boost*lastAnswerBoost, true
		}
		if e.body == "" && boost > 0.01 {
			e.body = e.change.Diff()
		}
		if focus != "" && (focused.In(e.head) || focused.In(e.body)) {
			boost = focusBoost
		}
		for _, finding := range slices.Backward(e.findings) {
			bids = append(bids, finding.bid(boost))
		}
		bids = append(bids, e.bid(boost))
		age += min(agingBytes, labelBytes+len(e.head)+len(e.body))
	}
	slices.Reverse(bids)
	return bids
}

func (e *entry) bid(boost float64) bid {
	w := e.worth()
	return bid{e, worth{w.head * boost, w.body * boost}, e.leastHead()}
}

// allowances returns the bytes that the two halves of an entry may take at a level.
// An entry whose body is quoted always has a head.
func (b bid) allowances(level float64) (head, body int) {
	head, body = int(min(level*b.worth.head, math.MaxInt32)), int(min(level*b.worth.body, math.MaxInt32))
	if body < leastBytes || b.body == "" {
		body = 0
	}
	if head < leastBytes && body == 0 {
		return 0, 0
	}
	return max(head, b.least), body
}

// highestLevel returns the level at which the record takes about so many bytes,
// and reports whether nothing need be cut at all.
func highestLevel(bids []bid, bytes int) (level float64, whole bool) {
	const steps, stepsPerDoubling = 4096, 128
	levelAt := func(step int) float64 { return math.Exp2(float64(step)/stepsPerDoubling) - 1 }
	step := sort.Search(steps, func(step int) bool {
		total, level := len(checkpoint.RecordPreface), levelAt(step)
		for _, b := range bids {
			if head, body := b.allowances(level); head > 0 {
				total += labelBytes + len(b.status) + min(head, len(b.head)) + min(body, len(b.body))
			}
		}
		return total > bytes
	})
	return levelAt(max(0, step-1)), step == steps
}

func render(bids []bid, level float64) string {
	lines := []string{checkpoint.RecordPreface}
	var skipped []*entry // since the last that was written, leaving out those that changed nothing
	for _, b := range bids {
		head, body := b.allowances(level)
		if head == 0 {
			if b.kind != remark && b.kind != looked && b.kind != names && !b.superseded && !b.spare {
				skipped = append(skipped, b.entry)
			}
			continue
		}
		lines, skipped = append(lines, gapOf(skipped)...), nil
		quoted := ""
		if body > 0 {
			quoted = b.cutBody(body)
		}
		lines = append(lines, b.text(b.cutHead(head), quoted))
	}
	if len(lines) > 1 {
		lines = append(lines, gapOf(skipped)...)
	}
	return strings.Join(lines, "\n")
}

// gapOf returns the entry that stands for a run of those that were left out.
func gapOf(skipped []*entry) []string {
	steps, last := 0, 0
	for _, e := range skipped {
		count, to := 1, e.number
		if e.kind == gap {
			_, _ = fmt.Sscanf(e.head, gapFormat, &count, &to) // what does not read counts as one
		}
		steps, last = steps+count, max(last, to)
	}
	if steps < leastGap {
		return nil
	}
	e := entry{number: skipped[0].number, kind: gap}
	return []string{e.text(fmt.Sprintf(gapFormat, steps, last), "")}
}

// A gap of fewer than leastGap steps is not worth the room that it takes to say so.
const gapFormat, leastGap = "%d steps, to #%d", 3
