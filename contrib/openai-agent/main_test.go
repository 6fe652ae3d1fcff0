package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
)

func TestTheAgentTalksPastItsWindowAndCarriesOnLater(t *testing.T) {
	const window, questions = 8000, 20
	for _, believed := range []int{window, 100_000} {
		var replies atomic.Int64
		mock := &mockprovider.Provider{Window: window, Key: "test", Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if req.Stream || req.Refusal != nil { // only summaries are streamed
				return
			}
			n := replies.Add(1)
			if reply.Text = strings.Repeat(fmt.Sprintf("Parcel label%d left the depot at dawn. ", n), 55); n%3 == 1 {
				reply.Finish = mockprovider.ToolCall
			}
		}}
		s := settings{filepath.Join(t.TempDir(), "agent.db"), "chat", provider.Config{Protocol: provider.OpenAI,
			BaseURL: mock.Start(t, mockprovider.OpenAI), APIKey: "test", Model: "mock", Limits: guard.Limits{Window: believed}}}
		var out strings.Builder
		for _, input := range []string{"Never guess.\n" + strings.Repeat("Go on.\n", questions-2), "And now?\n"} {
			if err := run(t.Context(), s, strings.NewReader(input), &out); err != nil {
				t.Fatal(err)
			}
		}

		var refused int
		var last mockprovider.Request
		for _, req := range mock.Requests() {
			if req.Refusal != nil && !req.Refusal.Overflow {
				t.Error(req.Refusal)
			} else if req.Refusal != nil {
				refused++
			} else if !req.Stream {
				last = req
			}
		}
		if answers := strings.Count(out.String(), "\n"); answers != questions || (refused > 0) != (believed > window) || refused > 4 {
			t.Errorf("window %d: %d answers and %d refusals", believed, answers, refused)
		}
		if !last.Tools || !strings.Contains(last.Text, "<checkpoint") || !strings.Contains(last.Text, "Never guess.") {
			t.Errorf("the last request was %.300s", last.Text)
		}
	}
}
