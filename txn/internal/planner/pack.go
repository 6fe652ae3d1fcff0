package planner

import (
	"sort"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A segment is a range with what it weighs in a call of its own.
type segment struct {
	history.Range
	size guard.Size
}

// A scale weighs a segment as it grows. Weights do not simply add up, because
// lines that repeat within a call are sent once.
type scale struct {
	*Planner
	segment
	writer   *transcript.Writer
	replayed guard.Size // where the segment may be replayed
}

func (p *Planner) newScale(from history.Position) *scale {
	return &scale{
		Planner: p,
		segment: segment{Range: history.Range{From: from, To: from}},
		writer:  transcript.NewWriter(p.measured, p.transcriptOptions(false), nil),
	}
}

// add extends the segment to the end of a unit.
func (s *scale) add(to history.Position) {
	s.writer.Write(history.Range{From: s.To, To: to})
	if s.sealed && s.between(s.From) {
		s.replayed = s.replayed.Plus(s.replaySize(s.To.Message, to.Message))
	}
	s.To = to
	s.size = guard.Size{Tokens: max(s.writer.Size.Tokens, s.replayed.Tokens), Bytes: max(s.writer.Size.Bytes, s.replayed.Bytes)}
}

// weigh returns the segment of all of r.
func (p *Planner) weigh(r history.Range) segment {
	s := p.newScale(r.From)
	s.add(r.To)
	return s.segment
}

// unitEnd returns the end of the unit at a position, or of r if that comes first.
func (p *Planner) unitEnd(at history.Position, r history.Range) history.Position {
	end := history.Position{Message: p.units[p.unitAt(at.Message)].End}
	if r.To.Compare(end) < 0 {
		return r.To
	}
	return end
}

// wholeUnits returns the longest segment of whole units from the start of r that
// fits room. It stops early once it holds enough tokens.
func (p *Planner) wholeUnits(r history.Range, room guard.Size, enough int) segment {
	s := p.newScale(r.From)
	fitted := s.segment
	for s.To != r.To && s.size.Tokens < enough {
		if s.add(p.unitEnd(s.To, r)); !s.size.Within(room) {
			break
		}
		fitted = s.segment
	}
	return fitted
}

// pack divides r into segments that each fit room, and that stop at enough
// tokens where they can. It cuts between units, unless one alone is too large.
func (p *Planner) pack(r history.Range, room guard.Size, enough int) []segment {
	var segments []segment
	for r.From != r.To {
		next := segment{Range: history.Range{From: r.From, To: r.From}}
		if p.between(r.From) {
			next = p.wholeUnits(r, room, enough)
		}
		roomy := next.size.Tokens < min(enough, room.Tokens)/2 && next.size.Bytes < room.Bytes/2
		if next.To == r.From || next.To != r.To && roomy && !p.sealed && !p.fitsAlone(next.To, r, room) {
			next = p.pieces(next.Range, r, room, enough)
		}
		segments, r.From = append(segments, next), next.To
	}
	return segments
}

func (p *Planner) fitsAlone(unit history.Position, r history.Range, room guard.Size) bool {
	return p.weigh(history.Range{From: unit, To: p.unitEnd(unit, r)}).size.Within(room)
}

// pieces extends taken into the unit after it, which is too large for one
// call, and past that unit if it ends.
func (p *Planner) pieces(taken, r history.Range, room guard.Size, enough int) segment {
	s := p.newScale(taken.From)
	s.add(taken.To)
	end := p.unitEnd(taken.To, r)
	limit := guard.Size{Tokens: min(room.Tokens, max(enough, minRoomTokens)), Bytes: room.Bytes}
	for piece, part := range p.measured.Pieces(history.Range{From: taken.To, To: end}) {
		free := limit.Minus(s.writer.Size).Minus(transcript.HeaderSize).Minus(p.transcriptOptions(false).ImageSize(part))
		whole := piece.End
		piece.End = p.cut(piece, part.Text, free)
		if started := piece.Position != taken.From; started && (free.Tokens < 0 || free.Bytes < 0 || piece.End == piece.Byte && piece.End < whole) {
			return segment{history.Range{From: taken.From, To: piece.Position}, s.writer.Size}
		}
		if piece.End == piece.Byte { // a call that is empty so far must move on
			piece.End = min(whole, excerpt.RuneStart(part.Text, piece.Byte+minSummaryTokens))
		}
		if s.writer.WritePiece(piece, part); piece.End < whole {
			piece.Byte = piece.End
			return segment{history.Range{From: taken.From, To: piece.Position}, s.writer.Size}
		}
	}
	fitted := segment{history.Range{From: taken.From, To: end}, s.writer.Size}
	for at := end; !p.sealed && at != r.To && fitted.size.Tokens < enough; {
		next := p.unitEnd(at, r)
		if s.writer.Write(history.Range{From: at, To: next}); !s.writer.Size.Within(room) {
			break
		}
		fitted.To, fitted.size, at = next, s.writer.Size, next
	}
	return fitted
}

// cut returns where a start of the piece that fits free ends.
func (p *Planner) cut(piece transcript.Piece, text string, free guard.Size) int {
	profile := p.measured.Part(piece.Message, piece.Part)
	size := func(length int) guard.Size {
		tokens, bytes := profile.Between(piece.Byte, piece.Byte+length)
		return guard.Size{Tokens: tokens, Bytes: bytes}
	}
	text = text[piece.Byte:piece.End]
	length := sort.Search(len(text), func(i int) bool { return !size(i + 1).Within(free) })
	for length > 0 && !size(length).Plus(transcript.Escapes(text[:length])).Within(free) {
		length = length * 9 / 10
	}
	return piece.Byte + excerpt.Cut(text, length)
}

// largestUnit returns the most that any one unit of the span weighs.
func (p *Planner) largestUnit() (largest guard.Size) {
	for _, unit := range p.units[:p.unitAt(p.end)] {
		size := p.weigh(transcript.Messages(unit.Start, unit.End)).size
		largest = guard.Size{Tokens: max(largest.Tokens, size.Tokens), Bytes: max(largest.Bytes, size.Bytes)}
	}
	return largest
}
