package wire

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/compactx/compactx/internal/term"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/txn"
)

// A Refusal is what a provider answered instead of a reply. Its Body may quote
// the history or the key, so its text leaves that out.
type Refusal struct {
	Status int
	Body   []byte
}

func (r *Refusal) Error() string { return fmt.Sprintf("HTTP %d", r.Status) }

// Refused reads and classifies a response that is not a success.
func Refused(resp *http.Response) *txn.CallError {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, MaxRefusalBytes)) // the status tells enough without it
	return Classify(resp.StatusCode, resp.Header, body)
}

// Classify names a provider's refusal: the body of a failed response, or an
// error that came inside a successful one. The body need not be JSON.
func Classify(status int, header http.Header, body []byte) *txn.CallError {
	c := complaintIn(body)
	detail := fmt.Sprintf("HTTP %d", status)
	meant := status
	if status/100 == 2 {
		detail, meant = "an error inside "+detail, c.status()
	}

	e := &txn.CallError{RetryAfter: c.wait(header), Allowance: c.allowance(header), MaxOutput: c.maxOutput()}
	code := c.code(meant)
	switch advice := header.Get("X-Should-Retry"); {
	case e.MaxOutput > 0:
		code, detail = diag.FieldRefused, detail+fmt.Sprintf(", a limit of %d tokens on output", e.MaxOutput)
	case advice == "true" && code == diag.RequestRejected:
		code = diag.ProviderUnavailable
	case advice == "false":
		e.Permanent = true
	default:
		e.Permanent = code != diag.RateLimited && code != diag.ProviderUnavailable && code != diag.ProviderTimeout
	}
	if code == diag.ContextOverflow && perMinute.MatchString(c.words) { // the limit is the account's, and not the model's
		detail += fmt.Sprintf(", over the account's limit of %d tokens a minute", e.Allowance.Tokens.Limit)
	} else if code == diag.ContextOverflow {
		e.Limit, e.Counted = c.sizes()
	}
	if e.Limit > 0 {
		detail += fmt.Sprintf(", a limit of %d tokens", e.Limit)
	}
	if e.Counted > 0 {
		detail += fmt.Sprintf(", %d tokens counted", e.Counted)
	}
	if i := slices.IndexFunc(ourFields, func(f string) bool { return c.labels[f] }); i >= 0 && code == diag.RequestRejected {
		detail += ", about " + ourFields[i]
	}
	e.Err = diag.Wrap(&Refusal{status, body}, code, "%s", detail)
	if status/100 == 3 {
		e.Err.Hint = "The server redirects, and a key and a history go only where they were sent. Set " + term.BaseURL + " to the final address."
	}
	return e
}

// ourFields are the fields of our own requests, and so are safe to name.
var ourFields = []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "reasoning_effort", "reasoning.effort", "model", "store", "stream", "stream_options", "tools", "tool_choice"}

// status returns the HTTP status that an error inside a success stands for.
func (c *complaint) status() int {
	switch {
	case c.number != 0:
		return c.number
	case c.labelled("rate_limit_error", "rate_limit_exceeded", "resource_exhausted"):
		return http.StatusTooManyRequests
	case c.labelled("authentication_error", "permission_error", "invalid_api_key"):
		return http.StatusUnauthorized
	case c.labelled("not_found_error"):
		return http.StatusNotFound
	case c.labelled("invalid_request_error", "invalid_prompt", "invalid_argument"):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

var (
	foreignReplay = anyOf(
		`does not belong to this connection`,
		`bound to a different conversation`,
		"invalid `signature` in `thinking` block",
		"invalid `data` in `redacted_thinking` block",
		`encrypted content .{0,200}could not be (verified|decrypted)`,
	)
	// This 404 is about an item that a replay refers to, and not about the model.
	unstored  = anyOf(`items are not persisted when`, `item with id '[^']*' not found`)
	largeBody = anyOf(`request payload size exceeds`, `request entity too large`)
	noCredit  = anyOf(`credit balance is too low`, `insufficient balance`)
	// llama.cpp answers JSON that it cannot parse with a 500.
	unparsable = anyOf(`json\.exception\.parse_error`)
	// OpenAI has one code for a text of megabytes and an ID of 65 characters.
	shortField = anyOf(`maximum length \d{1,5}\b`)
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

func (c *complaint) code(status int) diag.Code {
	switch {
	case c.labelled("invalid_encrypted_content"), foreignReplay.MatchString(c.words):
		return diag.ReplayScopeMismatch
	case unstored.MatchString(c.words):
		return diag.RequestRejected
	case status == http.StatusNotFound, c.labelled("model_not_found", "model_not_supported"):
		return diag.ModelNotFound
	case c.overflows():
		return diag.ContextOverflow
	case status == http.StatusRequestEntityTooLarge, c.labelled("request_too_large"), largeBody.MatchString(c.words),
		c.labelled("string_above_max_length") && !shortField.MatchString(c.words):
		return diag.BodyTooLarge
	case status == http.StatusPaymentRequired, c.labelled("insufficient_quota", "billing_error", "enforced_spend_limit_reached"), noCredit.MatchString(c.words):
		return diag.QuotaExceeded
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return diag.AuthFailed
	case c.labelled("content_filter", "content_policy_violation"):
		return diag.SummaryRefused
	case status == http.StatusTooManyRequests:
		return diag.RateLimited
	case status == http.StatusRequestTimeout:
		return diag.ProviderTimeout
	case status == http.StatusNotImplemented, unparsable.MatchString(c.words):
		return diag.RequestRejected
	case status >= 500, status == http.StatusConflict:
		return diag.ProviderUnavailable
	}
	return diag.RequestRejected
}
