package txn_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// chat returns lines of JSON for the turns from one number up to another.
func chat(from, to int) (lines string) {
	for _, m := range turns(from, to, 300) {
		lines += fmt.Sprintf("{\"role\":%q,\"content\":%q}\n", map[bool]string{true: "assistant", false: "user"}[m.Role == history.Assistant], flatten([]history.Message{m}))
	}
	return lines
}

func TestServersOwnSummaryIsWhereTheHistoryStarts(t *testing.T) {
	const summary = `{"role":"assistant","content":[{"type":"compaction","content":"Earlier work."}]}` + "\n"

	w := worldOf(t, 8000, parse(t, chat(0, 40)+summary+chat(40, 41)))
	result, err := w.engine().Compact(t.Context(), w.source, txn.Options{})
	if want := parse(t, summary+chat(40, 41)).Tokens(); err != nil || result.Committed() || result.TokensBefore > want*11/10 {
		t.Errorf("with %d tokens from the summary on: %+v, %v", want, result, err)
	}

	// A long summary is worth replacing, and would fit in this tail.
	long := strings.Replace(summary, "Earlier work.", strings.Repeat("Earlier work. ", 1000), 1)
	w = worldOf(t, 64_000, parse(t, chat(0, 4)+long+chat(4, 5)))
	w.commit(txn.Options{})
	if _, hiding := w.source.History().Superseded(); hiding > 0 {
		t.Error("the server's summary was left behind the checkpoint")
	}
}

func TestServerThatPassesOverWhatItSummarisedDropsNothing(t *testing.T) {
	const sealed = `{"type":"compaction","id":"c","encrypted_content":"c2VhbGVk"}` + "\n"
	eachStrategy(t, func(t *testing.T, opts txn.Options) {
		w := worldOf(t, 64_000, parse(t, chat(0, 40)+sealed+chat(40, 60)))
		w.model.route.Format = "responses"
		w.model.script = func(_ context.Context, n int, req txn.Request) (txn.Reply, error) {
			if req.Replay != nil {
				read := *req.Replay
				ignored, _ := read.Superseded()
				read.Messages = read.Messages[ignored:]
				req.Replay = &read
			}
			return counted(summaryOf(req, n), mockprovider.O200k(sent(req))), nil
		}
		opts.KeepTokens = 500
		w.commit(opts)
		for m, err := range w.journal.Read(t.Context(), marker.Query{}) {
			if err != nil {
				t.Fatal(err)
			}
			if m.Call != nil && m.Call.Code != "" {
				t.Errorf("call %d failed as %s", m.Call.Number, m.Call.Code)
			}
		}
	})
}

func TestRestatedToolsCountInTheResult(t *testing.T) {
	tools := fmt.Sprintf(`{"type":"additional_tools","role":"developer","tools":[{"description":%q}]}`+"\n", strings.Repeat("Deploys a build. ", 700))
	w := worldOf(t, 8000, parse(t, chat(0, 1)+tools+chat(1, 20)))
	result := w.commit(txn.Options{})
	h := w.source.History()
	if size := h.Tokens(); !strings.Contains(string(h.Messages[1].Raw), "additional_tools") || size > 6000 || result.TokensAfter < size*9/10 {
		t.Errorf("%d tokens, reported as %d, and the second message is %.60s", size, result.TokensAfter, h.Messages[1].Raw)
	}
}
