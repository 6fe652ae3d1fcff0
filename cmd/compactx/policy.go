package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store/sqlstore"
)

// newSessions names the policy that sessions start with.
const newSessions = "default"

// A policyReport is a visible-history policy as it now stands.
type policyReport struct {
	Target         string `json:"target"`
	VisibleHistory bool   `json:"visible_history"`
	// Encrypted counts the session's messages that the policy bears on now.
	Encrypted *int `json:"encrypted_messages,omitzero"`
	// CoversTurns says whether the session's format lets the policy bear on its
	// turns. It always bears on its summaries.
	CoversTurns *bool `json:"covers_turns,omitzero"`
}

func (a *app) policyCommand() *cobra.Command {
	var accepted bool
	cmd := &cobra.Command{
		Use:   "policy session:NAME|default [on|off]",
		Short: "Show or set the visible-history policy of a stored session",
		Long: proof.PolicyDisclosure + `

With the policy on, every later summary of the session is made that way. A turn
that has begun keeps the policy that it began with. "default" is what new
sessions start with, and changes none that exists.`,
		Example: `  compactx policy session:support-42
  compactx policy session:support-42 on --accept-loss
  compactx policy default off`,
		Args: checked(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := a.policySetting(args, accepted)
			if err != nil {
				return err
			}
			report, err := a.applyPolicy(cmd.Context(), args[0], set)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(report)
			}
			_, err = fmt.Fprintln(a.stdout, report)
			return outputError(err)
		},
	}
	cmd.Flags().BoolVar(&accepted, "accept-loss", false, "accept what the policy loses; needed to turn it on")
	return cmd
}

// policySetting returns what the arguments set the policy to, or nil if they
// only ask. It states the loss before it lets the policy be turned on.
func (a *app) policySetting(args []string, accepted bool) (*bool, error) {
	switch {
	case args[0] != newSessions && !strings.HasPrefix(args[0], sqlstore.SessionPrefix):
		return nil, diag.New(diag.InvalidOption, "a policy is that of session:NAME, or the default").
			WithHint("A file has no policy. Pass --visible-history to each compaction of it.")
	case len(args) == 1:
		return nil, nil
	case args[1] == "off":
		return new(false), nil
	case args[1] != "on":
		return nil, diag.New(diag.InvalidOption, "the policy is on or off")
	}
	fmt.Fprintln(a.stderr, proof.PolicyDisclosure)
	if !accepted {
		return nil, diag.New(diag.InvalidOption, "the loss was not accepted").WithHint("Run again with --accept-loss.")
	}
	return new(true), nil
}

// applyPolicy sets a policy unless set is nil, and reads it back.
func (a *app) applyPolicy(ctx context.Context, target string, set *bool) (policyReport, error) {
	report, open := policyReport{Target: target}, a.openStore
	if set == nil {
		open = a.readStore
	}
	db, err := open(ctx)
	if target == newSessions && diag.CodeOf(err) == diag.StoreMissing {
		return report, nil
	} else if err != nil {
		return report, err
	}

	if target != newSessions {
		err = report.ofSession(ctx, db, set)
		return report, err
	}
	if set != nil {
		if err := db.SetVisibleHistoryDefault(ctx, *set); err != nil {
			return report, err
		}
	}
	report.VisibleHistory, err = db.VisibleHistoryDefault(ctx)
	return report, err
}

func (r *policyReport) ofSession(ctx context.Context, db *sqlstore.DB, set *bool) error {
	session, err := db.OpenSession(ctx, strings.TrimPrefix(r.Target, sqlstore.SessionPrefix))
	if err == nil && set != nil {
		err = session.SetVisibleHistory(ctx, *set)
	}
	if err != nil {
		return err
	}
	status, err := session.Status(ctx)
	if err != nil {
		return err
	}
	h, err := session.History(ctx)
	r.VisibleHistory, r.Encrypted = status.VisibleHistory, new(0)
	r.CoversTurns = new(history.CanOmitReasoning(h.Format))
	for _, m := range h.Messages {
		if m.Has(history.SealedReasoning) || m.Has(history.SealedSummary) {
			*r.Encrypted++
		}
	}
	return err
}

func (r policyReport) String() string {
	state := "off"
	if r.VisibleHistory {
		state = "on"
	}
	if r.Encrypted == nil {
		return "The visible-history policy is " + state + " for new sessions."
	}
	covers := "summaries and turns"
	if !*r.CoversTurns {
		covers = "only summaries"
	}
	return fmt.Sprintf("The visible-history policy is %s for %s, which has %s with encrypted content. In its format the policy covers %s.",
		state, cell(r.Target), count(*r.Encrypted, "message"), covers)
}
