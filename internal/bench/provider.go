package main

import (
	"math"
	"net/http"
	"strconv"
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

// A rateLimit is a limit on input tokens a minute.
type rateLimit struct {
	perMinute int  // 0 for none
	refuses   bool // it answers 429; otherwise a request waits its turn
}

// A slowProvider is the strict provider, made to take time and to keep accounts.
type slowProvider struct {
	mockprovider.Provider
	limit rateLimit
	scale float64

	mu                    sync.Mutex
	calls, billed, output int
	allowance             float64 // tokens that may be sent now
	refilled              time.Time
}

func newSlowProvider(window int, counts lineCounts, limit rateLimit, scale float64) *slowProvider {
	p := &slowProvider{limit: limit, scale: scale, allowance: float64(limit.perMinute), refilled: time.Now()}
	p.Window, p.MaxBodyBytes, p.Count, p.Script = window, 4_000_000, counts.count, p.answer
	return p
}

func (p *slowProvider) answer(request mockprovider.Request, reply *mockprovider.Reply) {
	wait, admitted := p.admit(request)
	switch {
	case request.Refusal != nil:
	case admitted:
		tokens := written(request.Text)
		reply.Text, reply.OutputTokens = notes(request.Text, tokens), tokens
		p.mu.Lock()
		p.output += tokens
		p.mu.Unlock()
		time.Sleep(p.real(wait + startSeconds + float64(request.Tokens)/readRate + float64(tokens)/writeRate))
	default:
		reply.Refusal = &mockprovider.Refusal{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", Message: "Rate limit reached."}
		reply.Header = http.Header{"Retry-After-Ms": {strconv.FormatInt(p.real(wait).Milliseconds()+1, 10)}}
	}
}

// admit returns how many seconds it is until the limit allows a request, and whether it is served then.
func (p *slowProvider) admit(request mockprovider.Request) (wait float64, admitted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	if request.Refusal != nil {
		return 0, false
	}
	if rate := float64(p.limit.perMinute) / 60; rate > 0 {
		p.allowance = math.Min(60*rate, p.allowance+rate*time.Since(p.refilled).Seconds()/p.scale)
		p.refilled = time.Now()
		if wait = math.Max(0, float64(request.Tokens)-p.allowance) / rate; wait > 0 && p.limit.refuses {
			return wait, false
		}
		p.allowance -= float64(request.Tokens)
	}
	p.billed += request.Tokens
	return wait, true
}

func (p *slowProvider) real(seconds float64) time.Duration {
	return time.Duration(seconds * p.scale * float64(time.Second))
}
