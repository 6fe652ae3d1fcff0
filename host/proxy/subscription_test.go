package proxy_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host/proxy"
	"github.com/compactx/compactx/internal/term"
	"github.com/compactx/compactx/internal/testkit/mockprovider"
	"github.com/compactx/compactx/provider"
	"github.com/compactx/compactx/provider/extractive"
	"github.com/compactx/compactx/txn"
)

// subscriptions put a request on each vendor's plan.
var subscriptions = map[string]func(request) request{
	mockprovider.Anthropic: func(q request) request {
		return q.with("Authorization", "Bearer "+mockprovider.SubscriptionToken).set("system", "You are Claude Code.")
	},
	mockprovider.Responses: func(q request) request { return q.with("Chatgpt-Account-Id", "plan") },
}

// startCounting returns a rig, and the number of requests of any kind that its upstream gets.
func startCounting(t *testing.T, config proxy.Config) (*rig, *atomic.Int32) {
	count := new(atomic.Int32)
	return start(t, setup{config: config, relay: func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		count.Add(1)
		provider.ServeHTTP(w, r)
	}}), count
}

func TestASubscriptionsTokenGoesOnlyOnTheAgentsOwnRequests(t *testing.T) {
	for protocol, subscribed := range subscriptions {
		r, count := startCounting(t, proxy.Config{})
		requests := []request{subscribed(chat(protocol, 30)), subscribed(compaction(protocol, 36)), subscribed(compaction(protocol, large))}
		for _, q := range requests[:2] {
			r.send(q).summarised(t, q)
		}
		a := r.send(requests[2])
		if a.err == nil || !strings.Contains(a.body, `"code":"subscription-token"`) || !strings.Contains(a.body, term.Install) {
			t.Errorf("%s: %s", protocol, a.body)
		}
		if r.proxy.Close(); count.Load() != 3 {
			t.Fatalf("%s: upstream got %d requests", protocol, count.Load())
		}
		for i, got := range r.provider.Requests() {
			if !bytes.Equal(got.Body, requests[i].json()) {
				t.Errorf("%s: request %d is not the agent's", protocol, i)
			}
		}
	}
}

func TestASeparateSummariserServesASubscription(t *testing.T) {
	for protocol, subscribed := range subscriptions {
		separate := &mockprovider.Provider{Window: window, Key: "its own", Count: mockprovider.PerBytes(4), Script: echoFacts}
		config := provider.Config{Protocol: provider.OpenAI, BaseURL: separate.Start(t, mockprovider.OpenAI), APIKey: separate.Key}
		r, count := startCounting(t, proxy.Config{Separate: func(ctx context.Context, conversation history.Route) (txn.Summarizer, error) {
			config.Conversation = conversation
			return provider.New(ctx, config)
		}})
		q := compactionOf(protocol, user(rule))
		a := r.send(subscribed(q))
		if a.summarised(t, q); !strings.Contains(a.reply.Text, typed(rule)) || count.Load() != 1 {
			t.Errorf("%s: after %d requests to upstream: %s", protocol, count.Load(), a.reply.Text)
		}
		calls := separate.Requests()
		for i, call := range calls {
			if sent := fmt.Sprint(call.Header) + call.Text; strings.Contains(sent, "sk-") || strings.Contains(sent, "Claude") ||
				strings.Contains(sent, instruction) != (i == len(calls)-1) {
				t.Errorf("%s: call %d was %v %.200s", protocol, i, call.Header, call.Text)
			}
		}
		if r.send(q).summarised(t, q); len(separate.Requests()) != len(calls) {
			t.Errorf("%s: it served a request that has a key", protocol)
		}
	}
}

func TestTheExtractiveSummariserServesASubscription(t *testing.T) {
	r, _ := startCounting(t, proxy.Config{Separate: func(context.Context, history.Route) (txn.Summarizer, error) { return extractive.Summarizer{}, nil }})
	a := r.send(subscriptions[mockprovider.Anthropic](compactionOf(mockprovider.Anthropic, user(rule))))
	if !strings.Contains(a.reply.Text, typed(rule)) || !strings.Contains(a.summary(), fmt.Sprint("FACT-", large-1)) || len(a.reply.Text) > 2*window {
		t.Errorf("%d bytes: %.2000s", len(a.reply.Text), a.body)
	}
	const earlier = "The parser was ported to the ledger."
	a = r.send(fromPi("[User]: Go on.", "<previous-summary>\n"+earlier+"\n</previous-summary>\n\n"+instruction).with("Chatgpt-Account-Id", "plan"))
	if !strings.Contains(a.summary(), earlier) {
		t.Errorf("pi's earlier summary is lost: %.2000s", a.body)
	}
	sealed := chat(mockprovider.Responses, large, object{"type": "compaction_trigger"})
	r.send(subscriptions[mockprovider.Responses](sealed)).failed(t, http.StatusOK, "subscription-token")
}
