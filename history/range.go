package history

import (
	"cmp"
	"fmt"
)

// A Position is a place in a list of messages: before the given byte of the
// given part's text.
type Position struct {
	Message int `json:"message"`
	Part    int `json:"part,omitzero"`
	Byte    int `json:"byte,omitzero"`
}

// Compare orders positions as [cmp.Compare] does.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Message, q.Message), cmp.Compare(p.Part, q.Part), cmp.Compare(p.Byte, q.Byte))
}

func (p Position) String() string {
	if p.Part == 0 && p.Byte == 0 {
		return fmt.Sprint(p.Message)
	}
	return fmt.Sprintf("%d.%d+%d", p.Message, p.Part, p.Byte)
}

// A Range is the content from one position up to another.
type Range struct {
	From Position `json:"from"`
	To   Position `json:"to"`
}

// Empty reports whether r holds nothing.
func (r Range) Empty() bool { return r.From == r.To }

func (r Range) String() string { return fmt.Sprintf("[%s,%s)", r.From, r.To) }
