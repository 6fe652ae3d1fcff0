package sqlstore_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
	"github.com/compactx/compactx/internal/testkit/testdb"
	"github.com/compactx/compactx/store/sqlstore"
)

func say(texts ...string) (messages []history.Message) {
	for _, text := range texts {
		messages = append(messages, history.Say(history.User, text))
	}
	return messages
}

func thought(text string) history.Message {
	return history.Message{Role: history.Assistant, Parts: []history.Part{
		{Kind: history.Reasoning, Text: "thinking", Bound: true}, {Kind: history.Text, Text: text}}}
}

func result(text string) history.Message {
	return history.Message{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, CallID: "c", Text: text}}}
}

// outline writes a message as its texts, and a checkpoint as its last word.
func outline(messages []history.Message) string {
	var words []string
	for _, m := range messages {
		var texts []string
		for _, p := range m.Parts {
			texts = append(texts, p.Text[strings.LastIndex(p.Text, "\n")+1:])
		}
		words = append(words, strings.Join(texts, "+"))
	}
	return strings.Join(words, " ")
}

// wantVisible also holds the totals that were kept against a fresh count.
func wantVisible(t *testing.T, s *sqlstore.Session, want string) {
	t.Helper()
	snapshot, status := testdb.Must(s.Snapshot(t.Context())), testdb.Must(s.Status(t.Context()))
	h := snapshot.History
	if got := outline(h.Messages); got != want {
		t.Fatalf("the history is %q, want %q", got, want)
	}
	if status.Messages != len(h.Messages) || status.Tokens != h.Tokens() || status.Generation != snapshot.Generation {
		t.Fatalf("the status is %+v, want %d messages of %d tokens", status, len(h.Messages), h.Tokens())
	}
}

func wantReplaced(t *testing.T, s *sqlstore.Session, want string) {
	t.Helper()
	var replaced []history.Message
	testdb.Check(s.Replaced(t.Context(), func(m history.Message) { replaced = append(replaced, m) }))
	if got := outline(replaced); got != want {
		t.Fatalf("the replaced messages are %q, want %q", got, want)
	}
}

func replacement(t *testing.T, s *sqlstore.Session, count int, summary string) history.Replacement {
	id := uuid.New()
	return history.Replacement{ID: id, Count: count, Digest: testdb.Must(s.History(t.Context())).Digest(count),
		Checkpoint: history.CheckpointHeader(id) + "\n" + summary}
}

func eachSession(t *testing.T, test func(*testing.T, *sqlstore.DB, *sqlstore.Session)) {
	testdb.Each(t, func(t *testing.T, name string) {
		db := testdb.Open(t, name)
		test(t, db, testdb.Must(db.Session(t.Context(), "s", sqlstore.SessionOptions{})))
	})
}

func TestSessionRoundTripsAnyBytes(t *testing.T) {
	const odd = "nul \x00, bad \xff\xc3, 漢"
	message := history.Message{Role: odd, Raw: []byte(odd), Parts: []history.Part{
		{Kind: history.Image, Text: odd, CallID: odd, Name: odd, URL: odd, OpaqueBytes: 7, Failed: true}, {Bound: true}, {Unfinished: true}, {}}}
	route := sqlstore.Route{Provider: odd, Model: odd, Effort: "high", Window: 8000}
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, db := t.Context(), testdb.Open(t, name)
		for i, format := range []history.Format{nil, anthropic.Format} {
			message := message
			if format == nil {
				message.Raw = nil
			}
			want := history.History{Format: format, Head: []history.Message{message}, Tools: []byte(odd),
				Messages: []history.Message{message, {Raw: message.Raw, Parts: []history.Part{{}}}}, Model: odd, Window: 8000}
			s := testdb.Must(db.Session(ctx, fmt.Sprint(odd, i), sqlstore.SessionOptions{Format: format, Route: route}))
			testdb.Check(s.Append(ctx, want.Messages...))
			testdb.Check(s.SetHead(ctx, want.Tools, want.Head...))

			want.Messages[0].Number, want.Messages[1].Number = 1, 2
			s = testdb.Must(testdb.Open(t, name).OpenSession(ctx, s.Name()))
			if got := testdb.Must(s.History(ctx)); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
			if got := testdb.Must(s.Status(ctx)).Route; got != route {
				t.Errorf("the route is %+v", got)
			}
		}
		if got := testdb.Must(db.Sessions(ctx)); !slices.Equal(got, []string{odd + "0", odd + "1"}) {
			t.Errorf("the sessions are %q", got)
		}
	})
}

func TestSessionRefusesWhatItCannotSend(t *testing.T) {
	eachSession(t, func(t *testing.T, db *sqlstore.DB, _ *sqlstore.Session) {
		ctx, chat := t.Context(), sqlstore.SessionOptions{Format: openai.Format}
		_, err := db.OpenSession(ctx, "missing")
		testdb.WantCode(t, err, diag.UnknownSession)
		for _, name := range []string{"", "s"} {
			_, err = db.Session(ctx, name, chat)
			testdb.WantCode(t, err, diag.InvalidOption)
		}
		s := testdb.Must(db.Session(ctx, "chat", chat))
		testdb.WantCode(t, s.Append(ctx, say("lost")[0], result("no raw")), diag.InvalidOption)
		testdb.Check(s.Append(ctx, say("kept")...))
		wantVisible(t, s, "kept")
		if raw := testdb.Must(s.History(ctx)).Messages[0].Raw; !strings.Contains(string(raw), `"kept"`) {
			t.Errorf("plain text was given the Raw %s", raw)
		}
	})
}

func TestGenerationMovesOnlyWithTheHistory(t *testing.T) {
	eachSession(t, func(t *testing.T, _ *sqlstore.DB, s *sqlstore.Session) {
		ctx := t.Context()
		testdb.Check(s.Append(ctx, say("a")...))
		for name, change := range map[string]func() error{
			"head":  func() error { return s.SetHead(ctx, []byte("[]"), history.Say(history.System, "be brief")) },
			"route": func() error { return s.SetRoute(ctx, sqlstore.Route{Model: "m"}) },
			"clear": func() error { return s.Clear(ctx) },
		} {
			for _, moves := range []bool{true, false} {
				before := testdb.Must(s.Status(ctx)).Generation
				testdb.Check(change())
				if moved := testdb.Must(s.Status(ctx)).Generation != before; moved != moves {
					t.Errorf("%s: the generation moved: %t, want %t", name, moved, moves)
				}
			}
		}
		wantVisible(t, s, "")
	})
}

func TestCompactionsStackAndUndo(t *testing.T) {
	eachSession(t, func(t *testing.T, _ *sqlstore.DB, s *sqlstore.Session) {
		ctx := t.Context()
		testdb.Check(s.Append(ctx, append(say("a", "b"), thought("c"))...))
		first := replacement(t, s, 2, "ONE")
		testdb.Check(s.Append(ctx, say("d")...))
		testdb.Check(s.Apply(ctx, first))
		wantVisible(t, s, "ONE c d")
		want := sqlstore.Compaction{Seq: 5, Messages: 2, Tokens: history.History{Messages: say("a", "b")}.Tokens()}
		if got, _, _ := s.Compaction(ctx, first.ID); got != want {
			t.Errorf("the compaction is %+v, want %+v", got, want)
		}

		testdb.Check(s.Append(ctx, thought("e")))
		second, stale := replacement(t, s, 2, "TWO"), replacement(t, s, 1, "STALE")
		testdb.Check(s.Apply(ctx, second))
		testdb.Check(s.Apply(ctx, first))
		testdb.Check(s.Restore(ctx, first.ID))
		testdb.WantCode(t, s.Apply(ctx, stale), diag.SourceChanged)
		wantVisible(t, s, "TWO d e")
		wantReplaced(t, s, "a b ONE c")

		testdb.Check(s.Restore(ctx, second.ID))
		testdb.Check(s.Apply(ctx, second))
		wantVisible(t, s, "ONE c d thinking+e")
		wantReplaced(t, s, "a b")
		testdb.Check(s.Restore(ctx, first.ID))
		wantVisible(t, s, "a b thinking+c d e")
		wantReplaced(t, s, "")
	})
}

func firstThree(text string) string { return text[:min(3, len(text))] }

func TestPruningIsDurableAndUnbindsWhatFollows(t *testing.T) {
	eachSession(t, func(t *testing.T, _ *sqlstore.DB, s *sqlstore.Session) {
		ctx := t.Context()
		testdb.Check(s.Append(ctx, thought("a"), result("lengthy"), thought("b"), result("newest")))
		r := replacement(t, s, 1, "ONE")
		testdb.Check(s.Apply(ctx, r))
		testdb.Check(s.Append(ctx, thought("c")))
		for _, want := range []int{1, 0} {
			if got := testdb.Must(s.Prune(ctx, 2, firstThree)); got != want {
				t.Errorf("pruned %d, want %d", got, want)
			}
		}
		wantVisible(t, s, "ONE len b newest c")
		testdb.Check(s.Restore(ctx, r.ID))
		wantVisible(t, s, "thinking+a len b newest c")
		wantReplaced(t, s, "lengthy")
	})
}

func TestPruningChangesOnlyTheResultInRaw(t *testing.T) {
	db := testdb.Open(t, testdb.SQLite(t))
	for format, raw := range map[history.Format]string{
		openai.Format:    `{"role": "tool", "x": 1.0, "tool_call_id": "tool", "content": "%s"}`,
		responses.Format: `{"type":"function_call_output","call_id":"tool","output":"%s"}`,
		anthropic.Format: `{"role":"user","content":[{"type":"tool_result","tool_use_id":"tool","content":[{"type":"text","text":"%s"}]},{"type":"text","text":"go on"}]}`,
	} {
		s := testdb.Must(db.Session(t.Context(), format.Name(), sqlstore.SessionOptions{Format: format}))
		testdb.Check(s.Append(t.Context(), testdb.Must(format.Decode(fmt.Appendf(nil, raw, `a tool said \"content\"`)))))
		testdb.Must(s.Prune(t.Context(), 0, firstThree))
		if got, want := string(testdb.Must(s.History(t.Context())).Messages[0].Raw), fmt.Sprintf(raw, "a t"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestRestatedMessagesComeAndGoWithTheirCheckpoint(t *testing.T) {
	ctx := t.Context()
	s := testdb.Must(testdb.Open(t, testdb.SQLite(t)).Session(ctx, "s", sqlstore.SessionOptions{Format: anthropic.Format}))
	for _, raw := range []string{
		`{"role":"user","content":"a"}`, `{"role":"system","content":[{"type":"tool_addition"}]}`, `{"role":"assistant","content":"b"}`, `{"role":"user","content":"c"}`,
	} {
		testdb.Check(s.Append(ctx, testdb.Must(anthropic.Format.Decode([]byte(raw)))))
	}
	r := replacement(t, s, 3, "ONE")
	testdb.Check(s.Apply(ctx, r))
	wantVisible(t, s, `ONE {"type":"tool_addition"} Noted. c`)
	for count := 1; count <= 3; count++ { // the next cut may fall among them
		again := replacement(t, s, count, "TWO")
		testdb.Check(s.Apply(ctx, again))
		wantVisible(t, s, `TWO {"type":"tool_addition"} Noted. c`)
		testdb.Check(s.Restore(ctx, again.ID))
		wantVisible(t, s, `ONE {"type":"tool_addition"} Noted. c`)
	}
	testdb.Check(s.Restore(ctx, r.ID))
	wantVisible(t, s, `a {"type":"tool_addition"} b c`)
}

func TestAppendJoinsTheHostsTransaction(t *testing.T) {
	eachSession(t, func(t *testing.T, db *sqlstore.DB, s *sqlstore.Session) {
		tx := testdb.Must(db.SQL().BeginTx(t.Context(), nil))
		testdb.Check(s.AppendTx(t.Context(), tx, say("dropped")...))
		testdb.Check(tx.Rollback())
		tx = testdb.Must(db.SQL().BeginTx(t.Context(), nil))
		testdb.Check(s.AppendTx(t.Context(), tx, say("kept")...))
		wantVisible(t, s, "")
		testdb.Check(tx.Commit())
		wantVisible(t, s, "kept")
	})
}

func TestTurnsAndMaintenanceExcludeEachOther(t *testing.T) {
	eachSession(t, func(t *testing.T, _ *sqlstore.DB, s *sqlstore.Session) {
		ctx := t.Context()
		turn := testdb.Must(s.BeginTurn(ctx))
		testdb.WantCode(t, s.WhileIdle(ctx, func() error { return nil }), diag.Busy)
		testdb.Check(turn.Append(ctx, say("during")...))
		testdb.Check(turn.End(ctx))
		testdb.WantCode(t, turn.Append(ctx, say("after")...), diag.Fenced)
		wantVisible(t, s, "during")

		testdb.Check(s.WhileIdle(ctx, func() error {
			_, err := s.BeginTurn(ctx)
			testdb.WantCode(t, err, diag.Busy)
			return nil
		}))
		testdb.Must(s.BeginTurn(ctx))
	})
}

func TestConsentIsCopiedAtCreationAndAtAdmission(t *testing.T) {
	eachSession(t, func(t *testing.T, db *sqlstore.DB, old *sqlstore.Session) {
		ctx := t.Context()
		testdb.Check(db.SetVisibleHistoryDefault(ctx, true))
		s := testdb.Must(db.Session(ctx, "new", sqlstore.SessionOptions{}))
		if testdb.Must(old.Status(ctx)).VisibleHistory || !testdb.Must(db.VisibleHistoryDefault(ctx)) {
			t.Error("the default reached a session that existed, or was not kept")
		}
		turn := testdb.Must(s.BeginTurn(ctx))
		testdb.Check(s.SetVisibleHistory(ctx, false))
		if !testdb.Must(turn.VisibleHistory(ctx)) || testdb.Must(s.Status(ctx)).VisibleHistory {
			t.Error("want consent for the turn that has begun, and none for the session")
		}
	})
}

func TestASessionTakesItsFirstFormatAndRefusesWhatItCouldNotCompact(t *testing.T) {
	testdb.Each(t, func(t *testing.T, name string) {
		ctx, db := t.Context(), testdb.Open(t, name)
		said := testdb.Must(openai.Format.Decode([]byte(`{"role":"user","content":"Hello."}`)))
		if err := testdb.Must(db.Session(ctx, "s", sqlstore.SessionOptions{})).Append(ctx, said); diag.CodeOf(err) != diag.MessageIncomplete {
			t.Errorf("Raw with no format: %v", err)
		}
		inFormat := sqlstore.SessionOptions{Format: openai.Format}
		testdb.Check(testdb.Must(db.Session(ctx, "old", inFormat)).Append(ctx, said))
		testdb.Must(db.SQL().ExecContext(ctx, `UPDATE compactx_sessions SET format = ''`))
		testdb.Must(db.Session(ctx, "old", inFormat))
		s := testdb.Must(db.OpenSession(ctx, "old"))
		if err := s.Append(ctx, history.Message{Role: history.User, Raw: said.Raw}); diag.CodeOf(err) != diag.MessageIncomplete {
			t.Errorf("Raw with no parts: %v", err)
		}
		if err := s.Append(ctx, said); err != nil {
			t.Error(err)
		}
	})
}
