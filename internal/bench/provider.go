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

// A call takes a second to start, reads at a rate, and then writes a summary of 1,000 tokens.
const (
	startSeconds   = 1
	readRate       = 50_000 // tokens a second
	writingSeconds = 16.7
)

var summary = strings.Repeat("The agent read another file and found nothing to change. ", 91)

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

	mu            sync.Mutex
	calls, billed int
	allowance     float64 // tokens that may be sent now
	refilled      time.Time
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
		reply.Text = summary
		time.Sleep(p.real(wait + startSeconds + float64(request.Tokens)/readRate + writingSeconds))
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
