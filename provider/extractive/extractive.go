// Package extractive summarises by rule, with no model and no network.
//
// It writes a record that an agent can work from: the dialogue in order, and each
// call that changed or ran something, with how it ended. What cannot be had again,
// such as a ticket or a subagent's report, gets room. What is on disk does not.
// When there is too much, older entries are cut first, and each cut has the number
// under which recall finds the rest.
//
// The user's own words, the plan and the tasks are not in its reply. The engine
// pins those with any summariser, and puts the words in their places in a record.
package extractive

import (
	"cmp"
	"context"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// Name is the provider's name in routes and reports.
const Name = "extractive"

// rules is the route's model. It changes with the rules, so that summaries
// made by old ones are not reused.
const rules = "rules-2"

// A Summarizer is the extractive summariser. The zero value has no limits, so
// it reads any history in one call.
type Summarizer struct {
	// Limits make it divide a history as a model with these limits would.
	Limits guard.Limits
}

// Route implements [txn.Summarizer].
func (s Summarizer) Route() txn.Route {
	limits := s.Limits
	limits.Window, limits.MaxBodyBytes = cmp.Or(limits.Window, guard.Unlimited), cmp.Or(limits.MaxBodyBytes, guard.Unlimited)
	return txn.Route{Provider: Name, Model: rules, Promptless: true, Limits: limits}
}

// Summarize implements [txn.Summarizer].
func (Summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	if err := ctx.Err(); err != nil {
		return txn.Reply{}, err
	}
	var r record
	for _, summary := range req.Summaries {
		r.absorb(summary, 0)
	}
	if req.Originals != nil {
		r.read(req.Originals, req.Dir)
	} else {
		r.read(req.Messages, req.Dir)
	}
	return txn.Reply{Text: r.write(cmp.Or(req.AimTokens, req.MaxOutputTokens/2), req.Focus), Finish: marker.FinishStop}, nil
}
