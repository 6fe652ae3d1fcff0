package history

import (
	"cmp"
	"math"
	"slices"

	"github.com/compactx/compactx/internal/tokens"
)

// Counts are what a provider has said of the size of a conversation, in its own
// tokens. They reveal what no text shows: a system prompt and tools that the source
// does not hold, another tokenizer, and hidden thinking.
type Counts struct {
	// Replies are in order, and all since the messages were last rewritten.
	Replies []Count
	// Earlier is what was known before that. It serves until there is a reply.
	Earlier Scale
	// UsualHead is set if the source lacks the first messages that were counted.
	// No count tells those from the head, so the head is taken to be no larger than this.
	UsualHead int

	Accepted int // the largest request that the model has taken
	Refused  int // about the size that it called too long, if it named no limit
}

// A Count is the usage that came with a reply.
type Count struct {
	Start, End int // the reply is Messages[Start:End]
	Input      int // the head and Messages[:Start], cached or not
	Output     int // the reply, with its thinking
}

// A Scale says how a provider counts a history. The zero value says nothing.
type Scale struct {
	Head  int     // the system prompt and tools, shown or not
	Ratio float64 // its tokens for each one that a [Meter] estimates
	// Messages has the size of each message, or 0 where it is not known.
	Messages []int
}

// Sizes are those of a history and its messages, as its provider counts.
type Sizes struct {
	Scale
	// Counted is false if they are only a [Meter]'s estimates.
	Counted bool
	// Kept has each message's size after a checkpoint, which takes out the
	// hidden thinking that is Bound.
	Kept []int
}

// Total returns the size of the whole history.
func (s Sizes) Total() int { return s.Head + sum(s.Messages) }

// WindowOr returns the window of h, given the one that a catalogue lists for its
// model, or 0. What the provider has done outweighs what is listed.
func (h History) WindowOr(listed int) int {
	switch {
	case listed == 0, listed < h.Counts.Accepted:
		return h.Window
	case h.Window == 0:
		return listed
	case h.Window == h.Counts.Refused: // the window is no larger, but may be smaller
		return min(h.Window, listed)
	}
	return h.Window
}

// Sizes measures h.
func (h History) Sizes() Sizes {
	var meter Meter
	estimates := make([]int, len(h.Messages))
	for i, m := range h.Messages {
		estimates[i] = meter.Message(m)
	}
	return h.Calibrate(new(Meter).Head(h), estimates)
}

// Calibrate is [History.Sizes] for a caller that has a [Meter]'s estimates of the
// head and of each message. It takes the slice over.
//
// Two counts in a row differ by the size of the messages between them. Those
// steps give the ratio, the first count gives the head, and the last gives the total.
func (h History) Calibrate(head int, estimates []int) Sizes {
	ignored, _ := h.Superseded()
	clear(estimates[:ignored])
	replies, earlier := h.Counts.Replies, h.Counts.Earlier
	ratio, credible := learnRatio(replies, estimates)
	if !credible && earlier.Ratio == 0 {
		return Sizes{Scale: Scale{head, 1, estimates}, Kept: estimates}
	}
	if !credible {
		ratio = tokens.Ratio(earlier.Ratio)
	}
	s := Sizes{Scale: Scale{ratio.Theirs(head), float64(ratio), make([]int, len(estimates))}, Counted: true}
	for i, estimate := range estimates {
		s.Messages[i] = ratio.Theirs(estimate)
	}
	if credible {
		s.fitHead(h.Counts)
		s.fit(replies, h.Messages)
		return s
	}
	for i, size := range earlier.Messages[:min(len(earlier.Messages), len(estimates))] {
		s.Messages[i] = cmp.Or(size, s.Messages[i])
	}
	s.Head, s.Kept = earlier.Head, s.Messages
	return s
}

// leastStep is the least text that says more of a tokenizer than of the framing around it.
const leastStep = 200

// learnRatio returns the median ratio of the steps, each weighed by its text. A
// median ignores the steps in which something unseen came or went. Counts that do
// not grow with the text are not credible: some relays make them up.
func learnRatio(replies []Count, estimates []int) (_ tokens.Ratio, credible bool) {
	if len(replies) == 0 {
		return 0, false
	}
	type step struct{ counted, estimated int }
	var steps []step
	weight := 0
	for i, next := range replies[1:] {
		c := replies[i]
		s := step{next.Input - c.Input, sum(estimates[c.Start:next.Start])}
		// Leave out the reply, whose thinking may be hidden, unless its count
		// was logged before it had finished.
		if reply := sum(estimates[c.Start:c.End]); c.Output >= reply/2 {
			s = step{s.counted - c.Output, s.estimated - reply}
		}
		if s.estimated >= leastStep {
			steps, weight = append(steps, s), weight+s.estimated
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.counted*b.estimated, b.counted*a.estimated) })
	seen := 0
	for _, s := range steps {
		if seen += s.estimated; 2*seen >= weight {
			return tokens.Observed(s.counted, s.estimated), 2*s.counted >= s.estimated
		}
	}
	return 1, 2*replies[0].Input >= sum(estimates[:replies[0].Start])
}

// fitHead gives the head what the first count has beyond its messages.
func (s *Sizes) fitHead(c Counts) {
	first := c.Replies[0]
	hidden := first.Input - sum(s.Messages[:first.Start])
	if c.UsualHead > 0 || first.Start == 0 { // no conversation starts with a reply
		hidden = min(hidden, c.UsualHead)
	}
	s.Head = max(hidden, min(s.Head, first.Input))
}

// fit makes the sizes of the messages agree with the counts.
func (s *Sizes) fit(replies []Count, messages []Message) {
	total, bound := 0, make([]int, len(messages))
	for i, c := range replies {
		reply, end := sum(s.Messages[c.Start:c.End]), len(messages)
		switch {
		case i+1 < len(replies):
			end, total = replies[i+1].Start, replies[i+1].Input
		case c.End < end:
			total = c.Input + max(c.Output, reply) + sum(s.Messages[c.End:])
		default:
			total = c.Input + c.Output
		}
		step, grown := s.Messages[c.Start:end], total-c.Input
		if thinking := min(c.Output-reply, grown-sum(step)); thinking > 0 && len(step) > 0 {
			step[0] += thinking
			if slices.ContainsFunc(messages[c.Start].Parts, isBound) {
				bound[c.Start] = thinking
			}
		}
		if grown > 0 { // or else it is older messages that have shrunk
			stretch(step, grown)
		}
	}
	s.settle(total)
	s.Kept = make([]int, len(messages))
	for i, size := range s.Messages {
		s.Kept[i] = size - min(size, bound[i])
	}
}

// stretch scales sizes so that they add up to total.
func stretch(sizes []int, total int) {
	whole, seen, given := float64(max(1, sum(sizes))), 0, 0
	for i, size := range sizes {
		seen += size
		sizes[i] = int(math.Round(float64(seen)/whole*float64(total))) - given
		given += sizes[i]
	}
}

// settle makes the sizes add up to total. The oldest messages take the difference,
// since those are the ones that an agent clears or has summarised out of sight.
func (s *Sizes) settle(total int) {
	if len(s.Messages) == 0 {
		return
	}
	s.Head = min(s.Head, total)
	left := total - s.Head
	for i, size := range slices.Backward(s.Messages) {
		s.Messages[i] = min(size, left)
		left -= s.Messages[i]
	}
	s.Messages[0] += left
}

func sum(sizes []int) (total int) {
	for _, size := range sizes {
		total += size
	}
	return total
}
