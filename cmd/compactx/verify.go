package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/marker"
)

// verify checks the whole journal. Given an ID, it reports only on that transaction.
func (a *app) verify(ctx context.Context, journal marker.Reader, id uuid.UUID, earlier marker.Anchor) error {
	v, err := marker.VerifyAgainst(ctx, journal, earlier)
	if err != nil {
		return err
	}
	v.Findings = slices.DeleteFunc(v.Findings, func(f marker.Finding) bool { return id != uuid.Nil && f.Txn != uuid.Nil && f.Txn != id })
	if len(v.Findings) > 0 {
		err = diag.New(diag.JournalCorrupt, "%s", count(len(v.Findings), "fault")).
			WithHint("Nothing was repaired. Keep the store as evidence, and pass another --store to go on.")
	}
	if a.json {
		return a.printOutcome(struct {
			OK                  bool `json:"ok"`
			marker.Verification `json:",inline"`
			failureReport       `json:",inline"`
		}{err == nil, v, describeFailure(err)}, err)
	}
	t := newTable(a.stdout)
	for _, f := range v.Findings {
		place, transaction := "the store", "-"
		if f.Source != "" {
			place = fmt.Sprintf("%s #%d", f.Source, f.Seq)
		}
		if f.Txn != uuid.Nil {
			transaction = f.Txn.String()[:shortID]
		}
		t.row(string(f.Fault), place, transaction, f.Detail)
	}
	t.row(list("Replayed "+count(v.Markers, "marker")+" of "+count(v.Transactions, "transaction"),
		some(v.Unclosed, "transaction", " still open"), cmp.Or(some(len(v.Findings), "fault", ""), "no faults")) + ".")
	if err == nil {
		t.row("Digest, to keep elsewhere for --against: " + v.Digest.String())
	}
	return cmp.Or(t.flush(), err)
}
