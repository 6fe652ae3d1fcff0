package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/txn"
)

func TestRealHistoriesCommit(t *testing.T) {
	corpus := os.Getenv("COMPACTX_TEST_CORPUS")
	if corpus == "" {
		t.Skip("COMPACTX_TEST_CORPUS is not set")
	}
	for _, format := range []string{"openai", "anthropic"} {
		t.Run(format, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(corpus, "sessions", format, "real-long.json"))
			if err != nil {
				t.Fatal(err)
			}
			eachStrategy(t, func(t *testing.T, protocol string, strategy txn.Strategy) {
				mock := &mockprovider.Provider{Window: 64_000}
				if mock.Accept(format, data) == nil {
					t.Fatal("the history fits as it is")
				}
				after, result := commit(t, serve(t, mock, protocol), data, txn.Options{Strategy: strategy})
				wantNoRefusal(t, mock, format, after)
				largest := slices.MaxFunc(mock.Requests(), func(a, b mockprovider.Request) int { return a.Tokens - b.Tokens })
				t.Logf("%d to %d tokens in %d calls, the largest of %d", result.TokensBefore, result.TokensAfter, result.Calls, largest.Tokens)
			})
		})
	}
}

// A planter numbers facts, which are short so that a summary can hold them all.
type planter struct{ planted []string }

var fact = regexp.MustCompile(`F\d{3}\b`)

func (p *planter) next() string {
	p.planted = append(p.planted, fmt.Sprintf("F%03d", len(p.planted)))
	return p.planted[len(p.planted)-1] + " "
}

// turns plants a fact in each kind of part, in turns of about 2,000 tokens.
func (p *planter) turns(c *chat, n int) {
	for range n {
		c.say("user", p.next()+c.prose(15))
		c.run(c.prose(200)+p.next(), "grep "+p.next(), c.prose(800)+p.next()+c.prose(800))
		c.say("assistant", c.prose(100)+p.next())
	}
}

// wantAll compacts with a model that repeats the facts it reads, in the order
// it reads them. Only what reached it, through every merge, is in the summary.
func (p *planter) wantAll(t *testing.T, c *chat, window int, opts txn.Options) {
	t.Helper()
	mock := &mockprovider.Provider{Window: window, Script: func(req mockprovider.Request, reply *mockprovider.Reply) {
		reply.Text = "The facts:"
		for _, f := range fact.FindAllString(mockprovider.OwnPart(req.Text), -1) {
			if !strings.Contains(reply.Text, f) { // a merge is shown the pins as well
				reply.Text += " " + f
			}
		}
	}}
	before := c.body()
	if mockprovider.Accept(c.format, before, 10*window) == nil {
		t.Fatal("the history is not ten times the window")
	}
	after, result := commit(t, serve(t, mock, c.format), before, opts)
	wantNoRefusal(t, mock, c.format, after)

	_, tail, _ := strings.Cut(string(after), "</checkpoint>")
	summarised := fact.FindAllString(result.Summary, -1)
	if got := append(summarised, fact.FindAllString(tail, -1)...); !slices.Equal(got, p.planted) {
		t.Errorf("of %d facts, the summary and the tail hold %v", len(p.planted), got)
	}
	t.Logf("%d facts, %d of them summarised in %d calls", len(p.planted), len(summarised), result.Calls)
}

func TestEveryFactIsReadOrKept(t *testing.T) {
	eachStrategy(t, func(t *testing.T, protocol string, strategy txn.Strategy) {
		var p planter
		c := newChat(protocol)
		p.turns(c, 60)
		c.say("user", p.next())
		p.wantAll(t, c, 12_000, txn.Options{Strategy: strategy, MaxCalls: 32})
	})
}

func TestEveryFactOfAGiantMessageIsRead(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		var p planter
		c := newChat(protocol)
		p.turns(c, 22)
		var giant strings.Builder
		for range 72 {
			giant.WriteString(p.next() + c.prose(500))
		}
		c.run("Read the log.", "cat build.log", giant.String())
		p.turns(c, 22)
		p.wantAll(t, c, 12_000, txn.Options{MaxCalls: 32})
	})
}
