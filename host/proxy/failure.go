package proxy

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A failure is an error in the form that all three protocols share.
type failure struct {
	Type    string    `json:"type"`
	Code    diag.Code `json:"code"`
	Message string    `json:"message"`
}

// An envelope carries a failure, as a body or as an event.
type envelope struct {
	Type     string    `json:"type,omitzero"`
	Code     diag.Code `json:"code,omitzero"`
	Message  string    `json:"message,omitzero"`
	Status   string    `json:"status,omitzero"`
	Error    *failure  `json:"error,omitzero"`
	Response *envelope `json:"response,omitzero"`
}

func (e envelope) json() []byte {
	data, _ := json.Marshal(e, jsontext.AllowInvalidUTF8(true)) // it holds only strings
	return data
}

func (e envelope) event() []byte {
	var b bytes.Buffer
	if e.Type != "" {
		fmt.Fprintf(&b, "event: %s\n", e.Type)
	}
	fmt.Fprintf(&b, "data: %s\n\n", e.json())
	return b.Bytes()
}

// fail tells the client of an error, in its own protocol.
func (c *client) fail(err error) {
	e := c.config.diagnose(err, c.separate)
	status, kind := statusOf(e.Code)
	f := &failure{Type: kind, Code: e.Code, Message: "compactx: " + e.Error() + ". " + e.Hint}
	body := envelope{Error: f}
	if c.protocol == wire.Messages {
		body.Type = "error"
	}
	switch {
	case !c.begun:
		c.Header().Set("Content-Type", "application/json")
		if refusal := (*txn.CallError)(nil); errors.As(err, &refusal) && refusal.RetryAfter > 0 {
			c.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
		}
		switch e.Code {
		case diag.ProxyLoop:
			c.Header().Set("X-Should-Retry", "false")
		case diag.ProxyBusy:
			c.Header().Set("Retry-After", "1")
		}
		data := body.json()
		c.Header().Set("Content-Length", strconv.Itoa(len(data)))
		c.WriteHeader(status)
		_, _ = c.Write(data)
	case !c.stream:
		// SDKs take any whole body after a 200 for a reply.
		c.send(body.json())
		panic(http.ErrAbortHandler)
	case c.protocol == wire.Responses:
		// SDKs raise the first of these, and Codex reads the second.
		c.send(envelope{Type: "error", Code: f.Code, Message: f.Message, Error: f}.event())
		if c.codex && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			f.Code = "invalid_prompt" // it would try any other code five more times, each on a new budget
		}
		c.send(envelope{Type: "response.failed", Response: &envelope{Status: "failed", Error: f}}.event())
	default:
		c.send(body.event())
	}
}

// statusOf returns the status and the type of error that tell a client whether
// to try again. An overflow that the proxy could not cure is a plain 400, as
// agents answer a 413 by dropping history.
func statusOf(code diag.Code) (status int, kind string) {
	switch code {
	case diag.AuthFailed:
		return http.StatusUnauthorized, "authentication_error"
	case diag.ForeignCaller:
		return http.StatusForbidden, "permission_error"
	case diag.QuotaExceeded:
		return http.StatusPaymentRequired, "billing_error"
	case diag.ModelNotFound:
		return http.StatusNotFound, "not_found_error"
	case diag.InputOversize:
		return http.StatusRequestEntityTooLarge, "request_too_large"
	case diag.HTTPRequired:
		return http.StatusUpgradeRequired, "invalid_request_error"
	case diag.RateLimited, diag.ProxyBusy:
		return http.StatusTooManyRequests, "rate_limit_error"
	case diag.ProviderUnavailable, diag.ConnectionLost, diag.ProviderTimeout:
		return http.StatusBadGateway, "api_error"
	case diag.Cancelled, diag.Fenced:
		return http.StatusServiceUnavailable, "api_error"
	case diag.ProxyLoop:
		return http.StatusLoopDetected, "api_error"
	}
	if class := code.Class(); class == diag.ClassPersistence || class == diag.ClassCommit || code == diag.Internal {
		return http.StatusInternalServerError, "api_error"
	}
	return http.StatusBadRequest, "invalid_request_error"
}
