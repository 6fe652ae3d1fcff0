package main

import (
	"strings"
	"sync"
	"time"

	"github.com/compactx/compactx/internal/testkit/mockprovider"
)

// A call takes a second to start, reads its input, and then writes as much as its
// prompt allows.
const (
	startSeconds        = 1
	readRate, writeRate = 50_000, 60 // tokens a second
	tokensPerWord       = 1.1
	mostWritten         = 2400 // tokens, also where the prompt sets no limit
)

func callTime(input, output int) time.Duration {
	return time.Duration((startSeconds + float64(input)/readRate + float64(output)/writeRate) * float64(time.Second))
}

// written returns how many tokens the provider writes in answer to a prompt.
func written(prompt string) int {
	if words := mockprovider.Words(prompt); words > 0 {
		return min(mostWritten, int(tokensPerWord*float64(words)))
	}
	return mostWritten
}

// notes returns a reply to a prompt, of about so many tokens.
func notes(prompt string, tokens int) string {
	const tokensPerPlace = 16
	reply := mockprovider.Notes(prompt, tokens/tokensPerPlace)
	return mockprovider.Notes(prompt, tokens/tokensPerPlace*tokens/mockprovider.O200k(reply))
}

// lineCounts holds the o200k tokens of each line of the histories. Counting a
// request afresh would take the provider longer than the contenders take.
type lineCounts map[string]int

// learn counts text, and remembers its lines.
func (c lineCounts) learn(text string) (tokens int) {
	for line := range strings.Lines(text) {
		if _, ok := c[line]; !ok {
			c[line] = mockprovider.O200k(line)
		}
		tokens += c[line]
	}
	return tokens
}

func (c lineCounts) count(text string) (tokens int) {
	for line := range strings.Lines(text) {
		n, ok := c[line]
		if !ok {
			n = mockprovider.O200k(line)
		}
		tokens += n
	}
	return tokens
}

// A slowProvider is the strict provider, made to take time and to keep accounts.
type slowProvider struct {
	mockprovider.Provider
	scale float64 // real seconds for each that it is said to take

	mu                    sync.Mutex
	calls, billed, output int
}

func newSlowProvider(window int, counts lineCounts, scale float64) *slowProvider {
	p := &slowProvider{scale: scale}
	p.Window, p.MaxBodyBytes, p.Count, p.Script = window, 4_000_000, counts.count, p.answer
	return p
}

func (p *slowProvider) answer(request mockprovider.Request, reply *mockprovider.Reply) {
	input, output := request.Tokens, written(request.Text)
	if request.Refusal != nil {
		input, output = 0, 0
	}
	p.mu.Lock()
	p.calls, p.billed, p.output = p.calls+1, p.billed+input, p.output+output
	p.mu.Unlock()
	if request.Refusal == nil {
		reply.Text, reply.OutputTokens = notes(request.Text, output), output
		time.Sleep(time.Duration(p.scale * float64(callTime(input, output))))
	}
}
