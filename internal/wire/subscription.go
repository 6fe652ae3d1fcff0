package wire

import (
	"net/http"
	"strings"
)

// IsSubscriptionToken reports whether a credential, bare or after "Bearer", is that of a Claude plan.
func IsSubscriptionToken(credential string) bool { return strings.Contains(credential, "sk-ant-oat") }

// OnSubscription reports whether a request is paid for by a Claude or ChatGPT plan. Such
// a token is issued to the vendor's own agent, so it goes on no request but that agent's.
func OnSubscription(header http.Header) bool {
	return IsSubscriptionToken(header.Get("Authorization")) || IsSubscriptionToken(header.Get("X-Api-Key")) || header.Get("Chatgpt-Account-Id") != ""
}
