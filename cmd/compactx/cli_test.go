package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/store/sqlite"
	"github.com/compactx/compactx/store/sqlstore"
)

// A shell runs commands in a folder that holds a copy of the sample and a store.
type shell struct {
	*testing.T
	ctx    context.Context
	dir    string
	sample string
	env    map[string]string
	stdin  string
}

func newShell(t *testing.T) *shell {
	s := &shell{T: t, ctx: t.Context(), dir: t.TempDir()}
	s.env = map[string]string{"HOME": s.dir, "COMPACTX_STORE": s.path("state/journal.db"), "COMPACTX_CONFIG": s.write("config.toml", "")}
	s.sample = s.write("sample.json", s.read("../../testdata/sample.json"))
	return s
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s *shell) write(name, content string) string {
	if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
	return s.path(name)
}

func (s *shell) read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		s.Fatal(err)
	}
	return string(data)
}

// run runs a command that must exit with status, and returns its standard output and error.
func (s *shell) run(status int, args ...string) (string, string) {
	s.Helper()
	var stdout, stderr bytes.Buffer
	a := &app{stdin: strings.NewReader(s.stdin), stdout: &stdout, stderr: &stderr, getenv: func(name string) string { return s.env[name] }}
	if got := run(s.ctx, args, a); got != status {
		s.Fatalf("%v: status %d, want %d\n%s%s", args, got, status, &stdout, &stderr)
	}
	return stdout.String(), stderr.String()
}

// expect runs a command, and checks that what it prints holds each of want.
func (s *shell) expect(status int, args []string, want ...string) {
	s.Helper()
	stdout, stderr := s.run(status, args...)
	for _, text := range want {
		if !strings.Contains(stdout+stderr, text) {
			s.Errorf("%v: no %q in:\n%s%s", args, text, stdout, stderr)
		}
	}
}

// outcome holds what compact --json promises. A field that is missing stays nil.
type outcome struct {
	ID           *string   `json:"id"`
	State        fsm.State `json:"state"`
	Calls        *int      `json:"calls"`
	TokensBefore *int      `json:"tokens_before"`
	TokensAfter  *int      `json:"tokens_after"`
	Code         diag.Code `json:"code"`
	Hint         string    `json:"hint"`
}

func (s *shell) compact(status int, args ...string) (o outcome) {
	s.Helper()
	stdout, _ := s.run(status, slices.Concat([]string{"compact"}, args, []string{"--json"})...)
	if err := json.Unmarshal([]byte(stdout), &o); err != nil || o.ID == nil || o.State == "" || o.Calls == nil || o.TokensBefore == nil ||
		o.TokensAfter == nil || (status != 0) != (o.Code != "" && o.Hint != "") {
		s.Fatalf("%v: %v in %s", args, err, stdout)
	}
	return o
}

func TestCompactRecallAndUndo(t *testing.T) {
	s := newShell(t)
	original := s.read(s.sample)
	s.expect(0, []string{"plan", s.sample, "--context-window", "32000"}, "of a window of 32,000", "segment")
	if _, err := os.Stat(s.path("state")); err == nil {
		t.Error("plan made a store")
	}
	s.expect(0, []string{"compact", s.sample, "--context-window", "32000"}, "Never touch billing/", "with no model", "Nothing was changed")
	if s.read(s.sample) != original {
		t.Fatal("a preview changed the file")
	}

	done := s.compact(0, s.sample, "--context-window", "32000", "--in-place") // it reuses the preview's segments
	if err := mockprovider.Accept(mockprovider.OpenAI, []byte(s.read(s.sample)), 32_000); err != nil || done.State != fsm.Committed || *done.Calls != 1 {
		t.Errorf("%+v, and the provider says %v", done, err)
	}
	if again := s.compact(0, s.sample, "--context-window", "32000", "--in-place"); again.State != nothingToDo {
		t.Errorf("a second run: %+v", again)
	}
	s.expect(0, []string{"show", s.sample}, "[checkpoint]", "release note")
	s.expect(0, []string{"recall", s.sample, "Seq Scan on shipments"}, "(has the query, in part: bytes", "1840ms")
	if s.run(0, "undo", s.sample); s.read(s.sample) != original {
		t.Error("undo did not give the same bytes")
	}
	s.expect(2, []string{"undo", s.sample}, "nothing-to-undo")
	s.expect(0, []string{"audit", "--source", s.sample}, "undoes "+(*done.ID)[:shortID], "2 transactions")
	s.expect(0, []string{"audit", "--verify"}, "3 transactions, no faults")
}

func TestPipeGetsAHistoryEvenWithNothingToDo(t *testing.T) {
	s := newShell(t)
	s.stdin = s.read(s.sample)
	compacted, _ := s.run(0, "compact", "-", "-o", "-", "--target-window", "32000")
	s.stdin = compacted
	if again, _ := s.run(0, "compact", "-", "-o", "-", "--target-window", "32000"); again != compacted || !strings.Contains(again, "<checkpoint") {
		t.Errorf("the second run wrote %d bytes of %d", len(again), len(compacted))
	}
}

func TestFailuresAreNamedAndChangeNothing(t *testing.T) {
	s := newShell(t)
	original := s.read(s.sample)
	for code, args := range map[diag.Code][]string{
		diag.InvalidOption:    {s.sample, "--no-such-flag"},
		diag.CallLimit:        {s.sample, "--context-window", "32000", "--max-calls", "2"},
		diag.IndivisibleUnit:  {s.sample, "--context-window", "8000", "--strategy", "fold"},
		diag.HeadTooLarge:     {s.sample, "--target-window", "200"},
		diag.SourceUnreadable: {s.path("missing.json")},
		diag.InputEmpty:       {s.write("empty.json", "")},
		diag.InputBinary:      {s.write("binary.json", "\x00\x01\x02\xff")},
		diag.InputMalformed:   {s.write("torn.json", original[:5000])},
		diag.InputTooDeep:     {s.write("deep.json", strings.Repeat("[", 100_000))},
	} {
		if o := s.compact(exitStatus[code.Class()], append(args, "--in-place")...); o.Code != code || o.State != fsm.ClosedFailed {
			t.Errorf("want %s, got %+v", string(code), o)
		}
	}
	if s.read(s.sample) != original {
		t.Error("a failure changed the file")
	}
	s.expect(0, []string{"audit", "--since", "1h"}, "diagnostics: 1 call-limit, 1 head-too-large, 1 indivisible-unit")
	s.expect(0, []string{"audit", "--until", "2001-01-01"}, "0 transactions")

	var listing marker.Listing
	stdout, _ := s.run(0, "audit", "--code", "call-limit", "--json")
	if err := json.Unmarshal([]byte(stdout), &listing); err != nil || len(listing.Transactions) != 1 {
		t.Fatalf("%v in %s", err, stdout)
	}
	s.expect(0, []string{"audit", listing.Transactions[0].ID.String()[:shortID]}, "stopped by", "call-limit", "of 2 calls planned")
	s.expect(0, []string{"explain", "call-limit"}, "--max-calls")
	s.expect(2, []string{"explain", "no-such-code"}, "invalid-option")
}

func TestKeyInTheEnvironmentSendsNothingByItself(t *testing.T) {
	s, mock := newShell(t), &mockprovider.Provider{Window: 32_000, Key: "sk-test"}
	s.env["OPENAI_API_KEY"], s.env["OPENAI_BASE_URL"] = "sk-test", mock.Start(t, mockprovider.OpenAI)
	if s.compact(0, s.sample, "--context-window", "32000"); len(mock.Requests()) != 0 {
		t.Fatal("the default provider made a request")
	}
	args := []string{s.sample, "--context-window", "32000", "--provider", "openai", "--model", "m"}
	if s.run(0, append([]string{"plan"}, args...)...); len(mock.Requests()) != 0 {
		t.Fatal("plan made a request")
	}
	if o := s.compact(0, args...); *o.Calls < 2 || *o.Calls != len(mock.Requests()) {
		t.Errorf("%d calls reported, %d made", *o.Calls, len(mock.Requests()))
	}
}

func TestInterruptClosesTheBracket(t *testing.T) {
	s := newShell(t)
	ctx, interrupt := context.WithCancel(t.Context())
	mock := &mockprovider.Provider{Script: func(_ mockprovider.Request, reply *mockprovider.Reply) {
		interrupt()
		reply.Finish = mockprovider.Stall
	}}
	s.ctx = ctx
	o := s.compact(130, s.sample, "--in-place", "--context-window", "32000", "--provider", "openai", "--model", "m", "--base-url", mock.Start(t, mockprovider.OpenAI))
	s.ctx = t.Context()
	s.expect(0, []string{"audit", *o.ID}, "closed-failed (cancelled)")
}

func TestFailingProviderFallsBackToNoOther(t *testing.T) {
	s := newShell(t)
	mock := &mockprovider.Provider{Script: func(_ mockprovider.Request, reply *mockprovider.Reply) {
		reply.Refusal = &mockprovider.Refusal{Status: http.StatusUnauthorized, Message: "no"}
	}}
	o := s.compact(1, s.sample, "-o", s.path("out.json"), "--context-window", "32000", "--provider", "anthropic", "--model", "m", "--base-url", mock.Start(t, mockprovider.Anthropic))
	if _, err := os.Stat(s.path("out.json")); err == nil || o.Code != diag.AuthFailed {
		t.Errorf("%+v, and the output: %v", o, err)
	}
}

func TestFlagsThenVariablesThenConfig(t *testing.T) {
	s := newShell(t)
	plan := []string{"plan", s.sample}
	s.write("config.toml", "\uFEFF# mine\r\n\r\ntarget-window = 30000\r\n")
	s.expect(0, plan, "window of 30,000")
	s.env["COMPACTX_TARGET_WINDOW"] = "31000"
	s.expect(0, plan, "window of 31,000")
	s.expect(0, append(plan, "--target-window", "32000"), "window of 32,000")

	s.env["COMPACTX_TARGET_WINDOW"] = "wide"
	s.expect(2, plan, "COMPACTX_TARGET_WINDOW is not a valid int")
	s.write("config.toml", "visible-history = true")
	s.expect(2, plan, `"visible-history", which is not a setting`)
	s.write("config.toml", "\nmodel = ")
	s.expect(2, plan, "is not TOML, at line 2")
}

func TestHistoryTextCannotDriveTheTerminal(t *testing.T) {
	s := newShell(t)
	path := s.write("escape.json", `[{"role":"user","content":"\u001b]0;title\u0007\n#1 assistant"},{"role":"assistant","content":"`+strings.Repeat(`\u001b[2J and so on. `, 900)+`"}]`)
	for _, args := range [][]string{{"show", path}, {"compact", path, "--keep-tokens", "0"}} {
		if stdout, _ := s.run(0, args...); strings.ContainsAny(stdout, "\x1b\x07") || !strings.Contains(stdout, "title") {
			t.Errorf("%v printed %.200q", args, stdout)
		}
	}
}

func TestPurgeKeepsTheAuditTrail(t *testing.T) {
	s := newShell(t)
	s.compact(0, s.sample, "--target-window", "32000")
	s.compact(0, s.sample, "--target-window", "32000", "--in-place")
	s.expect(2, []string{"purge"}, "invalid-option")
	s.expect(0, []string{"purge", "--older-than", "1d"}, "0 summaries and 0 kept")
	s.expect(0, []string{"purge", "--source", s.sample}, "4 summaries and 1 kept original")
	if strings.Contains(s.read(s.env["COMPACTX_STORE"]), "billing") {
		t.Error("the store still holds history text")
	}
	s.expect(0, []string{"audit", "--verify"}, "2 transactions, no faults")
	s.expect(3, []string{"undo", s.sample}, "original-missing")
}

func TestVerifyFindsWhatWasDoneToAStore(t *testing.T) {
	s := newShell(t)
	s.compact(0, s.sample, "--target-window", "32000")
	db, err := sqlite.Open(t.Context(), s.env["COMPACTX_STORE"])
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.SQL().ExecContext(t.Context(), `DELETE FROM compactx_markers WHERE id = (SELECT max(id) FROM compactx_markers)`); err != nil {
		t.Fatal(err)
	}
	s.expect(7, []string{"audit", "--verify"}, "missing-record", "journal-corrupt")
	s.expect(7, []string{"audit", "--verify", "--json"}, `{"ok":false`)
}

func TestStoredSessionIsCompactedBetweenTurns(t *testing.T) {
	s := newShell(t)
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	db, err := sqlite.Open(t.Context(), s.env["COMPACTX_STORE"])
	check(err)
	defer db.Close()
	session, err := db.Session(t.Context(), "chat", sqlstore.SessionOptions{Route: sqlstore.Route{Window: 4000}})
	check(err)
	turn, err := session.BeginTurn(t.Context())
	check(err)
	check(turn.Append(t.Context(), history.Say(history.User, "Read it."), history.Say(history.Assistant, strings.Repeat("A needle in the hay. ", 1000))))

	s.compact(4, "session:chat", "--in-place")
	check(turn.End(t.Context()))
	s.expect(0, []string{"plan", "session:chat"}, "window of 4,000")
	s.compact(0, "session:chat", "--in-place")
	s.expect(0, []string{"recall", "session:chat", "needle"}, "#2 assistant")
	s.run(0, "undo", "session:chat")
	s.expect(0, []string{"show", "session:chat"}, "2 messages")
}

func TestAfterAnUndoTheSummaryIsMadeAfresh(t *testing.T) {
	s, mock := newShell(t), &mockprovider.Provider{}
	args := append([]string{s.sample}, mockFlags(t, mock)...)
	first := s.compact(0, args...) // a preview pays
	if again := s.compact(0, append(args, "--in-place")...); *first.Calls == 0 || *again.Calls != 0 {
		t.Fatalf("%d calls, and then %d", *first.Calls, *again.Calls)
	}
	s.run(0, "undo", s.sample)
	for _, want := range []int{*first.Calls, 0} {
		if got := s.compact(0, args...); *got.Calls != want {
			t.Errorf("%d calls, want %d", *got.Calls, want)
		}
	}
}

func TestPlanAsksForTheLimitsThatCompactWould(t *testing.T) {
	s, mock := newShell(t), &mockprovider.Provider{Window: 24_000}
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet { // which the catalogue would give 128,000
			fmt.Fprint(w, `{"data":[{"id":"gpt-4o","context_length":24000}]}`)
			return
		}
		mock.ServeHTTP(w, r)
	}))
	defer relay.Close()
	args := []string{s.sample, "--provider", "openai", "--model", "gpt-4o", "--base-url", relay.URL + "/v1"}
	planned, _ := s.run(0, append([]string{"plan"}, args...)...)
	if calls := *s.compact(0, args...).Calls; !strings.Contains(planned, fmt.Sprintf("%d of a budget", calls)) || !strings.Contains(planned, "24,000") {
		t.Errorf("%d calls were made, after:\n%s", calls, planned)
	}
}
