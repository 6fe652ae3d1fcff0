package provider_test

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/txn"
)

// noise returns n bytes of base64.
func noise(seed byte, n int) string {
	raw := make([]byte, n/4*3)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

func TestImagesOverARelaysBodyLimitCommit(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		c := newChat(protocol)
		for i := range byte(3) {
			c.show(noise(i, 1_000_000)).say("assistant", "I see it.").work(2)
		}
		mock := &mockprovider.Provider{Window: 64_000, MaxBodyBytes: 2_000_000}
		config := serve(t, mock, protocol)
		config.Model = "gpt-4o" // it reads images
		after, result := commit(t, config, c.body(), txn.Options{KeepTokens: 400})

		read := 0
		for _, req := range mock.Requests() {
			if req.Refusal == nil {
				read += req.Images
			}
		}
		if first := mock.Requests()[0].Refusal; first == nil || first.Status != http.StatusRequestEntityTooLarge {
			t.Errorf("the first call got %v, want a 413", first)
		}
		if read != 3 || result.Unread.Images != 0 {
			t.Errorf("%d images were read and %d unread, want 3 and 0", read, result.Unread.Images)
		}
		if err := mock.Accept(protocol, after); err != nil {
			t.Error(err)
		}
	})
}

func TestSignedThinkingInTheTailIsNotRejected(t *testing.T) {
	mock := &mockprovider.Provider{Window: 16_000}
	before := newChat("anthropic").work(30).body()
	if err := mock.Accept("anthropic", before); err != nil {
		t.Fatal(err)
	}
	after, result := commit(t, serve(t, mock, "anthropic"), before, txn.Options{})
	wantNoRefusal(t, mock, "anthropic", after)
	if kept := bytes.Count(after, []byte(`"tool_use"`)); kept == 0 || result.ThinkingRemoved != kept {
		t.Errorf("%d calls were kept, each after a thought, and %d thoughts are reported removed", kept, result.ThinkingRemoved)
	}
}

func TestBrokenCharactersAreNotSentAndKeepTheirBytes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		for name, emoji := range map[string]int{"replayed": 10, "cut in pieces": 12_000} {
			t.Run(name, func(t *testing.T) {
				c := newChat(protocol).say("user", "early LONE").say("assistant", strings.Repeat("🙂", emoji))
				for range 10 {
					c.say("user", c.prose(20)).say("assistant", c.prose(300))
				}
				before := bytes.ReplaceAll(c.say("user", "late LONE").body(), []byte("LONE"), []byte(`\ud83d`))
				mock := &mockprovider.Provider{Window: 12_000}
				after, _ := commit(t, serve(t, mock, protocol), before, txn.Options{KeepTokens: 500})

				var sent strings.Builder
				for _, req := range mock.Requests() {
					sent.WriteString(req.Text)
				}
				if n := strings.Count(sent.String(), "🙂"); n != emoji || !strings.Contains(sent.String(), "early \uFFFD") {
					t.Errorf("%d of %d emoji were sent, or the broken message was not", n, emoji)
				}
				if !bytes.Contains(after, []byte(`late \ud83d`)) {
					t.Error("a kept message changed")
				}
				wantNoRefusal(t, mock, protocol, bytes.ReplaceAll(after, []byte(`late \ud83d`), []byte("late")))
			})
		}
	})
}

func TestDataURLInAToolResultDoesNotOverflow(t *testing.T) {
	c := newChat("openai").work(2).run("Take a picture.", "screenshot", "data:image/png;base64,"+noise(1, 1_000_000)).work(2)
	mock := &mockprovider.Provider{Window: 128_000}
	after, result := commit(t, serve(t, mock, "openai"), c.body(), txn.Options{})
	wantNoRefusal(t, mock, "openai", after)
	if result.TokensBefore < 600_000 || result.TokensBefore > 850_000 {
		t.Errorf("a megabyte of base64 is priced at %d tokens", result.TokensBefore)
	}
}

func TestModelThatCallsAnyToolOfferedStillSummarises(t *testing.T) {
	const aside = "Let me look at that file first."
	eachStrategy(t, func(t *testing.T, protocol string, strategy txn.Strategy) {
		mock := &mockprovider.Provider{Window: 16_000, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if req.Tools {
				reply.Text, reply.Finish = aside, mockprovider.ToolCall
			}
		}}
		before := newChat(protocol).work(20).body()
		if strategy == txn.Fold {
			wantFailure(t, mock, protocol, before, strategy, diag.SummaryToolCall)
			return
		}
		after, _ := commit(t, serve(t, mock, protocol), before, txn.Options{})
		wantNoRefusal(t, mock, protocol, after)
		if !mock.Requests()[0].Tools || bytes.Contains(after, []byte(aside)) {
			t.Error("no tool was offered, or the words before the call were taken for a summary")
		}
	})
}

func wantFailure(t *testing.T, mock *mockprovider.Provider, protocol string, before []byte, strategy txn.Strategy, code diag.Code) {
	t.Helper()
	after, result, err := compact(t, serve(t, mock, protocol), before, txn.Options{Strategy: strategy})
	if diag.CodeOf(err) != code || result.Committed() || !bytes.Equal(before, after) {
		t.Errorf("state %q with %v, want %v and no change", result.State, err, code)
	}
	if n := len(mock.Requests()); n == 0 || n != result.Calls {
		t.Errorf("%d requests were made and %d charged", n, result.Calls)
	}
}

func neverCommits(t *testing.T, code diag.Code, spoil func(mockprovider.Request, *mockprovider.Reply)) {
	eachStrategy(t, func(t *testing.T, protocol string, strategy txn.Strategy) {
		mock := &mockprovider.Provider{Window: 16_000, Count: mockprovider.PerBytes(5), Script: spoil}
		wantFailure(t, mock, protocol, newChat(protocol).work(20).body(), strategy, code)
	})
}

func TestReplyCutForLengthIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.SummaryTruncated, func(_ mockprovider.Request, r *mockprovider.Reply) { r.Finish = mockprovider.Length })
}

func TestStreamThatJustEndsIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.SummaryTruncated, func(_ mockprovider.Request, r *mockprovider.Reply) { r.Finish = mockprovider.Silence })
}

func TestNormalFinishAtTheCapIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.SummaryTruncated, func(req mockprovider.Request, r *mockprovider.Reply) { r.OutputTokens = req.Cap })
}

func TestEmptyReplyIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.SummaryEmpty, func(_ mockprovider.Request, r *mockprovider.Reply) { r.Text = "" })
}

func TestSilentlyDroppedInputIsNeverCommittedAsRead(t *testing.T) {
	const realWindow = 4096
	eachStrategy(t, func(t *testing.T, protocol string, strategy txn.Strategy) {
		// As Ollama does, it keeps half a window of a prompt that is too long.
		mock := &mockprovider.Provider{Window: 32_000, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if req.Tokens > realWindow {
				reply.InputTokens = realWindow / 2
				reply.Text = "This was written HALF-READ."
			} else if strings.Contains(req.Text, "HALF-READ") {
				reply.Text = "This merges what was HALF-READ."
			}
		}}
		before := newChat(protocol).work(50).body()
		if strategy == txn.Fold {
			wantFailure(t, mock, protocol, before, strategy, diag.InputDropped)
			return
		}
		after, result := commit(t, serve(t, mock, protocol), before, txn.Options{MaxCalls: 64})
		if mock.Requests()[0].Tokens <= realWindow || bytes.Contains(after, []byte("HALF-READ")) {
			t.Errorf("nothing was dropped, or the summary is %q", result.Summary)
		}
	})
}

func TestOverstatedWindowIsLearned(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		mock := &mockprovider.Provider{Window: 16_000}
		config := serve(t, mock, protocol)
		config.Limits.Window = 64_000
		after, _ := commit(t, config, newChat(protocol).work(100).body(), txn.Options{TargetWindow: 16_000, MaxCalls: 32, Concurrency: 2})
		if first := mock.Requests()[0].Refusal; first == nil || !first.Overflow {
			t.Errorf("the first call got %v, want an overflow", first)
		}
		if err := mock.Accept(protocol, after); err != nil {
			t.Error(err)
		}
	})
}
