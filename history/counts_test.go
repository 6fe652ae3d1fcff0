package history

import (
	"slices"
	"testing"
)

// exchanges returns prompts and replies, estimated at 1,000 and 100 tokens, with the
// counts of a provider that has a head of 40,000 and counts half as much again.
// Each reply has so many tokens of hidden thinking.
func exchanges(n, thinking int) (h History, estimates []int) {
	size := 40_000
	for i := range n {
		h.Messages = append(h.Messages, Say(User, "q"), Message{Role: Assistant, Parts: []Part{{Kind: Reasoning, Bound: true}}})
		estimates = append(estimates, 1000, 100)
		h.Counts.Replies = append(h.Counts.Replies, Count{Start: 2*i + 1, End: 2*i + 2, Input: size + 1500, Output: 150 + thinking})
		size += 1650 + thinking
	}
	return h, estimates
}

func TestCountsRevealTheHeadTheRatioAndHiddenThinking(t *testing.T) {
	h, estimates := exchanges(5, 700)
	h.Messages = append(h.Messages, Say(User, "since"))
	s := h.Calibrate(0, append(estimates, 2000))
	if s.Head != 40_000 || s.Ratio != 1.5 || s.Total() != 40_000+5*2350+3000 || s.Messages[3] != 850 || s.Kept[3] != 150 {
		t.Errorf("%+v", s)
	}
}

func TestAnUnseenLumpStaysWhereItCame(t *testing.T) {
	h, estimates := exchanges(6, 0)
	for i := 3; i < 6; i++ {
		h.Counts.Replies[i].Input += 90_000
	}
	s := h.Calibrate(0, estimates)
	if s.Head != 40_000 || s.Ratio != 1.5 || sum(s.Kept[5:7]) != 91_650 || sum(s.Kept[7:]) != 3450 {
		t.Errorf("%+v", s)
	}
}

func TestWhatWasClearedComesOffTheOldestMessages(t *testing.T) {
	h, estimates := exchanges(6, 0)
	for i := 4; i < 6; i++ {
		h.Counts.Replies[i].Input -= 3300
	}
	s := h.Calibrate(0, estimates)
	if s.Total() != 40_000+4*1650 || sum(s.Messages[:4]) != 0 || sum(s.Messages[4:]) != 4*1650 {
		t.Errorf("%+v", s)
	}
}

func TestCountsThatDoNotGrowAreIgnored(t *testing.T) {
	h, estimates := exchanges(5, 0)
	for i := range h.Counts.Replies {
		h.Counts.Replies[i].Input = 900
	}
	if s := h.Calibrate(7, slices.Clone(estimates)); s.Counted || s.Head != 7 || !slices.Equal(s.Messages, estimates) {
		t.Errorf("%+v", s)
	}
}

func TestAnEarlierScaleServesUntilAReplyComes(t *testing.T) {
	h := History{Messages: make([]Message, 2), Counts: Counts{Earlier: Scale{Head: 40_000, Ratio: 1.5, Messages: []int{0, 70}}}}
	if total := h.Calibrate(0, []int{1000, 10}).Total(); total != 41_570 {
		t.Errorf("%d tokens", total)
	}
}

func TestWhatTheProviderDidOutweighsTheCatalogue(t *testing.T) {
	for name, c := range map[string]struct {
		window       int
		counts       Counts
		listed, want int
	}{
		"nothing else is known":     {0, Counts{Accepted: 150}, 200, 200},
		"it named a limit":          {300, Counts{}, 200, 300},
		"it refused less":           {199, Counts{Accepted: 198, Refused: 199}, 1000, 199},
		"it refused far more":       {900, Counts{Accepted: 50, Refused: 900}, 200, 200},
		"it has taken more":         {0, Counts{Accepted: 400}, 200, 0},
		"it took more, and refused": {900, Counts{Accepted: 400, Refused: 900}, 200, 900},
	} {
		if got := (History{Window: c.window, Counts: c.counts}).WindowOr(c.listed); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
