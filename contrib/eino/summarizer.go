package eino

import (
	"context"
	"strings"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/compactx/compactx/guard"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// A Summarizer writes summaries with one of Eino's chat models. Turn that
// model's own retries off, or they are calls that no budget counts.
type Summarizer struct {
	Model model.BaseChatModel
	// Name is the model's. Summaries are reused only under the same Name and Account.
	Name, Account string
	// Limits needs a Window.
	Limits guard.Limits
}

// Route implements [txn.Summarizer].
func (s Summarizer) Route() txn.Route {
	return txn.Route{Provider: "eino", Model: s.Name, Account: s.Account, Limits: s.Limits}
}

// finishes are the vendors' reasons, which Eino's models pass on as they are.
var finishes = map[string]marker.Finish{
	"stop": marker.FinishStop, "end_turn": marker.FinishStop,
	"length": marker.FinishLength, "max_tokens": marker.FinishLength,
	"tool_calls": marker.FinishToolCall, "tool_use": marker.FinishToolCall,
	"content_filter": marker.FinishRefusal, "refusal": marker.FinishRefusal, "safety": marker.FinishRefusal,
}

// Summarize implements [txn.Summarizer].
func (s Summarizer) Summarize(ctx context.Context, req txn.Request) (txn.Reply, error) {
	answer, err := s.Model.Generate(ctx, []*schema.Message{schema.SystemMessage(req.System), schema.UserMessage(req.Prompt)},
		model.WithMaxTokens(req.MaxOutputTokens))
	if refusal, ok := host.Overflow(err); ok {
		return txn.Reply{}, refusal
	} else if err != nil {
		return txn.Reply{}, err
	}
	reply := txn.Reply{Text: answer.Content}
	if meta := answer.ResponseMeta; meta != nil {
		reply.Finish = finishes[strings.ToLower(meta.FinishReason)]
		if usage := meta.Usage; usage != nil && usage.PromptTokens > 0 {
			reply.Usage = &marker.Usage{Input: usage.PromptTokens, Output: usage.CompletionTokens}
		}
	}
	if len(answer.ToolCalls) > 0 {
		reply.Finish = marker.FinishToolCall
	}
	return reply, nil
}
