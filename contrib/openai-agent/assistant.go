package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/compactx/compactx/history"
	chat "github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/host"
	"github.com/compactx/compactx/store/sqlstore"
)

const (
	tools    = `[{"type":"function","function":{"name":"now","description":"The local date and time.","parameters":{"type":"object","properties":{}}}}]`
	maxSteps = 20
)

type assistant struct {
	client  openai.Client
	model   string
	host    *host.Host
	session *sqlstore.Session
}

// answer runs one turn: it calls the model until that asks for no more tools.
func (a assistant) answer(ctx context.Context, question string) (string, error) {
	turn, err := a.session.BeginTurn(ctx)
	if err != nil {
		return "", err
	}
	defer turn.End(ctx) //nolint:errcheck // a turn also ends with its process
	if err := turn.Append(ctx, history.Say(history.User, question)); err != nil {
		return "", err
	}
	for range maxSteps {
		reply, err := a.complete(ctx, a.host.Agent(turn))
		if err != nil {
			return "", err
		}
		// A call and its results are stored together, so a crash leaves no call unanswered.
		exchange := []openai.ChatCompletionMessageParamUnion{reply.ToParam()}
		for _, call := range reply.ToolCalls {
			exchange = append(exchange, openai.ToolMessage(use(call.Function.Name), call.ID))
		}
		if err := record(ctx, turn, exchange); err != nil || len(reply.ToolCalls) == 0 {
			return reply.Content, err
		}
	}
	return "", fmt.Errorf("no answer after %d steps", maxSteps)
}

// complete is the only place that has to do with the window.
func (a assistant) complete(ctx context.Context, agent host.Agent) (*openai.ChatCompletionMessage, error) {
	for {
		request, err := agent.BeforeRequest(ctx)
		if err != nil {
			return nil, err
		}
		completion, err := a.send(ctx, request.History)
		if err == nil {
			agent.Counted(int(completion.Usage.PromptTokens))
			return &completion.Choices[0].Message, nil
		}
		if err := agent.AfterError(ctx, err); err != nil {
			return nil, err
		}
	}
}

func (a assistant) send(ctx context.Context, h history.History) (*openai.ChatCompletion, error) {
	params := openai.ChatCompletionNewParams{Model: a.model}
	for _, m := range slices.Concat(h.Head, h.Messages) {
		params.Messages = append(params.Messages, param.Override[openai.ChatCompletionMessageParamUnion](json.RawMessage(m.Raw)))
	}
	completion, err := a.client.Chat.Completions.New(ctx, params, option.WithJSONSet("tools", json.RawMessage(h.Tools)))
	if err == nil && len(completion.Choices) == 0 {
		err = errors.New("the model gave no reply")
	}
	return completion, err
}

func record(ctx context.Context, turn *sqlstore.Turn, exchange []openai.ChatCompletionMessageParamUnion) error {
	messages := make([]history.Message, len(exchange))
	for i, m := range exchange {
		raw, err := json.Marshal(m)
		if err != nil {
			return err
		}
		if messages[i], err = chat.Format.Decode(raw); err != nil {
			return err
		}
	}
	return turn.Append(ctx, messages...)
}

func use(tool string) string {
	if tool != "now" {
		return "There is no such tool."
	}
	return time.Now().Format(time.RFC1123)
}
