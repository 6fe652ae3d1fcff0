// Package guard holds the checks that stand between a transaction and its next
// step. Each is a pure function of its arguments that returns nil or a named
// diagnostic.
package guard

import (
	"time"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/proof"
)

// A Charge is who a transaction spends for, on whose account, and when.
type Charge struct {
	Source, Account string
	Now             time.Time
}

// Proof checks that a proof stands, and covers the charge.
func Proof(standing proof.Standing, charge Charge) error {
	switch {
	case standing.Revoked:
		return diag.New(diag.ProofRevoked, "")
	case standing.Source != charge.Source, standing.Account != "" && standing.Account != charge.Account:
		return diag.New(diag.ProofMismatch, "")
	case !standing.Expires.IsZero() && !charge.Now.Before(standing.Expires):
		return diag.New(diag.ProofExpired, "")
	}
	return nil
}

// Generation checks that a source still holds what r replaces. A source whose
// generation has moved on passes if it has only been appended to.
func Generation(r history.Replacement, generation string, current history.History) error {
	if generation != "" && generation == r.Generation || current.Admits(r) {
		return nil
	}
	return diag.New(diag.SourceChanged, "")
}

// CallBudget checks that needed more calls fit the budget.
func CallBudget(spent, needed, budget int) error {
	if spent+needed > budget {
		return diag.New(diag.CallLimit, "%d spent and %d more needed, of %d", spent, needed, budget)
	}
	return nil
}

// Input checks a whole request against the summariser's ceiling.
func Input(request, ceiling Size) error {
	if !request.Within(ceiling) {
		return diag.New(diag.InputTooLarge, "%d tokens and %d bytes, where the limit is %d and %d",
			request.Tokens, request.Bytes, ceiling.Tokens, ceiling.Bytes)
	}
	return nil
}

// Shrink checks that a history of before tokens gets smaller, and then fits the
// target window, if there is one.
func Shrink(before, after, target int) error {
	switch {
	case after >= before:
		return diag.New(diag.NotSmaller, "%d tokens would become %d", before, after)
	case target > 0 && after > target:
		return diag.New(diag.TargetExceeded, "%d tokens, in a window of %d", after, target)
	}
	return nil
}
