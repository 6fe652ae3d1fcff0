// Package extractive summarises by rule, with no model and no network.
//
// It quotes what a person needs in order to resume: requests and how each
// ended, decisions, commands, errors, and the latest state. It understands
// nothing, so a model's summary is better; this one is free, private and instant.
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
const rules = "rules-1"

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
	var n notes
	for _, summary := range req.Summaries {
		n.absorb(summary)
	}
	n.read(req.Messages)
	return txn.Reply{Text: n.write(cmp.Or(req.AimTokens, req.MaxOutputTokens/2), req.Focus), Finish: marker.FinishStop}, nil
}
