package transcript

import (
	"iter"
	"sync"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
)

// longHistory is how many messages make it worth using a second core.
const longHistory = 2000

// Measured is a list of messages whose every part has been priced once, so that
// any range of them weighs the same each time it is asked for.
type Measured struct {
	// Meter has learned the history's kinds of text, so it prices more of them cheaply.
	Meter tokens.Meter

	messages []history.Message
	parts    [][]measuredPart
	before   []int // before[i] is the tokens of messages[:i]
}

// A measuredPart is a part as a transcript shows it. Positions count its bytes.
type measuredPart struct {
	*history.Part
	tokens.Profile
	lines *lines // once it has been searched for repeats
}

// Measure prices messages as a [history.Meter] does, and as a transcript shows
// them. If no transcript is to be written, raw saves some of that work.
func Measure(messages []history.Message, raw bool) *Measured {
	m := &Measured{
		messages: messages,
		parts:    make([][]measuredPart, len(messages)),
		before:   make([]int, len(messages)+1),
	}
	// A long history's halves are measured at once. The split depends on the
	// history alone, so the estimates are the same on every machine.
	half := len(messages)
	if len(messages) >= longHistory {
		half /= 2
	}
	var second sync.WaitGroup
	second.Go(func() { m.measure(new(tokens.Meter), half, len(messages), raw) })
	m.measure(&m.Meter, 0, half, raw)
	second.Wait()
	for i := range messages {
		m.before[i+1] += m.before[i]
	}
	return m
}

// measure prices the messages from index from up to index to, and leaves each
// one's tokens after it in m.before.
func (m *Measured) measure(meter *tokens.Meter, from, to int, raw bool) {
	var unfolded tokens.Meter
	for i := from; i < to; i++ {
		parts := m.messages[i].Parts
		m.parts[i], m.before[i+1] = make([]measuredPart, len(parts)), history.MessageTokens
		for j, part := range parts {
			shown := &m.parts[i][j]
			shown.Part, shown.Profile = &parts[j], meter.Profile(part.Text)
			m.before[i+1] += shown.Tokens() + part.FixedTokens()
			if part.Kind == history.Call && !raw {
				if text := unfold(part.Text); text != part.Text {
					shown.Part, shown.Profile = new(part), unfolded.Profile(text)
					shown.Text = text
				}
			}
		}
	}
}

// Tokens returns the tokens of the messages from index from up to index to.
func (m *Measured) Tokens(from, to int) int { return m.before[to] - m.before[from] }

// Part returns the profile of a part's text.
func (m *Measured) Part(message, part int) tokens.Profile { return m.parts[message][part].Profile }

// A Piece is the stretch of one part's text that lies in a range.
type Piece struct {
	history.Position // of its first byte
	End              int
}

// Pieces yields the parts in r, cut to it.
func (m *Measured) Pieces(r history.Range) iter.Seq2[Piece, *history.Part] {
	return func(yield func(Piece, *history.Part) bool) {
		for at := r.From; at.Compare(r.To) < 0; at = (history.Position{Message: at.Message + 1}) {
			parts := m.parts[at.Message]
			for ; at.Part < len(parts) && at.Compare(r.To) < 0; at.Part, at.Byte = at.Part+1, 0 {
				piece := Piece{at, len(parts[at.Part].Text)}
				if at.Message == r.To.Message && at.Part == r.To.Part {
					piece.End = r.To.Byte
				}
				if !yield(piece, parts[at.Part].Part) {
					return
				}
			}
		}
	}
}

// Slice returns the messages in r. The first and last may be pieces.
func (m *Measured) Slice(r history.Range) []history.Message {
	if Whole(r) {
		return m.messages[r.From.Message:r.To.Message]
	}
	var messages []history.Message
	for piece, part := range m.Pieces(r) {
		if messages == nil || piece.Part == 0 {
			messages = append(messages, history.Message{Role: m.messages[piece.Message].Role})
		}
		cut := *part
		cut.Text = part.Text[piece.Byte:piece.End]
		last := &messages[len(messages)-1]
		last.Parts = append(last.Parts, cut)
	}
	return messages
}

// Messages returns the range of the messages from index from up to index to.
func Messages(from, to int) history.Range {
	return history.Range{From: history.Position{Message: from}, To: history.Position{Message: to}}
}

// Whole reports whether r cuts no message.
func Whole(r history.Range) bool { return r == Messages(r.From.Message, r.To.Message) }
