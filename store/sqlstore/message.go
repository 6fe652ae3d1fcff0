package sqlstore

import (
	"encoding/binary"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// A message is stored as varints and length-prefixed fields, because JSON
// cannot hold text that is not UTF-8. The first number is the layout's version.
const messageLayout = 1

// texts and flags list a part's fields in the order that they are stored.
func texts(p *history.Part) [5]*string {
	return [...]*string{(*string)(&p.Kind), &p.Text, &p.CallID, &p.Name, &p.URL}
}

func flags(p *history.Part) [6]*bool {
	return [...]*bool{&p.Failed, &p.Bound, &p.Unfinished, &p.Doubtful, &p.Pending, &p.Supersedes}
}

func encodeMessage(m history.Message) []byte {
	b := binary.AppendVarint(nil, messageLayout)
	b = appendField(b, string(m.Role))
	b = appendField(b, m.Raw)
	for _, part := range m.Parts {
		for _, text := range texts(&part) {
			b = appendField(b, *text)
		}
		var bits int64
		for i, flag := range flags(&part) {
			if *flag {
				bits |= 1 << i
			}
		}
		b = binary.AppendVarint(binary.AppendVarint(b, bits), int64(part.OpaqueBytes))
	}
	return b
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}

// decodeMessage shares no memory with body.
func decodeMessage(body []byte) (history.Message, error) {
	r := fieldReader{rest: body}
	if layout := r.number(); layout > messageLayout {
		return history.Message{}, diag.New(diag.JournalTooNew, "a message has layout %d, and this release reads up to %d", layout, messageLayout)
	}
	m := history.Message{Role: history.Role(r.field()), Raw: append([]byte(nil), r.field()...)}
	for len(r.rest) > 0 {
		var part history.Part
		for _, text := range texts(&part) {
			*text = string(r.field())
		}
		bits := r.number()
		for i, flag := range flags(&part) {
			*flag = bits&(1<<i) != 0
		}
		part.OpaqueBytes = int(r.number())
		m.Parts = append(m.Parts, part)
	}
	if r.broken {
		return history.Message{}, diag.New(diag.JournalCorrupt, "a message of a session cannot be decoded")
	}
	return m, nil
}

// A fieldReader that has met damage reads zeros from then on.
type fieldReader struct {
	rest   []byte
	broken bool
}

func (r *fieldReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		*r = fieldReader{broken: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *fieldReader) field() (field []byte) {
	size := r.number()
	if size < 0 || size > int64(len(r.rest)) {
		*r = fieldReader{broken: true}
		return nil
	}
	field, r.rest = r.rest[:size], r.rest[size:]
	return field
}
