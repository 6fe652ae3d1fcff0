package mockprovider

import (
	"fmt"
	"net/http"
)

// A Refusal is an error as a provider words it.
type Refusal struct {
	Status   int
	Code     string
	Message  string
	Overflow bool // the request has too many tokens
}

func (r *Refusal) Error() string { return fmt.Sprintf("HTTP %d: %s", r.Status, r.Message) }

func invalid(format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func overflow(req Request, window int) *Refusal {
	var r *Refusal
	switch {
	case req.Protocol == Responses:
		r = invalid("Your input exceeds the context window of this model.")
	case req.Protocol == OpenAI:
		r = invalid("This model's maximum context length is %d tokens. However, you requested %d tokens (%d in the messages, %d in the completion).",
			window, req.Tokens+req.Cap, req.Tokens, req.Cap)
	case req.Tokens > window:
		r = invalid("prompt is too long: %d tokens > %d maximum", req.Tokens, window)
	default:
		r = invalid("input length and `max_tokens` exceed context limit: %d + %d > %d", req.Tokens, req.Cap, window)
	}
	r.Code, r.Overflow = "context_length_exceeded", true
	return r
}

var errorTypes = map[int]string{
	400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 404: "not_found_error",
	413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
}

func (r *Refusal) body(protocol string) object {
	kind, ok := errorTypes[r.Status]
	if !ok {
		kind = "api_error"
	}
	if protocol == Anthropic {
		return object{"type": "error", "error": object{"type": kind, "message": r.Message}}
	}
	return object{"error": object{"type": kind, "code": r.Code, "message": r.Message}}
}
