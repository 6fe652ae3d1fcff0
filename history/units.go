package history

// A Unit is a run of messages that no cut may part: a tool call with its
// results, or reasoning with what it led to. Most units are one message.
type Unit struct {
	Start, End int // Messages[Start:End]

	// Flawed means that a strict provider would reject the unit: it holds a
	// call that was never answered, a result with no call, an ID used twice at
	// once, or something between a call and its result.
	Flawed bool
	// Open means that a call in it still awaits its result, or more of it. Such a
	// unit reaches to the end of the history.
	Open bool
}

// Units divides the messages into balanced units, in order.
func (h History) Units() []Unit {
	messages := h.Messages
	p := pair(messages, h.Format != nil && h.Format.Itemized())
	var units []Unit
	for start := 0; start < len(messages); {
		unit := Unit{Start: start, End: start + 1}
		for i := start; i < unit.End; i++ {
			unit.End = max(unit.End, p.reach[i]+1)
			unit.Flawed = unit.Flawed || p.flawed[i]
		}
		units = append(units, unit)
		start = unit.End
	}
	if p.open {
		units[len(units)-1].Open = true
	}
	return units
}

// A pairing matches results to calls. IDs may be reused, so a result answers
// the latest call with its ID that has no answer yet.
type pairing struct {
	reach  []int  // for each message, the last one that must stay with it
	flawed []bool // for each message
	open   bool

	waiting  map[string][]int   // call ID to the messages that made such a call
	answered int                // the latest message with a result
	running  map[string]running // by call ID

	// An exchange is one reply of the assistant and the results that follow it.
	exchange  int  // its first message
	due       int  // its calls that have no result yet
	answering bool // its results have begun
	reasoned  bool // it has a message that is only reasoning
}

// A running call is one that the conversation does not wait for.
type running struct {
	since    int // the first message of the exchange that made it, or last told of it
	onServer bool
}

func pair(messages []Message, itemized bool) *pairing {
	p := &pairing{
		reach:   make([]int, len(messages)),
		flawed:  make([]bool, len(messages)),
		waiting: map[string][]int{},
		running: map[string]running{},
	}
	for i, m := range messages {
		switch {
		case m.Role == Assistant:
			if p.answering || !itemized {
				p.begin(i)
			}
			p.speak(i, m)
			if m.Has(Text) {
				p.abandonServer(p.answered)
			}
		case m.Has(Result):
			p.answering, p.answered = true, i
			p.scan(i, m)
		case m.Role == Tool: // such as the approval of a call
			p.answering = true
			p.reach[min(p.exchange, i)] = max(p.reach[min(p.exchange, i)], i)
		case m.Has(Text):
			p.abandonServer(i)
			p.begin(i + 1)
		default:
			p.begin(i + 1)
		}
	}
	if p.due > 0 {
		p.open = true
		p.reach[p.exchange] = len(messages) - 1
	}
	for _, call := range p.running {
		p.open = true
		p.reach[call.since] = len(messages) - 1
	}
	return p
}

// abandonServer marks as flaws the calls from before a message that the server has
// yet to answer. It does that before the conversation goes on, or never.
func (p *pairing) abandonServer(before int) {
	for id, call := range p.running {
		if call.onServer && call.since < before {
			p.flawed[call.since] = true
			delete(p.running, id)
		}
	}
}

// begin ends the current exchange. Calls that it leaves unanswered are flaws.
func (p *pairing) begin(next int) {
	if p.due > 0 {
		p.flawed[p.exchange] = true
	}
	p.exchange, p.due, p.answering, p.reasoned = next, 0, false, false
}

func (p *pairing) speak(i int, m Message) {
	if p.due == 0 && !p.reasoned {
		p.exchange = i // the messages before it stand on their own
	}
	p.reach[p.exchange] = max(p.reach[p.exchange], i)
	thought := m.Has(Reasoning) || m.Has(SealedReasoning)
	p.reasoned = p.reasoned || thought && !m.Has(Text) && !m.Has(Call)
	p.scan(i, m)
}

func (p *pairing) scan(i int, m Message) {
	for _, part := range m.Parts {
		callers := p.waiting[part.CallID]
		last := len(callers) - 1
		current := last >= 0 && callers[last] >= p.exchange
		call, runs := p.running[part.CallID]
		switch {
		case runs && part.Kind != Call && !part.isServerCall() && !current:
			p.reach[call.since] = max(p.reach[call.since], i)
			if p.due > 0 { // it stands among another call's results
				p.reach[p.exchange] = i
			}
			if !part.Pending {
				delete(p.running, part.CallID)
			}
			continue
		case part.Kind == Context:
			p.flawed[i] = p.flawed[i] || part.CallID != "" && !part.Pending
		case part.Kind == Call && part.Pending:
		case part.Kind == Call:
			p.flawed[i] = p.flawed[i] || current
			p.waiting[part.CallID] = append(callers, i)
			p.due++
		case part.Kind != Result:
		case last < 0:
			p.flawed[i] = true
			if p.due > 0 { // it stands among another call's results
				p.reach[p.exchange] = i
			}
		default:
			p.waiting[part.CallID] = callers[:last]
			p.reach[callers[last]] = max(p.reach[callers[last]], i)
			if current {
				p.due--
			} else {
				p.flawed[i] = true
			}
		}
		if part.Pending && part.CallID != "" && !p.flawed[i] {
			p.running[part.CallID] = running{min(p.exchange, i), part.isServerCall()}
		}
	}
}

func (p Part) isServerCall() bool { return p.Kind == Context && p.Pending }
