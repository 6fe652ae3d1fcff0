package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adrg/xdg"
	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/store/file"
	"github.com/compactx/compactx/store/sqlstore"
	"github.com/compactx/compactx/txn"
)

// An operator is at a shell, beside a host that shares its store.
type operator struct {
	*shell
	db *sqlstore.DB
}

func newOperator(t *testing.T, store string) operator {
	s := newShell(t)
	s.env["COMPACTX_STORE"] = store
	return operator{s, testdb.Open(t, store)}
}

// chat returns a source of the host's own that holds the sample.
func (o operator) chat(id string) *txn.Slice {
	return txn.NewSlice(id, testdb.Must(testdb.Must(file.Open(o.sample, file.Options{})).Snapshot(o.ctx)).History)
}

func (o operator) embed(src txn.Source, s txn.Summarizer) (txn.Result, error) {
	return testdb.Must(txn.New(o.db, s)).Compact(o.ctx, src, txn.Options{TargetWindow: 32_000})
}

func (o operator) decode(into any, line string) {
	o.Helper()
	stdout, _ := o.run(0, strings.Fields(line+" --json")...)
	testdb.Check(json.Unmarshal([]byte(stdout), into))
}

// wantListed checks the sources that an audit lists, by their last names.
func (o operator) wantListed(flags, want string) {
	o.Helper()
	var listing marker.Listing
	o.decode(&listing, "audit "+flags)
	var names []string
	for _, t := range listing.Transactions {
		names = append(names, filepath.Base(t.Source))
	}
	if got := strings.Join(names, " "); got != want {
		o.Errorf("audit %s lists %q, want %q", flags, got, want)
	}
}

func TestSourceNamesAHostsIDAndTheInputOfACopy(t *testing.T) {
	o := newOperator(t, testdb.SQLite(t))
	testdb.Must(o.embed(o.chat("chat"), extractive.Summarizer{}))
	o.compact(0, o.sample, "--target-window", "32000", "-o", o.path("out.json"))
	testdb.Check(os.Remove(o.sample))
	t.Chdir(o.dir)
	o.write("chat", "a file of the same name")

	o.wantListed("--source chat", "chat")
	o.wantListed("--source sample.json", "out.json")
	o.wantListed("--source nothing", "")
	o.expect(2, []string{"purge", "--source", "nothing"}, "source-unknown")
	o.expect(0, []string{"purge", "--source", "chat"}, "2 summaries and 0 kept", "of chat")
	o.expect(0, []string{"purge", "--source", "sample.json"}, "1 kept original", "out.json")
	o.expect(0, []string{"purge", "--source", "sample.json"}, "0 summaries and 0 kept")
	if store := o.env["COMPACTX_STORE"]; strings.Contains(o.read(store), "billing") || len(testdb.Must(os.ReadDir(store+".kept"))) > 0 {
		t.Error("history text is left")
	}
}

// A metered summariser bills 100,000 tokens in and 100 out for each call that it answers.
type metered struct {
	model, account string
	price          *txn.Price
	refusals       atomic.Int32
	billed         atomic.Int32
}

func (m *metered) Route() txn.Route {
	return txn.Route{Provider: "fake", Model: m.model, Account: m.account, Price: m.price, Limits: guard.Limits{Window: 200_000}}
}

func (m *metered) Summarize(_ context.Context, req txn.Request) (txn.Reply, error) {
	if m.refusals.Add(-1) >= 0 {
		return txn.Reply{}, &txn.CallError{Err: diag.New(diag.RateLimited, ""), RetryAfter: time.Millisecond}
	}
	m.billed.Add(1)
	return txn.Reply{Text: mockprovider.Gist(req.Summaries, req.Messages), Finish: marker.FinishStop, Usage: &marker.Usage{Input: 100_000, Output: 100}}, nil
}

func TestCostKeepsWhatWasReported(t *testing.T) {
	o := newOperator(t, testdb.SQLite(t))
	o.expect(0, []string{"audit", "--cost"}, "No call")
	dear, local := &metered{model: "dear", account: "team-a", price: &txn.Price{Input: 10}}, &metered{model: "local"}
	dear.refusals.Store(1)
	limited := testdb.Must(o.embed(o.chat("one"), dear))
	testdb.Must(o.embed(txn.Preview(o.chat("one")), local))
	testdb.Must(o.embed(o.chat("free"), extractive.Summarizer{}))

	var bill marker.Bill
	o.decode(&bill, "audit --cost --since 1h")
	paid, unpriced := int(dear.billed.Load()), int(local.billed.Load())
	want := marker.Spend{Calls: paid + 1, Input: 100_000 * paid, Output: 100 * paid, Cost: float64(paid), Unreported: 1}
	if bill.Accounts["team-a"] != want || bill.Models["dear"] != want || bill.Models["local"].Unpriced != unpriced ||
		bill.Total != want.Plus(bill.Models["local"]) || bill.Sources["one"] != bill.Total || len(bill.Sources) != 1 {
		t.Errorf("the bill is %+v, and the dear model's %+v", bill, want)
	}
	cost := fmt.Sprintf("$%d.0000", paid)
	o.expect(0, []string{"audit", "--cost", "--source", "one"}, "at least "+cost+"  team-a", "unknown", "with 1 call unreported")
	o.expect(0, []string{"audit", limited.ID.String()}, "at least", cost, "with 1 call unreported")
	o.expect(0, []string{"audit", "--cost", "--until", "1h"}, "No call")
}

// unanswering is a source whose process dies as it is given its checkpoint.
type unanswering struct{ txn.Source }

func (unanswering) Apply(context.Context, history.Replacement) error { return errors.New("killed") }

func TestStuckSessionsAreListedAndRecovered(t *testing.T) {
	testdb.Each(t, func(t *testing.T, store string) {
		o := newOperator(t, store)
		session := testdb.Must(o.db.Session(o.ctx, "s", sqlstore.SessionOptions{Format: o.chat("").History().Format}))
		testdb.Check(session.Append(o.ctx, o.chat("").History().Messages...))
		for _, src := range []txn.Source{
			testdb.Must(file.Open(o.write("file.json", o.read(o.sample)), file.Options{})),
			testdb.Must(file.Open(o.sample, file.Options{Output: o.path("out.json")})),
			session, o.chat("own"),
		} {
			_, err := o.embed(unanswering{src}, extractive.Summarizer{})
			testdb.WantCode(t, err, diag.CommitUnknown)
		}
		for i, name := range []string{"dead", "live"} {
			lease := testdb.Must(o.db.Acquire(o.ctx, name))
			opened := marker.Marker{Source: name, Epoch: 1, Txn: [16]byte{1, byte(i)}, Event: fsm.Open, State: fsm.Planned, Plan: &marker.Plan{}}
			testdb.Check(lease.Append(o.ctx, testdb.Must(marker.Seal(opened, marker.Marker{}))))
			if name == "dead" {
				testdb.Check(lease.Release(o.ctx))
			}
		}
		t.Setenv("XDG_STATE_HOME", o.path("xdg")) // where originals go beside PostgreSQL
		xdg.Reload()
		t.Cleanup(xdg.Reload)

		o.wantListed("--state running", "live")
		o.wantListed("--state abandoned", "file.json out.json session:s own dead")
		o.expect(0, []string{"audit"}, "planned (running)", "committing (abandoned)")
		o.expect(2, []string{"audit", "--state", "stuck"}, "abandoned")
		o.expect(6, []string{"recover"}, "Closed 4 transactions", "Its own host finishes it", "1 transaction still open")
		o.wantListed("--state abandoned", "own")
		o.wantListed("--state committed", "file.json out.json session:s")
		o.wantListed("--state running", "live")
		for _, name := range []string{o.path("file.json"), o.path("out.json"), "session:s"} {
			o.expect(0, []string{"show", name}, "[checkpoint]")
		}

		o.wantListed("--latest --state closed-failed", "dead")
		testdb.Must(o.embed(o.chat("dead"), extractive.Summarizer{}))
		o.wantListed("--latest --state closed-failed", "")
		o.run(0, "audit", "--verify")
	})
}

func TestRefusalsBeforeATransactionAreJournaledOnce(t *testing.T) {
	o := newOperator(t, testdb.SQLite(t))
	h := testdb.Must(host.New(host.Config{Journal: o.db, Summarizer: extractive.Summarizer{}, Policy: host.Policy{Window: 1000}}))
	asked := txn.NewSlice("asked", history.History{Messages: []history.Message{history.Say(history.User, strings.Repeat("word ", 2000))}})
	raw := txn.NewSlice("raw", history.History{Messages: []history.Message{{Raw: []byte("{}")}}})
	for range 3 {
		_, err := h.Agent(asked).BeforeRequest(o.ctx)
		testdb.WantCode(t, err, diag.QuestionTooLarge)
		_, err = o.embed(raw, extractive.Summarizer{})
		testdb.WantCode(t, err, diag.MessageIncomplete)
		o.compact(2, o.sample, "--in-place", "--provider", "openai", "--base-url", "no URL")
	}
	o.wantListed("--state closed-failed", "asked raw sample.json")
	o.expect(0, []string{"audit", "--latest"}, "(question-too-large)", "(message-incomplete)", "(invalid-option)")
	o.run(0, "audit", "--verify")
}

func TestVerifyFindsWhatAStoreOrItsDigestShows(t *testing.T) {
	const (
		first   = `(SELECT key FROM compactx_claims WHERE name = $1)`
		last    = `(SELECT txn FROM compactx_markers ORDER BY id DESC LIMIT 1)`
		lowered = `UPDATE compactx_claims SET seq = (SELECT count(*) FROM compactx_markers WHERE chain = key)`
	)
	for name, c := range map[string]struct {
		statements []string
		want       marker.Fault
	}{
		"a source":      {[]string{`DELETE FROM compactx_markers WHERE chain = ` + first, `DELETE FROM compactx_claims WHERE name = $1`}, marker.MissingRecord},
		"the newest":    {[]string{`DELETE FROM compactx_markers WHERE txn = ` + last, lowered}, marker.MissingRecord},
		"ends":          {[]string{`UPDATE compactx_markers SET ends = FALSE`}, marker.AlteredIndex},
		"a txn column":  {[]string{`UPDATE compactx_markers SET txn = chain WHERE id = 2`}, marker.AlteredIndex},
		"a claim":       {[]string{`DELETE FROM compactx_claims WHERE name = $1`}, marker.AlteredIndex},
		"a claim's end": {[]string{`UPDATE compactx_claims SET unclosed = 1`}, marker.AlteredIndex},
		"every trace":   {[]string{`DELETE FROM compactx_texts`, `DELETE FROM compactx_markers WHERE txn = ` + last, lowered}, marker.DigestMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, store string) {
				o := newOperator(t, store)
				for _, id := range []string{"first", "second", "second"} {
					testdb.Must(o.embed(o.chat(id), extractive.Summarizer{}))
				}
				var sound marker.Verification
				o.decode(&sound, "audit --verify")
				for _, statement := range c.statements {
					args := []any{[]byte("first")}[:strings.Count(statement, "$1")]
					testdb.Must(o.db.SQL().ExecContext(o.ctx, statement, args...))
				}
				if c.want == marker.DigestMismatch {
					o.run(0, "audit", "--verify")
					o.expect(7, []string{"audit", "--against", sound.Digest.String()}, string(c.want))
				} else {
					o.expect(7, []string{"audit", "--verify"}, string(c.want))
				}
			})
		})
	}
}

func TestADigestOutlastsGrowthAndPurging(t *testing.T) {
	o := newOperator(t, testdb.SQLite(t))
	testdb.Must(o.embed(o.chat("first"), extractive.Summarizer{}))
	stdout, _ := o.run(0, "audit", "--verify")
	digest := stdout[strings.LastIndex(stdout, " ")+1:]
	testdb.Must(o.embed(o.chat("second"), extractive.Summarizer{}))
	o.run(0, "purge", "--all")
	o.expect(0, []string{"audit", "--verify", "--against", digest}, "no faults")
	for _, malformed := range []string{"", "12", digest[:20]} {
		o.expect(2, []string{"audit", "--against", malformed}, "invalid-option")
	}
}

func TestEveryFaultIsExplainedAndDocumented(t *testing.T) {
	s := newShell(t)
	for _, entry := range marker.Faults() {
		s.expect(0, []string{"explain", string(entry.Fault)}, entry.Message, entry.Hint)
		s.expect(0, []string{"explain"}, string(entry.Fault))
		if !strings.Contains(s.read("../../docs/audit.md"), "`"+string(entry.Fault)+"`") {
			t.Errorf("docs/audit.md lacks %s", entry.Fault)
		}
	}
}
