package mockprovider

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// A bucket holds what is left of a minute's tokens. It is refilled continuously,
// as both vendors' are.
type bucket struct {
	used float64
	at   time.Time
}

// meter charges a request to the limit on rate, unless it has to be refused, and
// returns the headers that the protocol's vendor would send. OpenAI charges the
// output cap as well, and Anthropic does not. The caller holds p.mu.
func (p *Provider) meter(req Request) (http.Header, *Refusal) {
	header, limit, now := http.Header{}, float64(p.TokensPerMinute), time.Now()
	if limit == 0 || req.Refusal != nil {
		return header, req.Refusal
	}
	timeFor := func(tokens float64) time.Duration { return time.Duration(tokens / limit * float64(time.Minute)) }
	p.bucket = bucket{max(0, p.bucket.used-limit*now.Sub(p.bucket.at).Minutes()), now}
	cost := float64(req.Tokens)
	if req.Protocol != Anthropic {
		cost += float64(req.Cap)
	}
	wait := timeFor(p.bucket.used + cost - limit)
	if wait <= 0 {
		p.bucket.used += cost
	}
	remaining, reset := int(limit-p.bucket.used), timeFor(p.bucket.used)

	refusal := &Refusal{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded"}
	if req.Protocol == Anthropic {
		header.Set("Anthropic-Ratelimit-Input-Tokens-Limit", strconv.Itoa(p.TokensPerMinute))
		header.Set("Anthropic-Ratelimit-Input-Tokens-Remaining", strconv.Itoa((remaining+500)/1000*1000))
		header.Set("Anthropic-Ratelimit-Input-Tokens-Reset", now.Add(reset+time.Second).UTC().Format(time.RFC3339))
		refusal.Message = fmt.Sprintf("This request would exceed the rate limit for your organization of %d input tokens per minute.", p.TokensPerMinute)
	} else {
		header.Set("X-Ratelimit-Limit-Tokens", strconv.Itoa(p.TokensPerMinute))
		header.Set("X-Ratelimit-Remaining-Tokens", strconv.Itoa(remaining))
		header.Set("X-Ratelimit-Reset-Tokens", reset.Round(time.Millisecond).String())
		refusal.Message = fmt.Sprintf("Rate limit reached for %s on tokens per min (TPM): Limit %d, Used %.0f, Requested %.0f.", req.Model, p.TokensPerMinute, p.bucket.used, cost)
		if cost > limit {
			refusal.Message = fmt.Sprintf("Request too large for %s on tokens per min (TPM): Limit %d, Requested %.0f.", req.Model, p.TokensPerMinute, cost)
			return header, refusal
		}
	}
	if wait <= 0 {
		return header, nil
	}
	header.Set("Retry-After", strconv.Itoa(int(math.Ceil(min(wait, time.Minute).Seconds()))))
	return header, refusal
}
