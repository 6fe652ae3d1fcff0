// Package eino keeps the history of a CloudWeGo Eino agent within its model's
// window. Its [Middleware] takes the place of Eino's summarization middleware,
// whose one call needs the history to fit the summariser.
package eino

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/txn"
)

// runKey is where a run keeps the ID of a conversation that has none of its own.
const runKey = "compactx.source"

// A Middleware compacts an agent's messages before each call to its model. Put
// it last in the agent's Handlers, so that it sees what is really sent.
type Middleware struct {
	adk.BaseChatModelAgentMiddleware

	// Host has the journal, the summariser and the policy. It is required.
	Host *host.Host
	// Conversation names the conversation that a run belongs to. Nil takes each
	// run for a new one, so what a provider's refusal taught is forgotten.
	Conversation func(context.Context) string
}

// BeforeModelRewriteState implements [adk.ChatModelAgentMiddleware].
func (m *Middleware) BeforeModelRewriteState(ctx context.Context, state *adk.ChatModelAgentState, _ *adk.ModelContext) (context.Context, *adk.ChatModelAgentState, error) {
	agent, err := m.agent(ctx, state.Messages, state.ToolInfos)
	if err != nil {
		return ctx, nil, err
	}
	request, err := agent.BeforeRequest(ctx)
	if err != nil {
		return ctx, nil, err
	}
	after := *state
	after.Messages = rewrite(state.Messages, request)
	return ctx, &after, nil
}

// ShouldRetry compacts after the provider refuses a request as too large, and
// asks for no other retry. Set it in the agent's [adk.ModelRetryConfig].
func (m *Middleware) ShouldRetry(ctx context.Context, attempt *adk.RetryContext) *adk.RetryDecision {
	if _, ok := host.Overflow(attempt.Err); !ok {
		return &adk.RetryDecision{}
	}
	messages, err := m.recover(ctx, attempt)
	if err != nil {
		return &adk.RetryDecision{RewriteError: err}
	}
	return &adk.RetryDecision{Retry: true, ModifiedInputMessages: messages, PersistModifiedInputMessages: true}
}

func (m *Middleware) recover(ctx context.Context, attempt *adk.RetryContext) ([]*schema.Message, error) {
	agent, err := m.agent(ctx, attempt.InputMessages, model.GetCommonOptions(nil, attempt.Options...).Tools)
	if err != nil {
		return nil, err
	}
	if err := agent.AfterError(ctx, attempt.Err); err != nil {
		return nil, err
	}
	request, err := agent.BeforeRequest(ctx)
	if err != nil {
		return nil, err
	}
	return rewrite(attempt.InputMessages, request), nil
}

func (m *Middleware) agent(ctx context.Context, messages []*schema.Message, tools []*schema.ToolInfo) (host.Agent, error) {
	id, err := m.source(ctx)
	if err != nil {
		return host.Agent{}, err
	}
	h, err := convert(messages, tools)
	return m.Host.Agent(txn.NewSlice("eino:"+id, h)), err
}

func (m *Middleware) source(ctx context.Context) (string, error) {
	if m.Conversation != nil {
		return m.Conversation(ctx), nil
	}
	value, _, err := adk.GetRunLocalValue(ctx, runKey)
	if id, ok := value.(string); ok || err != nil {
		return id, err
	}
	id := rand.Text()
	return id, adk.SetRunLocalValue(ctx, runKey, id)
}

// rewrite returns the messages as the request has them. All but a new
// checkpoint are Eino's own, with whatever else they carry.
func rewrite(messages []*schema.Message, request host.Request) []*schema.Message {
	h := request.History
	id, compacted := h.Checkpoint()
	if !compacted {
		return messages
	}
	head := len(h.Head)
	if before, _ := (history.History{Messages: []history.Message{message(messages[head])}}).Checkpoint(); before == id {
		return messages
	}
	var rest []*schema.Message
	for _, m := range messages[head:] {
		if m = unbind(m); m != nil {
			rest = append(rest, m)
		}
	}
	checkpoint, kept := schema.UserMessage(h.Messages[0].Parts[0].Text), len(h.Messages)-1
	return slices.Concat(messages[:head], []*schema.Message{checkpoint}, rest[len(rest)-kept:])
}
