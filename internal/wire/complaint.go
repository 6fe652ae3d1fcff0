package wire

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/overflow"
)

// A complaint is what a refusal says, wherever in its body it says it.
type complaint struct {
	words  string          // its messages, in lower case
	labels map[string]bool // its codes, types and parameters, in lower case
	number int             // a code that is an HTTP status

	limit, counted int // llama.cpp gives these as fields
	// Gemini gives these.
	retryDelay string
	tokenQuota int // for a minute
}

func complaintIn(body []byte) *complaint {
	c := &complaint{labels: map[string]bool{}}
	c.readText(body[:min(len(body), maxEventBytes)], 0)
	return c
}

// maxWrapping bounds how often relays may have put an error inside a string.
const maxWrapping = 4

func (c *complaint) readText(text []byte, wrapped int) {
	if v, err := jsontree.Parse(text); err == nil && wrapped < maxWrapping {
		c.read(v, wrapped+1)
	} else if len(c.words) < MaxRefusalBytes {
		c.words += strings.ToLower(string(text[:min(len(text), MaxRefusalBytes)])) + "\n"
	}
}

// read looks only where errors are told. Other fields may echo the history,
// which can hold any wording.
func (c *complaint) read(v jsontree.Value, wrapped int) {
	if v.IsString() {
		c.readText([]byte(v.Text()), wrapped)
	}
	for item := range v.Items() {
		c.read(item, wrapped)
	}
	if quota := strings.ToLower(v.Get("quotaId").Text()); strings.Contains(quota, "tokens") && strings.Contains(quota, "perminute") {
		c.tokenQuota = plausible(v.Get("quotaValue").Text())
	}
	for name, member := range v.Members() {
		n, _ := member.Int()
		switch name.Text() {
		case "error", "errors", "message", "msg", "detail", "details", "metadata", "raw", "response", "violations":
			c.read(member, wrapped)
		case "code", "type", "status", "param", "error_type", "error_code":
			c.labels[strings.ToLower(member.Text())] = true
			if 400 <= n && n < 600 {
				c.number = n
			}
		case "n_ctx":
			c.limit = plausible(string(member.Raw()))
		case "n_prompt_tokens":
			c.counted = plausible(string(member.Raw()))
		case "retryDelay":
			c.retryDelay = member.Text()
		}
	}
}

func (c *complaint) labelled(labels ...string) bool {
	return slices.ContainsFunc(labels, func(label string) bool { return c.labels[label] })
}

func (c *complaint) overflows() bool {
	_, worded := overflow.Find(c.words)
	return worded || c.labelled("context_length_exceeded", "model_max_prompt_tokens_exceeded", "exceed_context_size_error")
}

// sizes returns the limit and the count of an overflow. Either may be 0.
func (c *complaint) sizes() (limit, counted int) {
	worded, _ := overflow.Find(c.words)
	return cmp.Or(c.limit, worded.Limit), cmp.Or(c.counted, worded.Counted)
}

// capTooHigh matches the refusals of an output cap by OpenAI, Anthropic and DeepSeek.
var capTooHigh = anyOf(`supports at most (\d+) completion tokens`, `max_tokens: \d+ > (\d+)`, `range of max_tokens (?:is|should be) \[1, (\d+)\]`)

// maxOutput returns the limit on output that a refusal names, or 0.
func (c *complaint) maxOutput() int {
	match := capTooHigh.FindStringSubmatch(c.words)
	if match == nil {
		return 0
	}
	return plausible(strings.Join(match[1:], ""))
}

var tryAgainIn = regexp.MustCompile(`(?:try again|retry) in ((?:[\d.]+(?:ms|s|m|h))+)`)

// wait returns how long the provider asks to be left alone, or 0.
func (c *complaint) wait(header http.Header) time.Duration {
	after := header.Get("Retry-After")
	if at, err := http.ParseTime(after); err == nil {
		after = strconv.FormatFloat(at.Sub(sentAt(header)).Seconds(), 'f', 3, 64)
	}
	advice := []string{header.Get("Retry-After-Ms") + "ms", after + "s", c.retryDelay}
	if match := tryAgainIn.FindStringSubmatch(c.words); match != nil {
		advice = append(advice, match[1])
	}
	for _, text := range advice {
		if d, err := time.ParseDuration(text); err == nil {
			return max(d, 0)
		}
	}
	return 0
}
