package host_test

import (
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/store/sqlstore"
)

// A host finds these by type assertion, so nothing else would miss one.
var _ = []interface {
	host.Idler
	host.Pruner
	host.Consenter
}{(*sqlstore.Session)(nil), (*sqlstore.Turn)(nil)}

func TestATurnExcludesDemandsAndKeepsItsPolicy(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, db := t.Context(), testdb.Open(t, name)
		r := newRig(t, host.Config{Journal: db}, 0)
		r.foreign(100)
		session := must(db.Session(ctx, "it's", sqlstore.SessionOptions{Format: responses.Format, Route: sqlstore.Route{Model: "own", Window: window}}))
		check(session.Append(ctx, sealedChat(9000).Messages...))
		idle := r.host.Agent(session)

		turn := must(session.BeginTurn(ctx))
		check(session.SetVisibleHistory(ctx, true))
		failure := must(r.host.Agent(turn).BeforeRequest(ctx)).Failure
		if wantCode(t, failure, diag.ReplayScopeMismatch); !strings.Contains(failure.Hint, "turn the visible-history policy on") {
			t.Errorf("the hint is %q", failure.Hint)
		}
		_, err := r.host.Agent(turn).Compact(ctx, host.Demand{})
		wantCode(t, err, diag.Busy)
		must(idle.Start(ctx, host.Demand{}))
		if job := must(idle.Wait(ctx)); job.Status != host.Failed || job.Code != diag.Busy {
			t.Errorf("during the turn, the job is %+v", job)
		}
		check(turn.End(ctx))

		if result := must(idle.Compact(ctx, host.Demand{})); result.Unread.SealedReasoning != 1 {
			t.Errorf("after the turn: %+v", result)
		}
	})
}

func TestConsentThatWasWithdrawnEndsWithItsTurn(t *testing.T) {
	ctx, db := t.Context(), testdb.Open(t, testdb.SQLite(t))
	r := newRig(t, host.Config{Journal: db}, 0)
	r.foreign(100)
	session := must(db.Session(ctx, "s", sqlstore.SessionOptions{Format: responses.Format, Route: sqlstore.Route{Window: window}}))
	check(session.Append(ctx, sealedChat(9000).Messages...))
	check(session.SetVisibleHistory(ctx, true))
	turn := must(session.BeginTurn(ctx))
	agent := r.host.Agent(turn)
	check(session.SetVisibleHistory(ctx, false))
	check(turn.End(ctx))
	_, err := agent.Compact(ctx, host.Demand{})
	wantCode(t, err, diag.ReplayScopeMismatch)
}

func TestPruningComesFirstAndStands(t *testing.T) {
	ctx, db := t.Context(), testdb.Open(t, testdb.SQLite(t))
	r := newRig(t, host.Config{Journal: db, Policy: host.Policy{PruneBytes: 400}}, 0)
	session := must(db.Session(ctx, "s", sqlstore.SessionOptions{}))
	agent, long := r.host.Agent(session), "start"+strings.Repeat(" 漢字", 1500)+" end"
	results := func(h history.History) (pruned, whole int) {
		for _, m := range h.Messages {
			if text := m.Parts[0].Text; text == long {
				whole++
			} else if len(text) <= 400 && strings.HasPrefix(text, "start") && strings.HasSuffix(text, " end") && strings.ToValidUTF8(text, "") == text {
				pruned++
			}
		}
		return pruned, whole
	}
	for range 3 {
		check(session.Append(ctx, toolExchange(long)...))
	}
	if pruned, whole := results(must(agent.BeforeRequest(ctx)).History); pruned != 2 || whole != 1 {
		t.Fatalf("%d results are pruned and %d whole, want all but the one that is unread", pruned, whole)
	}
	r.wantCalls(0)

	check(session.Append(ctx, chat(9000)...))
	r.model.failWith(diag.QuotaExceeded)
	request := must(agent.BeforeRequest(ctx))
	wantCode(t, request.Failure, diag.QuotaExceeded)
	if pruned, _ := results(request.History); pruned != 3 {
		t.Errorf("%d results are pruned after the summary failed", pruned)
	}
}
