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
	writer     *transcript.Writer
	replayable bool // the segment may have to be replayed
	replayed   guard.Size
}

func (p *Planner) newScale(from history.Position) *scale {
	return &scale{
		Planner:    p,
		segment:    segment{Range: history.Range{From: from, To: from}},
		writer:     transcript.NewWriter(p.measured, p.transcriptOptions(false), nil),
		replayable: p.sealed() && p.between(from),
	}
}

// add extends the segment to the end of a unit.
func (s *scale) add(to history.Position) {
	s.writer.Write(history.Range{From: s.To, To: to})
	if s.replayable {
		s.replayed = s.replayed.Plus(s.replaySize(s.To.Message, to.Message))
	}
	s.To, s.size = to, s.writer.Size.Max(s.replayed)
}

// fill adds the whole units of r that fit room, and stops early once the segment
// holds enough tokens. It returns the segment, and leaves the scale of no use.
func (s *scale) fill(r history.Range, room guard.Size, enough int) segment {
	fitted := s.segment
	for s.To != r.To && s.size.Tokens < enough {
		s.add(s.unitEnd(s.To, r))
		if !s.size.Within(room) {
			break
		}
		fitted = s.segment
	}
	return fitted
}

// addPieces extends the segment, within limit, into a unit that is too large for
// one call. It reports whether it got to the given end of the unit.
func (s *scale) addPieces(end history.Position, limit guard.Size) (reached bool) {
	for piece, part := range s.measured.Pieces(history.Range{From: s.To, To: end}) {
		s.To, s.size = piece.Position, s.writer.Size
		free := limit.Minus(s.size).Minus(transcript.HeaderSize).Minus(s.transcriptOptions(false).ImageSize(part))
		partEnd := piece.End
		piece.End = s.cut(piece, part.Text, free)
		if full := !(guard.Size{}).Within(free) || piece.End == piece.Byte && piece.End < partEnd; full {
			if !s.Empty() {
				return false
			}
			piece.End = excerpt.RuneStart(part.Text, min(partEnd, piece.Byte+minSummaryTokens)) // every call must move on
		}
		s.writer.WritePiece(piece, part)
		if piece.End < partEnd {
			s.To.Byte, s.size = piece.End, s.writer.Size
			return false
		}
	}
	s.To, s.size = end, s.writer.Size
	return true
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
	return p.newScale(r.From).fill(r, room, enough)
}

// pack divides r into segments that each fit room, and that stop at enough
// tokens where they can. It cuts between units, unless one alone is too large.
func (p *Planner) pack(r history.Range, room guard.Size, enough int) []segment {
	var segments []segment
	for !r.Empty() {
		next := p.firstSegment(r, room, enough)
		segments, r.From = append(segments, next), next.To
	}
	return segments
}

func (p *Planner) firstSegment(r history.Range, room guard.Size, enough int) segment {
	s := p.newScale(r.From)
	if p.between(r.From) {
		whole := p.wholeUnits(r, room, enough)
		// A segment that is half empty takes the start of a giant unit after it,
		// unless that would keep it from being replayed.
		halfEmpty := whole.size.Tokens < min(enough, room.Tokens)/2 && whole.size.Bytes < room.Bytes/2
		if !whole.Empty() && (whole.To == r.To || !halfEmpty || p.sealed() || p.fitsAlone(whole.To, r, room)) {
			return whole
		}
		s.add(whole.To)
	}
	limit := guard.Size{Tokens: min(room.Tokens, max(enough, minRoomTokens)), Bytes: room.Bytes}
	if !s.addPieces(p.unitEnd(s.To, r), limit) || p.sealed() {
		return s.segment
	}
	return s.fill(r, room, enough)
}

func (p *Planner) fitsAlone(unit history.Position, r history.Range, room guard.Size) bool {
	return p.weigh(history.Range{From: unit, To: p.unitEnd(unit, r)}).size.Within(room)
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
		largest = largest.Max(p.weigh(transcript.Messages(unit.Start, unit.End)).size)
	}
	return largest
}
