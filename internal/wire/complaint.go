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
	retryDelay     string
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
	for name, member := range v.Members() {
		n, _ := member.Int()
		switch name.Text() {
		case "error", "errors", "message", "msg", "detail", "details", "metadata", "raw", "response":
			c.read(member, wrapped)
		case "code", "type", "status", "param", "error_type":
			c.labels[strings.ToLower(member.Text())] = true
			if 400 <= n && n < 600 {
				c.number = n
			}
		case "n_ctx":
			c.limit = n
		case "n_prompt_tokens":
			c.counted = n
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
	plausible := func(n int) int {
		if n < 0 || n >= maxCount {
			return 0
		}
		return n
	}
	worded, _ := overflow.Find(c.words)
	return cmp.Or(plausible(c.limit), worded.Limit), cmp.Or(plausible(c.counted), worded.Counted)
}

var tryAgainIn = regexp.MustCompile(`(?:try again|retry) in ((?:[\d.]+(?:ms|s|m|h))+)`)

// wait returns how long the provider asks to be left alone, or 0.
func (c *complaint) wait(header http.Header) time.Duration {
	after := header.Get("Retry-After")
	if at, err := http.ParseTime(after); err == nil {
		// Its own clock is the one that the date is right by.
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		after = strconv.FormatFloat(at.Sub(now).Seconds(), 'f', 3, 64)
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
