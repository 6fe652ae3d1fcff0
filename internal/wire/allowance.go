package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/compactx/compactx/txn"
)

// allowanceIn returns what a response's headers say of the account's limits on rate.
func allowanceIn(header http.Header) txn.Allowance {
	anthropic := func(what string) txn.Bucket {
		return bucketIn(header, func(field string) string { return "anthropic-ratelimit-" + what + "-" + field })
	}
	openAI := func(what string) txn.Bucket {
		return bucketIn(header, func(field string) string { return "x-ratelimit-" + field + "-" + what })
	}
	if tokens := cmp.Or(anthropic("input-tokens"), anthropic("tokens")); tokens.Limit > 0 {
		a := txn.Allowance{Tokens: tokens, Requests: anthropic("requests")}
		if output := anthropic("output-tokens"); output.Limit > 0 && output.Remaining == 0 {
			a.Requests = txn.Bucket{Limit: cmp.Or(a.Requests.Limit, output.Limit)} // no call of any size is served for now
		}
		return a
	}
	tokens := openAI("tokens")
	return txn.Allowance{Tokens: tokens, Requests: cmp.Or(openAI("requests"), anthropic("requests")), CountsCap: tokens.Limit > 0}
}

// bucketIn reads the three headers of one limit. OpenAI gives its reset as a
// duration, and Anthropic as a time.
func bucketIn(header http.Header, name func(field string) string) txn.Bucket {
	limit, err := strconv.Atoi(header.Get(name("limit")))
	if err != nil || limit <= 0 || limit >= maxCount {
		return txn.Bucket{}
	}
	b := txn.Bucket{Limit: limit, Remaining: limit}
	if remaining, err := strconv.Atoi(header.Get(name("remaining"))); err == nil {
		b.Remaining = min(max(0, remaining), limit)
	}
	reset := header.Get(name("reset"))
	if at, err := time.Parse(time.RFC3339, reset); err == nil {
		b.Reset = at.Sub(sentAt(header))
	} else {
		b.Reset, _ = time.ParseDuration(reset) // 0 is unknown
	}
	return b
}

// sentAt returns when a response was sent by its server's clock, which is the one
// that the times in it are right by. Ours is finer, if the two agree.
func sentAt(header http.Header) time.Time {
	at, err := http.ParseTime(header.Get("Date"))
	if now := time.Now(); err != nil || now.Truncate(time.Second).Equal(at) {
		return now
	}
	return at
}

// perMinute matches OpenAI's refusals, which name the limit and may say how much of it is used.
var perMinute = regexp.MustCompile(`tokens per min.*?limit (\d+(?:,\d{3})*)(?:, used (\d+(?:,\d{3})*))?`)

// allowance returns what a refusal says of the limits on rate, in its headers or else in its body.
func (c *complaint) allowance(header http.Header) txn.Allowance {
	a := allowanceIn(header)
	match := perMinute.FindStringSubmatch(c.words)
	switch {
	case a.Tokens.Limit > 0:
	case match != nil:
		limit, used := plausible(match[1]), plausible(match[2])
		a.Tokens, a.CountsCap = txn.Bucket{Limit: limit, Remaining: max(0, limit-used)}, true
	case c.tokenQuota > 0:
		a.Tokens = txn.Bucket{Limit: c.tokenQuota}
	}
	return a
}

// plausible returns the count that text gives, or 0.
func plausible(text string) int {
	n, err := strconv.Atoi(strings.ReplaceAll(text, ",", ""))
	if err != nil || n < 0 || n >= maxCount {
		return 0
	}
	return n
}
