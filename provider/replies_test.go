package provider_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/txn"
)

// These tests are of replies that finish normally, and are not what they seem.

const apology = "I'm sorry, but I can't help with that."

func TestARefusalInWordsIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.NotASummary, func(_ mockprovider.Request, r *mockprovider.Reply) { r.Text = apology })
}

func TestALoneThoughtIsNeverCommitted(t *testing.T) {
	neverCommits(t, diag.SummaryEmpty, func(_ mockprovider.Request, r *mockprovider.Reply) { r.Text = "<think>" + r.Text + "</think>" })
}

// planted returns a history with 400 facts, of about so many tokens.
func planted(protocol string, tokens int) (*planter, []byte) {
	p, c := new(planter), newChat(protocol)
	for range 200 {
		c.run("Next.", "grep it", p.next()+c.prose(tokens/400)+p.next()+c.prose(tokens/400))
	}
	return p, c.say("assistant", "Done.").body()
}

func factsIn(text string) string {
	return "The facts: " + strings.Join(fact.FindAllString(mockprovider.Record(text), -1), " ")
}

func (p *planter) wantIn(t *testing.T, after []byte) {
	t.Helper()
	for _, f := range p.planted {
		if !bytes.Contains(after, []byte(f)) {
			t.Fatalf("%s is lost", f)
		}
	}
}

func TestOneSegmentThatIsRefusedIsAskedForAgain(t *testing.T) {
	p, before := planted("openai", 100_000)
	var refused atomic.Bool
	mock := &mockprovider.Provider{Window: 200_000, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
		if reply.Text = "<think>Let me see.</think>" + factsIn(req.Text); strings.Contains(reply.Text, "F150") && !refused.Swap(true) {
			reply.Text = apology
		}
	}}
	after, _ := commit(t, serve(t, mock, "openai"), before, txn.Options{})
	if p.wantIn(t, after); bytes.Contains(after, []byte("sorry")) || bytes.Contains(after, []byte("Let me see")) || !refused.Load() {
		t.Error("the refusal or the thinking is in the checkpoint")
	}
}

func TestClippedInputIsNoticedAndReadInSmallerCalls(t *testing.T) {
	for _, c := range []struct {
		tokens, clip      int
		counts, keepsHead bool
	}{
		{tokens: 1_050_000, clip: 70_000, counts: true},
		{tokens: 60_000, clip: 4096},
		{tokens: 130_000, clip: 4096},
		{tokens: 60_000, clip: 4096, keepsHead: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			p, before := planted("openai", c.tokens)
			mock := &mockprovider.Provider{Window: 400_000, Count: mockprovider.PerBytes(5), Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
				kept := min(len(req.Text), 5*c.clip)
				if reply.Text = factsIn(req.Text[len(req.Text)-kept:]); c.keepsHead {
					reply.Text = factsIn(req.Text[:kept])
				}
				reply.InputTokens, reply.Uncounted = min(req.Tokens, c.clip), !c.counts
			}}
			after, result := commit(t, serve(t, mock, "openai"), before, txn.Options{})
			if p.wantIn(t, after); result.Calls != len(mock.Requests()) {
				t.Errorf("%d calls are reported, of %d", result.Calls, len(mock.Requests()))
			}
		})
	}
}

func TestOneLopsidedSummaryAmongEvenOnesCostsOneCallAtMost(t *testing.T) {
	_, before := planted("openai", 100_000)
	var calls [2]int
	for i, lopsided := range []bool{false, true} {
		mock := &mockprovider.Provider{Window: 200_000, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
			if lopsided && req.Number == 1 {
				req.Text = req.Text[len(req.Text)*2/3:]
			}
			reply.Text, reply.Uncounted = factsIn(req.Text), true
		}}
		_, result := commit(t, serve(t, mock, "openai"), before, txn.Options{})
		calls[i] = result.Calls
	}
	if calls[1] > calls[0]+1 { // it costs none if another reply has cleared it first
		t.Errorf("%d calls became %d", calls[0], calls[1])
	}
}
