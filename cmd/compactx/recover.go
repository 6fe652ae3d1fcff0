package main

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// A recovery is what became of one transaction whose owner was gone.
type recovery struct {
	marker.Transaction `json:",inline"`
	// Obstacle is why it is still open.
	Obstacle failureReport `json:"obstacle,omitzero"`
}

func (a *app) recoverCommand() *cobra.Command {
	var closed bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Close the transactions whose owner is gone",
		Long: `Close each transaction that a dead process left open. One that had decided is
applied, if its source is a file or a stored session. Nothing is summarised, and
a transaction whose owner is alive is left alone.`,
		Example: `  compactx audit --state abandoned
  compactx recover`,
		Args: checked(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			recoveries, err := a.recoverAll(cmd.Context(), closed)
			if err != nil {
				return err
			}
			return a.printRecoveries(recoveries)
		},
	}
	cmd.Flags().BoolVar(&closed, "closed", false, closedUsage)
	return cmd
}

func (a *app) recoverAll(ctx context.Context, closed bool) (recoveries []recovery, err error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	abandoned, err := marker.List(ctx, db, marker.Filter{Owner: marker.OwnerGone})
	if err != nil {
		return nil, err
	}
	_, unswept := txn.Sweep(ctx, db)
	for _, t := range abandoned.Transactions {
		obstacle := unswept
		if t.State == fsm.Committing && !t.Preview {
			obstacle = a.finishCommit(ctx, t, closed)
		}
		now, err := marker.Show(ctx, db, t.ID)
		if err != nil {
			return nil, err
		}
		r := recovery{Transaction: now.Transaction}
		if !r.State.Closed() {
			r.Obstacle = describeFailure(cmp.Or(obstacle, error(diag.Busy))) // another has taken it over
		}
		recoveries = append(recoveries, r)
	}
	return recoveries, nil
}

// finishCommit opens the source of a transaction that had decided, and recovers it.
func (a *app) finishCommit(ctx context.Context, t marker.Transaction, closed bool) error {
	if !filepath.IsAbs(t.Source) && !strings.HasPrefix(t.Source, sqlstore.SessionPrefix) {
		return diag.New(diag.SourceUnreadable, "it is neither a file nor a stored session").
			WithHint("Its own host finishes it, with the next request or with txn.Recover.")
	}
	name, opts := t.Source, file.Options{Closed: closed}
	if t.ReadFrom != "" && t.Undoes == uuid.Nil {
		name, opts.Output = t.ReadFrom, t.Source
	}
	src, err := a.openToWrite(ctx, name, opts)
	if err != nil {
		return err
	}
	return src.WhileIdle(ctx, func() error {
		_, err := txn.Recover(ctx, a.db, src)
		return err
	})
}

func (a *app) printRecoveries(recoveries []recovery) (err error) {
	var open int
	for _, r := range recoveries {
		if !r.State.Closed() {
			open++
		}
	}
	if open > 0 {
		err = diag.New(diag.CommitUnknown, "%s still open", count(open, "transaction")).WithHint("Each says what stands in its way.")
	}
	if a.json {
		return a.printOutcome(struct {
			Transactions  []recovery `json:"transactions"`
			failureReport `json:",inline"`
		}{recoveries, describeFailure(err)}, err)
	}
	t := newTable(a.stdout)
	for _, r := range recoveries {
		t.row(r.ID.String()[:shortID], describeEnd(r.Transaction), r.Source)
		if o := r.Obstacle; o.Code != "" {
			t.row("", string(o.Code), cmp.Or(o.Detail, o.Message)+". "+o.Hint)
		}
	}
	t.row("Closed " + count(len(recoveries)-open, "transaction") + ".")
	return cmp.Or(t.flush(), err)
}
