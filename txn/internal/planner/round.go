package planner

import (
	"cmp"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/marker"
)

// A Job is one call to make. It reads Inputs, then the messages in Read, which
// follow them.
type Job struct {
	Purpose marker.Purpose
	Inputs  []Summary
	Read    history.Range

	Cap      int
	Aim      int  // how long its summary should be, in tokens
	Words    int  // the same, as a model is told it
	Last     bool // it covers the end of the span, and so says where the work stands
	Plain    bool // offer no tools and attach no images
	Brief    bool // its inputs are kept after its reply, which therefore need not repeat them
	Insist   bool // its last reply was no summary
	Part, Of int  // its place among jobs that run side by side; 0 if it runs alone

	content guard.Size
}

// ask sets the length of a job's summary. A model writes about 1.1 tokens for each
// word that it is allowed.
func (j *Job) ask(tokens int) { j.Aim, j.Words = tokens, (tokens*10+10)/11 }

// Range returns the part of the span that the job's summary will cover.
func (j Job) Range() history.Range {
	if len(j.Inputs) == 0 {
		return j.Read
	}
	return history.Range{From: j.Inputs[0].Range.From, To: j.Read.To}
}

// A Round is a set of calls that can run at once.
type Round struct {
	Jobs []Job
	// Whole is set instead if no more calls are needed. It is the summary of the whole span.
	Whole *Summary
	// Later is how many calls are expected after these, and AtMost how many
	// there would be if every summary were as long as its cap allows.
	Later, AtMost int

	unplanned history.Range // the messages that only those later calls will read
}

// Final reports whether the round ends in a checkpoint, with one call or none.
func (r Round) Final() bool { return r.Whole != nil || r.Jobs[0].Purpose == marker.PurposeFinal }

// Calls returns how many calls are expected from this round on.
func (r Round) Calls() int { return len(r.Jobs) + r.Later }

// CallsAtMost is Calls if every summary is as long as its cap allows.
func (r Round) CallsAtMost() int { return len(r.Jobs) + max(r.Later, r.AtMost) }

// Next returns the calls to make now, given how many the budget has left.
func (p *Planner) Next(left int) (Round, error) {
	if p.adopted != nil {
		return Round{Whole: p.adopted}, nil
	}
	clipping := &p.Provider.clipping
	clipping.conclude()
	p.Summaries.discard(func(s Summary) bool { return clipping.spoils(s.Sent, s.Counted) })
	p.refit()
	if err := cmp.Or(p.Capacity.check(), p.span.checkReasoning()); err != nil {
		return Round{}, err
	}
	room := p.Capacity.usualRoom()
	p.Summaries.discard(func(s Summary) bool { return !s.size.Within(room) })
	round, err := p.cautiousRound(room, left)
	if err != nil {
		return Round{}, err
	}
	for i := range round.Jobs {
		job := &round.Jobs[i]
		job.Cap = p.Provider.outputCap()
		if job.Purpose == marker.PurposeFinal {
			job.Cap = p.Capacity.finalCap(p.Requests.Size(*job).Tokens)
			if most := p.Provider.summaryRoom(job.Cap); job.Aim > most {
				job.ask(most)
			}
		}
		if err := p.CheckSealed(*job); err != nil {
			return Round{}, err
		}
	}
	return round, nil
}

// CheckSealed refuses a job that would leave an encrypted summary unread, with no consent.
// A job that passed when it was planned may fail later, once calls have proved to hold less.
func (p *Planner) CheckSealed(job Job) error {
	if !p.config.VisibleOnly && p.span.firstSealed >= 0 && p.Requests.unread(job).SealedSummaries > 0 {
		return diag.New(diag.ConsentRequired, "in %s", job.Read)
	}
	return nil
}

// finalAim returns the longest summary of the whole span that one call is asked for.
func (p *Planner) finalAim() int {
	return max(minSummaryTokens/2, min(p.target().summaryRoom(*p.span), p.Provider.summaryRoom(p.Provider.textCap())))
}

// refit gives the span more of the tail if what was learned about the target
// leaves no room for it.
func (p *Planner) refit() { p.span.extendTo(p.target().refit(p.span.end)) }

// cautiousRound asks the strategy for a round.
//
// Many tokenizers take fewer bytes to a token than o200k does in prose. So until
// the provider has counted for us, segments are made smaller where the budget
// allows: a call too many costs less than a round that overflows. They are also
// kept below the size from which a provider charges more.
func (p *Planner) cautiousRound(room guard.Size, left int) (Round, error) {
	const bytesPerToken = 4
	round, err := p.config.Strategy.round(p, room, left)
	most := room.Tokens
	if price := p.config.Route.Price; price != nil && price.LongAbove > 0 && p.config.Strategy.joins() {
		most = min(most, int(float64(p.Provider.ratio.Ours(price.LongAbove))*tokenFill)-p.Capacity.framing().Tokens)
	}
	if caution := min(2, p.span.measured.BytesPerToken()/bytesPerToken); !p.Provider.counted && caution > 1 {
		most = int(float64(most) / caution)
	}
	if err != nil || round.Final() || round.Jobs[0].Purpose != marker.PurposeSegment || p.config.Route.Promptless || most == room.Tokens {
		return round, err
	}
	room.Tokens = max(minRoomTokens, most)
	cautious, err := p.config.Strategy.round(p, room, left)
	asSure := cautious.CallsAtMost() <= left || round.CallsAtMost() > left
	if err == nil && cautious.Calls() < left && asSure {
		round = cautious
	}
	return round, nil
}

// Halve divides a segment's job in two, or returns nil if it is too small for that.
func (p *Planner) Halve(job Job) []Job {
	if job.Purpose != marker.PurposeSegment || len(job.Inputs) > 0 || job.content.Tokens < 2*minRoomTokens {
		return nil
	}
	segments := p.Capacity.packer().pack(job.Read, p.Capacity.usualRoom(), job.content.Tokens/2)
	if len(segments) < 2 {
		return nil
	}
	var halves []Job
	for _, s := range segments {
		half := job
		half.Read, half.content, half.Cap = s.Range, s.size, p.Provider.outputCap()
		half.Last = job.Last && s.To == job.Read.To
		half.ask(max(min(leastShare, job.Aim), job.Aim/len(segments)))
		halves = append(halves, half)
	}
	return halves
}
