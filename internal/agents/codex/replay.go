package codex

import "slices"

const (
	// maxUnsealedBytes bounds the raw items that stand in for encrypted summaries.
	maxUnsealedBytes = 32 << 20
	// earlyPromptBytes is about the 20,000 tokens of prompts that Codex keeps
	// before a summary that has no replacement history.
	earlyPromptBytes = 80_000
)

// withoutRollbacks takes out the turns that were rolled back, with whatever
// prepared each and any compaction since.
func withoutRollbacks(events []event) (kept []event) {
	var prompts []int // in kept
	for _, e := range events {
		if e.kind == added && e.items[0].class == prompt {
			prompts = append(prompts, len(kept))
		}
		if e.kind != rolledBack {
			kept = append(kept, e)
		} else if e.turns > 0 && len(prompts) > 0 {
			left := max(0, len(prompts)-e.turns)
			kept, prompts = kept[:turnStart(kept, prompts[left], left == 0)], prompts[:left]
		}
	}
	return kept
}

// turnStart returns the first event of the turn whose prompt is at the given
// place. What was injected before the first prompt belongs to no turn.
func turnStart(events []event, at int, first bool) int {
	if first {
		return at
	}
	start, inTurn := at, true
	for i, e := range slices.Backward(events[:at]) {
		switch {
		case e.kind == added && e.items[0].class != injected && e.items[0].class != preamble, e.kind != added && !inTurn:
			return start
		case e.kind == started:
			start, inTurn = i, false
		case e.kind == added && start == i+1:
			start = i
		}
	}
	return start
}

// A state is a thread after some of its events.
type state struct {
	sent []item
	// readable is sent, but with the raw items in place of an encrypted summary
	// of them. If some are gone, the summary stays, and the rest follow it.
	readable []item
	whole    bool   // nothing is missing before readable
	logged   []item // every item of the conversation, once
}

func (s *state) apply(e event) {
	items := slices.DeleteFunc(slices.Clone(e.items), func(it item) bool { return it.class == unsent })
	switch e.kind {
	case added:
		s.log(items)
		s.sent, s.readable = append(s.sent, items...), append(s.readable, items...)
	case compacted:
		if s.whole && len(s.logged) > 0 {
			s.numberCopies(items)
		} else {
			s.log(items) // they are all that is left of what came before
		}
		if e.early {
			items = append(recentPrompts(s.sent), items...)
		}
		s.sent, s.readable, s.whole = items, s.unseal(items), true
	}
}

// log gives items the next numbers.
func (s *state) log(items []item) {
	for i := range items {
		items[i].number = len(s.logged) + 1
		s.logged = append(s.logged, items[i])
	}
}

// numberCopies gives each item that a compaction kept the number of its
// original. Of those that are alike, it is the latest that are kept.
func (s *state) numberCopies(items []item) {
	numbers := map[uint64][]int{}
	for _, it := range s.readable {
		numbers[it.sum] = append(numbers[it.sum], it.number)
	}
	for i, it := range slices.Backward(items) {
		if alike := numbers[it.sum]; len(alike) > 0 {
			items[i].number, numbers[it.sum] = alike[len(alike)-1], alike[:len(alike)-1]
		}
	}
}

func recentPrompts(items []item) (prompts []item) {
	room := earlyPromptBytes
	for _, it := range slices.Backward(items) {
		if it.class == prompt && room > 0 {
			prompts, room = append(prompts, it), room-it.size
		}
	}
	slices.Reverse(prompts)
	return prompts
}

// unseal returns what is readable once items have replaced the history.
func (s *state) unseal(items []item) []item {
	at := slices.IndexFunc(items, func(it item) bool { return it.class == sealed })
	size, worked, known := 0, false, map[uint64]bool{}
	for _, it := range s.readable {
		size, worked, known[it.sum] = size+it.size, worked || it.class == produced || it.class == returned, true
	}
	// A summary that we kept in a tail stands for no more than it did before.
	if at < 0 || slices.ContainsFunc(items, func(it item) bool { return it.ours }) || !worked || size > maxUnsealedBytes {
		return slices.Clone(items)
	}
	// A kept prompt that the log lacks is an old one, or a shortened copy. Put
	// last, it would read as a new request.
	var before, after []item
	for _, it := range items {
		switch {
		case it.class == preamble:
		case it.class == prompt && !known[it.sum], it.class == sealed && !s.whole:
			before = append(before, it)
		case it.class != sealed && !known[it.sum]:
			after = append(after, it)
		}
	}
	return slices.Concat(items[:headLength(items)], before, s.readable[headLength(s.readable):], after)
}
