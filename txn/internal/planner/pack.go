package planner

import (
	"sort"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/excerpt"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn/internal/transcript"
)

// A segment is a range with what it weighs in a call of its own.
type segment struct {
	history.Range
	size guard.Size
}

func (s segment) job(purpose marker.Purpose) Job {
	return Job{Purpose: purpose, Read: s.Range, content: s.size}
}

// A packer cuts ranges of the span into segments that each fit a call.
type packer struct {
	span    *span
	options transcript.Options
}

// A scale weighs a segment as it grows. Weights do not simply add up, because
// lines that repeat within a call are sent once.
type scale struct {
	packer
	segment
	writer     *transcript.Writer
	replayable bool // the segment may have to be replayed
	replayed   guard.Size
}

func (p packer) newScale(from history.Position) *scale {
	return &scale{
		packer:     p,
		segment:    segment{Range: history.Range{From: from, To: from}},
		writer:     transcript.NewWriter(p.span.measured, p.options, nil),
		replayable: p.span.mustReplay() && p.span.between(from),
	}
}

// add extends the segment to the end of a unit.
func (s *scale) add(to history.Position) {
	s.writer.Write(history.Range{From: s.To, To: to})
	if s.replayable {
		s.replayed = s.replayed.Plus(s.span.replaySize(s.To.Message, to.Message))
	}
	s.To, s.size = to, s.writer.Size.Max(s.replayed)
}

// fill adds the whole units of r that fit room, and stops early once the segment
// holds enough tokens. It returns the segment, and leaves the scale of no use.
func (s *scale) fill(r history.Range, room guard.Size, enough int) segment {
	fitted := s.segment
	for s.To != r.To && s.size.Tokens < enough {
		s.add(s.span.unitEnd(s.To, r))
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
	for piece, part := range s.span.measured.Pieces(history.Range{From: s.To, To: end}) {
		s.To, s.size = piece.Position, s.writer.Size
		free := limit.Minus(s.size).Minus(transcript.HeaderSize).Minus(s.options.ImageSize(part))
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
func (p packer) weigh(r history.Range) segment {
	s := p.newScale(r.From)
	s.add(r.To)
	return s.segment
}

// wholeUnits returns the longest segment of whole units from the start of r that
// fits room. It stops early once it holds enough tokens.
func (p packer) wholeUnits(r history.Range, room guard.Size, enough int) segment {
	return p.newScale(r.From).fill(r, room, enough)
}

// pack divides r into segments that each fit room, and that stop at enough
// tokens where they can. It cuts between units, unless one alone is too large.
func (p packer) pack(r history.Range, room guard.Size, enough int) []segment {
	var segments []segment
	for !r.Empty() {
		next := p.firstSegment(r, room, enough)
		segments, r.From = append(segments, next), next.To
	}
	return segments
}

func (p packer) firstSegment(r history.Range, room guard.Size, enough int) segment {
	s := p.newScale(r.From)
	if p.span.between(r.From) {
		whole := p.wholeUnits(r, room, enough)
		// A segment that is half empty takes the start of a giant unit after it,
		// unless that would keep it from being replayed.
		halfEmpty := whole.size.Tokens < min(enough, room.Tokens)/2 && whole.size.Bytes < room.Bytes/2
		if !whole.Empty() && (whole.To == r.To || !halfEmpty || p.span.mustReplay() || p.fitsAlone(whole.To, r, room)) {
			return whole
		}
		s.add(whole.To)
	}
	limit := guard.Size{Tokens: min(room.Tokens, max(enough, minRoomTokens)), Bytes: room.Bytes}
	if !s.addPieces(p.span.unitEnd(s.To, r), limit) || p.span.mustReplay() {
		return s.segment
	}
	return s.fill(r, room, enough)
}

func (p packer) fitsAlone(unit history.Position, r history.Range, room guard.Size) bool {
	return p.weigh(history.Range{From: unit, To: p.span.unitEnd(unit, r)}).size.Within(room)
}

// cut returns where a start of the piece that fits free ends.
func (p packer) cut(piece transcript.Piece, text string, free guard.Size) int {
	profile := p.span.measured.Part(piece.Message, piece.Part)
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
func (p packer) largestUnit() (largest guard.Size) {
	for _, unit := range p.span.units[:p.span.unitAt(p.span.end)] {
		largest = largest.Max(p.weigh(transcript.Messages(unit.Start, unit.End)).size)
	}
	return largest
}

func (p packer) packAll(gaps []history.Range, room guard.Size, enough int) []segment {
	var segments []segment
	for _, gap := range gaps {
		segments = append(segments, p.pack(gap, room, enough)...)
	}
	return segments
}

// spread divides gaps among up to count even segments, given the ones that were
// packed as full as they go. Even segments each have some slack, and a round lasts
// as long as its largest call.
func (p packer) spread(gaps []history.Range, full []segment, room guard.Size, count int) []segment {
	// Smaller segments share fewer repeats, so the total grows: allow for that.
	for _, slack := range []float64{1.01, 1.1, 1.3, 1.6} {
		if even := p.packAll(gaps, room, int(float64(totalTokens(full))*slack)/count+1); len(even) <= count {
			return even
		}
	}
	return full
}

func totalTokens(segments []segment) (total int) {
	for _, s := range segments {
		total += s.size.Tokens
	}
	return total
}
