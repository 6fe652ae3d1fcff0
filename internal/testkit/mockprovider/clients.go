package mockprovider

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

// LiteHeader selects the stricter form of Responses in which Codex talks to recent models.
const LiteHeader = "X-Openai-Internal-Codex-Responses-Lite"

// SubscriptionToken is of the kind that Claude Code holds after a login.
const SubscriptionToken = "sk-ant-oat01-mock"

// checkClient holds a call to the rules that go with a vendor's own client.
func checkClient(req Request, key string) *Refusal {
	switch {
	case req.Header.Get(LiteHeader) != "":
		return checkLite(req)
	case strings.HasPrefix(key, "sk-ant-oat") && !strings.Contains(req.Text, "You are Claude Code") && !strings.Contains(req.Text, "Claude Agent SDK"):
		return &Refusal{Status: http.StatusTooManyRequests, Message: "Error"} // the vendor gives no reason
	}
	return nil
}

func checkLite(req Request) *Refusal {
	var b struct {
		ParallelToolCalls *bool `json:"parallel_tool_calls"`
		Reasoning         struct {
			Context string `json:"context"`
		} `json:"reasoning"`
	}
	_ = json.Unmarshal(req.Body, &b) // a body that cannot be read has neither
	var refusal *Refusal
	switch {
	case b.Reasoning.Context != "all_turns":
		refusal = invalid("%s requires `reasoning.context` to be `all_turns`.", LiteHeader)
	case b.ParallelToolCalls == nil || *b.ParallelToolCalls:
		refusal = invalid("%s requires `parallel_tool_calls` to be false.", LiteHeader)
	default:
		return nil
	}
	refusal.Code = "unsupported_value"
	return refusal
}
