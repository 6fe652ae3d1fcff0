package document

import (
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
)

// Restore returns the text of a compacted document with the first count messages of
// the original in place of its checkpoint. It may have been changed and written anew
// since. Messages that were added are kept, but for their Bound parts.
func (d *Document) Restore(original *Document, count int) ([]byte, error) {
	before, now := original.parsed, d.parsed.Messages
	if _, ok := d.parsed.Checkpoint(); !ok || count < 1 || count > len(before.Messages) {
		return nil, diag.New(diag.InvalidOption, "there is no checkpoint, or it is not of so many messages")
	}
	r := history.Replacement{Count: count, Digest: before.Digest(count)}
	r.ID, _ = d.parsed.Checkpoint()
	compacted, err := before.Replace(r)
	if err != nil {
		return nil, err
	}
	// A tail that is as it was left comes back from the original too, with its thinking.
	gone, back := len(compacted.Messages), before.Messages
	if !startsWith(now[1:], compacted.Messages[1:]) {
		gone, back = 1+len(before.Restated(count)), back[:count]
	}
	if !startsWith(now[1:], compacted.Messages[1:gone]) || len(now[0].Parts) > 1 {
		return nil, diag.New(diag.UndoRefused, "the messages that the compaction wrote have been changed")
	}
	text := jsontree.Splice(d.text, d.items, func(i int) []byte {
		switch {
		case i == 0:
			return d.join(back)
		case i < gone || now[i].OnlyBound():
			return nil
		}
		m, _ := now[i].Unbind(d.parsed.Format)
		return m.Raw
	})
	return slices.Concat(d.bom, text), nil
}

// startsWith compares what messages say, however their JSON is spelled.
func startsWith(messages, opening []history.Message) bool {
	return len(opening) <= len(messages) && slices.EqualFunc(messages[:len(opening)], opening, history.Message.SaysAs)
}
