package transcript

import (
	"iter"
	"sync"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/tokens"
)

// manyBytes is a history so long that its calls are too, and even out their errors.
const manyBytes = 8 << 20

// Measured is a list of messages whose every part has been priced once, so that
// any range of them weighs the same each time it is asked for.
type Measured struct {
	// Meter has learned the history's kinds of text, so it prices more of them cheaply.
	Meter tokens.Meter

	messages []history.Message
	parts    [][]measuredPart
	before   []int // before[i] is the tokens of messages[:i]
	bytes    int   // of all text, as JSON
	census   census
}

// A measuredPart is a part as a transcript shows it. Positions count its bytes.
type measuredPart struct {
	*history.Part
	tokens.Profile
	plain bool   // nothing in it has to be escaped
	lines *lines // of a call or a result, if it has a run
}

// Measure prices messages as a [history.Meter] does. Unless raw says that no
// transcript is to be written, it also readies them for that.
func Measure(messages []history.Message, raw bool) *Measured {
	m := &Measured{
		messages: messages,
		parts:    make([][]measuredPart, len(messages)),
		before:   make([]int, len(messages)+1),
	}
	textBytes := 0
	for i, message := range messages {
		m.parts[i] = make([]measuredPart, len(message.Parts))
		for j, part := range message.Parts {
			shown := &m.parts[i][j]
			shown.Part, textBytes = &message.Parts[j], textBytes+len(part.Text)
			if part.Kind == history.Call && !raw {
				shown.Part = new(part)
				shown.Text = unfold(part.Text)
			}
		}
	}
	m.Meter.Brief = textBytes > manyBytes
	var searching sync.WaitGroup
	if !raw {
		searching.Go(m.survey)
	}
	m.price()
	searching.Wait()
	return m
}

func (m *Measured) price() {
	var unfolded tokens.Meter
	for i, message := range m.messages {
		m.before[i+1] = m.before[i] + history.MessageTokens
		for j, part := range message.Parts {
			shown := &m.parts[i][j]
			shown.Profile = m.Meter.Profile(part.Text)
			count, bytes := shown.Between(0, len(part.Text))
			m.before[i+1] += count + part.FixedTokens()
			m.bytes += bytes
			if shown.Text != part.Text {
				shown.Profile = unfolded.Profile(shown.Text)
			}
		}
	}
}

// survey finds what every transcript would otherwise look for again.
func (m *Measured) survey() {
	var texts []*lines
	for _, parts := range m.parts {
		for j := range parts {
			part := &parts[j]
			part.plain = Escape(part.Text) == part.Text
			if part.Kind == history.Call || part.Kind == history.Result {
				if part.lines = splitLines(part.Text); part.lines != nil {
					texts = append(texts, part.lines)
				}
			}
		}
	}
	m.census = takeCensus(texts)
}

// linesOf returns the lines of a piece of a call or a result.
func (m *Measured) linesOf(piece Piece) *lines {
	part := &m.parts[piece.Message][piece.Part]
	if part.lines != nil && piece.End-piece.Byte < len(part.Text) {
		return splitLines(part.Text[piece.Byte:piece.End])
	}
	return part.lines
}

// Tokens returns the tokens of the messages from index from up to index to.
func (m *Measured) Tokens(from, to int) int { return m.before[to] - m.before[from] }

// BytesPerToken returns how loosely the messages' text is packed into tokens.
func (m *Measured) BytesPerToken() float64 {
	return float64(m.bytes) / float64(m.before[len(m.messages)])
}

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
			messages = append(messages, history.Message{Role: m.messages[piece.Message].Role, Number: m.messages[piece.Message].Number})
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
