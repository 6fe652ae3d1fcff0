package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/subagent"
	"github.com/compactx/compactx/internal/testkit/dshtest"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/proof"
	"github.com/compactx/compactx/store/sqlstore"
)

// dshFamily writes session p, its children and others into the shell's home,
// and returns the log of child c.
func (s *shell) dshFamily() string {
	project := s.path(".dsh/sessions/--app--")
	dshtest.Session{ID: "p"}.Write(s, project)
	dshtest.Session{ID: "once", Parent: "p", Events: []string{dshtest.OneShot}}.Write(s, project)
	dshtest.Child("waiting", "p", dshtest.Pending).Write(s, project)
	dshtest.Child("grandchild", "c").Write(s, project)
	dshtest.Child("abroad", "p").Write(s, filepath.Join(project, "..", "--other--"))
	return dshtest.Child("c", "p").Write(s, project)
}

// storedFamily puts the like in the shell's store, and returns child c.
func (s *shell) storedFamily() *sqlstore.Session {
	db := testdb.Open(s, s.env["COMPACTX_STORE"])
	fill := func(session *sqlstore.Session, err error) *sqlstore.Session {
		testdb.Check(err)
		testdb.Check(session.Append(s.ctx, history.Say(history.User, "Check the files."), history.Say(history.Assistant, "secret-of-"+session.Name())))
		for range dshtest.Turns {
			testdb.Check(session.Append(s.ctx, history.Say(history.User, "Go on."), history.Say(history.Assistant, strings.Repeat("The file has no fault.\n", 150))))
		}
		return session
	}
	spawn := func(parent *sqlstore.Session, name string, mode subagent.Mode, inbox ...sqlstore.Input) *sqlstore.Session {
		route := subagent.Route{Model: "child-model", Window: 8000}
		note := testdb.Must(json.Marshal(subagent.Event{Descriptor: &subagent.Descriptor{Version: 3, Mode: mode, Label: "Review\x1b[2J", Route: route}}))
		return fill(parent.Spawn(s.ctx, name, sqlstore.ChildOptions{
			SessionOptions: sqlstore.SessionOptions{Route: route}, Notes: [][]byte{note}, Inbox: inbox,
		}))
	}
	p := fill(db.Session(s.ctx, "p", sqlstore.SessionOptions{Route: sqlstore.Route{Model: "model-of-p", Window: 8000}}))
	c := spawn(p, "c", subagent.Continuable)
	spawn(p, "once", subagent.OneShot)
	spawn(p, "waiting", subagent.Continuable, sqlstore.Input{Message: history.Say(history.User, "One more.")})
	spawn(c, "grandchild", subagent.Continuable)
	return c
}

// eachFamily runs a test on both kinds of family. A session is named by prefix and its ID.
func eachFamily(t *testing.T, test func(s *shell, prefix string)) {
	t.Run("dsh", func(t *testing.T) {
		s := newShell(t)
		s.dshFamily()
		test(s, "")
	})
	t.Run("stored", func(t *testing.T) {
		s := newShell(t)
		s.storedFamily()
		test(s, sqlstore.SessionPrefix)
	})
}

func TestSubagentsListsCompactsAndRefuses(t *testing.T) {
	eachFamily(t, func(s *shell, prefix string) {
		subagents := func(line string) []string { return strings.Fields("subagents --closed " + prefix + line) }
		if listed, _ := s.run(0, subagents("p")...); strings.Count(listed, "\n") != 4 || strings.Contains(listed, "\x1b") {
			s.Errorf("listing:\n%s", listed)
		}
		s.expect(0, subagents("p --json"), `{"session_id":"c","mode":"continuable","label":"Review`, `{"session_id":"once","mode":"one-shot"`)
		s.expect(0, subagents("once"), "no subagents")
		s.expect(0, subagents("once --json"), `{"children":[]}`)

		s.expect(2, subagents("p once --json"), `"outcome":"unsupported-target"`, `"code":"unsupported-target"`, `"state":"closed-failed"`)
		s.expect(2, subagents("p grandchild"), "not-authorized")
		s.expect(2, subagents("p abroad"), "unknown-session")
		s.expect(4, subagents("p waiting"), "pending-input")
		s.expect(2, subagents("p c once"), "invalid-option")

		before, _ := s.run(0, "show", prefix+"c")
		s.expect(0, subagents("p c --json"), `"outcome":"compacted","target_session_id":"c"`, `"state":"committed"`)
		s.expect(0, subagents("p c"), `"c" has nothing to compact`)
		s.expect(0, []string{"recall", prefix + "c", "secret"}, "secret-of-c")
		if found, _ := s.run(0, append(s.wayBack(prefix+"c"), "secret")...); !strings.Contains(found, "secret-of-c") {
			s.Errorf("the child's way back finds %s", found)
		}
		s.run(0, "undo", prefix+"c", "--closed")
		s.expect(0, []string{"show", prefix + "c"}, before)
		s.expect(0, subagents("p c --visible-history"), `"c" was compacted`, proof.Disclosure)
	})
}

func TestSubagentIsSummarisedByItsOwnModel(t *testing.T) {
	for _, flags := range [][]string{nil, {"--model", "chosen"}} {
		eachFamily(t, func(s *shell, prefix string) {
			mock := &mockprovider.Provider{Count: mockprovider.PerBytes(4)}
			s.run(0, slices.Concat([]string{"subagents", prefix + "p", "c", "--closed"}, mockFlags(s.T, mock), flags)...)
			want := append([]string{"child-model"}, flags...)[len(flags)]
			stray := func(r mockprovider.Request) bool { return r.Model != want || strings.Contains(r.Text, "secret-of-p") }
			if requests := mock.Requests(); len(requests) == 0 || slices.ContainsFunc(requests, stray) {
				s.Errorf("%d calls, or not on %s with the child's history alone", len(requests), want)
			}
		})
	}
}

func mockFlags(t *testing.T, mock *mockprovider.Provider) []string {
	return strings.Fields(fmt.Sprint("--provider openai --context-window 64000 --base-url ", mock.Start(t, mockprovider.OpenAI)))
}

func TestStoredSubagentInATurnIsLiveAndBusy(t *testing.T) {
	testdb.Each(t, func(t *testing.T, store string) {
		s := newShell(t)
		s.env["COMPACTX_STORE"] = store
		turn := testdb.Must(s.storedFamily().BeginTurn(s.ctx))
		s.expect(4, []string{"subagents", "session:p", "c"}, "busy-target")
		s.expect(0, []string{"subagents", "session:p"}, "continuable  live")
		testdb.Check(turn.End(s.ctx))
		if listed, _ := s.run(0, "subagents", "session:p"); strings.Count(listed, "persisted") != 3 {
			t.Errorf("listing:\n%s", listed)
		}
		s.run(0, "subagents", "session:p", "c")
	})
}

func TestWhatIsNoParent(t *testing.T) {
	s := newShell(t)
	s.expect(2, []string{"subagents", s.sample}, "listing-unavailable")
	for _, command := range []string{"subagents", "mcp"} {
		s.expect(2, []string{command, "-"}, "a stream is not a session")
		s.expect(3, []string{command, s.path("missing")}, "source-unreadable")
	}
	s.expect(2, []string{"mcp", s.sample, "--visible-history"}, "invalid-option")
	if stdout, _ := s.run(3, "mcp", s.write("notes.txt", "Not a history."), "--json"); stdout != "" {
		t.Errorf("mcp printed %s", stdout)
	}
}
