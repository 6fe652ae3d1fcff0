package toolcall

import "github.com/compactx/compactx/history"

// An Exchange is a call with its result.
type Exchange struct {
	Call   history.Part
	Action Action

	Result       history.Part // zero if the call was never answered
	ResultNumber int          // of the message that holds it
}

// Answered reports whether the call has a result.
func (e Exchange) Answered() bool { return e.Result.Kind != "" }

// Exchanges returns the calls in messages, in order, each with its result.
func Exchanges(messages []history.Message) []Exchange {
	var exchanges []Exchange
	var pairs Pairer
	for _, m := range messages {
		pairs.NextMessage()
		for _, part := range m.Parts {
			if part.Kind == history.Call {
				pairs.Call(part.CallID, len(exchanges))
				exchanges = append(exchanges, Exchange{Call: part, Action: Parse(part)})
			}
			if part.Kind == history.Result {
				if i, ok := pairs.Answer(part.CallID); ok {
					exchanges[i].Result, exchanges[i].ResultNumber = part, m.Number
				}
			}
		}
	}
	return exchanges
}

// A Pairer matches results to the calls before them. IDs are reused: a result
// answers the latest message that made such a call, and the calls of one
// message are answered in order. The zero value has seen none.
type Pairer struct {
	message int
	waiting map[string]*sameID
}

// sameID holds the unanswered calls with one ID in one message.
type sameID struct {
	message int
	numbers []int
}

// NextMessage notes that a new message begins.
func (p *Pairer) NextMessage() { p.message++ }

// Call notes a call, which the caller knows by number.
func (p *Pairer) Call(id string, number int) {
	if p.waiting == nil {
		p.waiting = map[string]*sameID{}
	}
	calls := p.waiting[id]
	if calls == nil || calls.message != p.message {
		calls = &sameID{message: p.message}
		p.waiting[id] = calls
	}
	calls.numbers = append(calls.numbers, number)
}

// Answer returns the number of the call that a result with this ID answers.
func (p *Pairer) Answer(id string) (number int, ok bool) {
	calls := p.waiting[id]
	if calls == nil {
		return 0, false
	}
	if number, calls.numbers = calls.numbers[0], calls.numbers[1:]; len(calls.numbers) == 0 {
		delete(p.waiting, id)
	}
	return number, true
}
