package agentlog

import (
	"context"

	"github.com/compactx/compactx/history"
)

// A Handover is the log of a program that can apply a checkpoint itself, while it
// runs. The program names the records that it has in hand, by its own IDs. The log
// may be behind those, or on another branch, and then it must not stand for them.
type Handover interface {
	// Offered returns the history as the program is able to compact it. It reports
	// false unless the log agrees with the program's records.
	Offered(records []string) (history.History, bool)
	// Tail returns what the program is to keep, of all but the first count messages.
	Tail(ctx context.Context, f File, count int, records []string) ([]Kept, error)
}

// A Kept is one record of a tail. It has an ID or a text.
type Kept struct {
	ID string `json:"id,omitzero"`
	// Unbind says to keep the record without its signed thinking.
	Unbind bool `json:"unbind,omitzero"`
	// Text is a user's message that has to be made anew, as the program did not offer it.
	Text string `json:"text,omitzero"`
}
