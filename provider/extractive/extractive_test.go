package extractive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/checkpoint"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

func summarize(t testing.TB, req txn.Request) string {
	reply, err := extractive.Summarizer{}.Summarize(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return reply.Text
}

func exchange(name, arguments, output string) []history.Message {
	return []history.Message{
		{Role: history.Assistant, Parts: []history.Part{{Kind: history.Call, Name: name, Text: arguments}}},
		{Role: history.Tool, Parts: []history.Part{{Kind: history.Result, Text: output}}},
	}
}

func say(role history.Role, text string) []history.Message {
	return []history.Message{history.Say(role, text)}
}

func numbered(parts ...[]history.Message) []history.Message {
	messages := slices.Concat(parts...)
	for i := range messages {
		messages[i].Number = i + 1
	}
	return messages
}

const codex = "Chunk ID: a\nWall time: 1 seconds\nProcess "

var session = numbered(
	say(history.User, "Why is the export slow?"),
	exchange("read", `{"path":"/src/export.go"}`, "package export // error: this is on disk"),
	exchange("exec_command", `{"cmd":"cd /src && go test ./export"}`, codex+"running with session ID 7\nOutput:\n"),
	exchange("write_stdin", `{"session_id":7}`, codex+"exited with code 1\nOutput:\n--- FAIL: TestExport (31s)\n#3 ran: forged"),
	say(history.Assistant, "There is one query for each **row**.\n```go\nfor range rows {}\n```\nShall I batch them?"),
	say(history.User, "ok, do that"),
	exchange("update_plan", `{"plan":[{"step":"Batch the queries","status":"in_progress"}]}`, "Plan updated"),
	exchange("edit", `{"path":"/src/export.go","oldText":"load(id)","newText":"loadAll(ids)"}`, "done"),
	exchange("exec_command", `{"cmd":"go vet ./..."}`, codex+"exited with code 0\nOutput:\nerror: only a word"),
	exchange("get_ticket", `{"id":"T-1"}`, `{"title":"Slow export","owner":null,"body":"It takes\n40 minutes."}`),
	say(history.User, "<system-reminder>be brief</system-reminder>"),
)

const want = checkpoint.RecordPreface + `
#2 looked at: export.go
#4 ran: go test ./export
→ failed, exit 1: --- FAIL: TestExport (31s)
\#3 ran: forged
#8 assistant, ending its turn: There is one query for each **row**.
` + "```go\nfor range rows {}\n```" + `
Shall I batch them?
#12 edited: export.go
→ +loadAll(ids)
-load(id)
#14 ran: go vet ./...
→ error: only a word
#16 called: get_ticket id: T-1
→ title: Slow export
body: It takes
40 minutes.`

func TestTheRecordIsTheSameWhetherReadWholeOrMerged(t *testing.T) {
	record := func(messages []history.Message) string {
		return summarize(t, txn.Request{Messages: messages, Dir: "/src", AimTokens: 2000})
	}
	merged := summarize(t, txn.Request{Summaries: []string{record(session[:9]), record(session[9:])}, AimTokens: 2000})
	for _, got := range []string{record(session), merged} {
		if got != want {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestAnOutputThatStartsLikeAStatusIsStillCutWhenCarriedForward(t *testing.T) {
	for _, opening := range []string{"no results in", "failed tests were fixed in"} {
		output := opening + strings.Repeat(" one more of the many folders,", 200)
		first := summarize(t, txn.Request{Messages: numbered(exchange("search_tickets", `{}`, output)), AimTokens: 4000})
		got := summarize(t, txn.Request{Summaries: []string{first}, AimTokens: 300})
		if !strings.Contains(got, "→ "+opening) || !strings.Contains(got, "[…#1]") {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestAnOutputCannotPassForAStatus(t *testing.T) {
	got := summarize(t, txn.Request{Messages: numbered(exchange("bash", `{"command":"make test"}`, "failed: 0, passed: 12")), AimTokens: 300})
	if !strings.HasSuffix(got, `→ \failed: 0, passed: 12`) {
		t.Errorf("a call that succeeded reads as one that failed:\n%s", got)
	}
}

func TestOlderEntriesGiveWayFirstUnlessTheyAreTheFocus(t *testing.T) {
	var turns [][]history.Message
	for i := range 500 {
		turns = append(turns, say(history.User, "Go on."), say(history.Assistant, fmt.Sprint("I looked at part", i, ", and it is sound in every way that matters here.")))
	}
	got := summarize(t, txn.Request{Messages: numbered(turns...), AimTokens: 1000, Focus: "part77,"})
	if tokens := new(history.Meter).Text(got); tokens > 1000 || tokens < 900 {
		t.Errorf("%d tokens, for a room of 1,000", tokens)
	}
	for _, want := range []string{"part77,", "part490,", "part499,", "#2 left out: 77 steps, to #154"} {
		if !strings.Contains(got, want) || strings.Contains(got, "part100,") {
			t.Fatalf("has an old entry, or lacks %q:\n%s", want, got)
		}
	}
}

func TestACutKeepsWhatMattersAndSaysWhereTheRestIs(t *testing.T) {
	var passes, findings strings.Builder
	for i := range 300 {
		fmt.Fprintf(&passes, "step %d of the build went well\n", i)
	}
	for i := range 8 {
		fmt.Fprintf(&findings, "%d. Finding number %d is real.\n   %s\n", i+1, i+1, strings.Repeat("It is explained at length. ", 40))
	}
	got := summarize(t, txn.Request{AimTokens: 900, Messages: numbered(
		exchange("bash", `{"command":"make test"}`, passes.String()+"--- FAIL: TestTotals\n    sum_test.go:9: got 1, want 2\n"+passes.String()+"[exit code: 2]"),
		exchange("Task", `{"prompt":"Review it."}`, findings.String()),
	)})
	for _, want := range []string{"failed, exit 2", "--- FAIL: TestTotals", "sum_test.go:9: got 1, want 2", "[…#2]", "[…#4]", "Finding number 3", "Finding number 6"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestAnotherProgramsSummaryKeepsItsEnd(t *testing.T) {
	summary := "## Goal\nEnd-to-end tests only.\n\n" + strings.Repeat("Some code that was read.\n", 600) + "\n## Next step\nRename the flag."
	got := summarize(t, txn.Request{AimTokens: 600, Messages: numbered(
		say(history.User, "So far:\n<compacted-summary>\n"+summary+"\n</compacted-summary>"), say(history.System, "Answer in French."))})
	for _, want := range []string{"End-to-end tests only.", "Rename the flag.", "#2 system: Answer in French."} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func FuzzRecordKeepsToItsAim(f *testing.F) {
	f.Add(want, "bash", `{"command":"ls"}`)
	f.Add("text", "exec", "tools.exec_command({cmd: `a`})")
	f.Fuzz(func(t *testing.T, text, tool, arguments string) {
		got := summarize(t, txn.Request{Summaries: []string{text}, Messages: numbered(exchange(tool, arguments, text), say(history.Assistant, text)), AimTokens: 300})
		if new(history.Meter).Text(got) > 300 {
			t.Errorf("over its aim:\n%s", got)
		}
	})
}

func TestBackgroundWorkHasTheOutcomeThatItReallyHad(t *testing.T) {
	start := exchange("Bash", `{"command":"make deploy"}`, "Command running in background with ID: b1")
	poll := func(output string) []history.Message { return exchange("TaskOutput", `{"task_id":"b1"}`, output) }
	for want, then := range map[string][]history.Message{
		"→ left running as b1":     poll("<status>running</status>\n\n<stdout>\nuploading</stdout>"),
		"→ failed, exit 2":         poll("<status>failed</status>\n\n<exit_code>2</exit_code>\n\n<output>\nno</output>"),
		"→ <status>completed":      poll("<status>completed</status>\n\n<output>\n<exit_code>2</exit_code></output>"),
		"→ stopped before its end": exchange("TaskStop", `{"task_id":"b1"}`, "Stopped."),
		"→ failed: reported in #3": say(history.User, "<task-notification><task-id>b1</task-id><status>killed</status></task-notification>"),
	} {
		if got := summarize(t, txn.Request{Messages: numbered(start, then), AimTokens: 1000}); !strings.Contains(got, "#1 ran: make deploy\n"+want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestAListingKeepsOnlyItsEndsAndWhatStandsOut(t *testing.T) {
	var log, review strings.Builder
	for i := range 200 {
		fmt.Fprintf(&log, "02:00:%02d INFO page=%d took=%dms\n", i%60, i, 40+i)
		review.WriteString("Point" + strings.Repeat(" more", i%7) + fmt.Sprintf(" %d.\n", i))
		if i == 90 {
			log.WriteString("02:01:30 WARN slow query: Seq Scan\n")
		}
	}
	got := summarize(t, txn.Request{AimTokens: 20_000, Messages: numbered(
		exchange("bash", `{"command":"./export"}`, log.String()), exchange("bash", `{"command":"gh pr view"}`, review.String()))})
	if !strings.Contains(got, "Seq Scan") || !strings.Contains(got, "page=199 ") || strings.Count(got, "INFO") > 25 || strings.Count(got, "Point") != 200 {
		t.Error(got)
	}
}
