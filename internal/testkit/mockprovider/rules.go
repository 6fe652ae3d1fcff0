package mockprovider

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// foreign holds the types of block that a protocol rejects, as they are another's.
var foreign = map[string][]string{
	OpenAI:    {"tool_use", "tool_result", "thinking", "image", "input_text", "output_text", "input_image"},
	Responses: {"tool_use", "tool_result", "thinking", "image", "text", "image_url"},
	Anthropic: {"image_url", "input_text", "output_text", "input_image"},
}

func checkMessage(protocol string, i int, m node, roles ...string) *Refusal {
	if !slices.Contains(roles, m.Role) {
		return invalid("messages.%d.role: %q is not one of %v", i, m.Role, roles)
	}
	for _, block := range m.Content {
		if slices.Contains(foreign[protocol], block.Type) {
			return invalid("messages.%d.content: invalid type %q", i, block.Type)
		}
	}
	return nil
}

// pending holds the IDs of calls that await their results.
type pending []string

func (p *pending) answer(id string) bool {
	i := slices.Index(*p, id)
	if i >= 0 {
		*p = slices.Delete(*p, i, i+1)
	}
	return i >= 0
}

func checkChat(b body) *Refusal {
	if len(b.Messages) == 0 {
		return invalid("Invalid 'messages': empty array.")
	}
	var due pending
	for i, m := range b.Messages {
		if r := checkMessage(OpenAI, i, m, "system", "developer", "user", "assistant", "tool", "function"); r != nil {
			return r
		}
		if m.Role == "tool" && !due.answer(m.ToolCallID) {
			return invalid("messages.%d: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.", i)
		}
		if m.Role != "tool" && len(due) > 0 {
			break
		}
		for _, call := range m.ToolCalls {
			due = append(due, call.ID)
		}
	}
	if len(due) > 0 {
		return invalid("An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id': %v", due)
	}
	return nil
}

// checkResponses cannot remember which reasoning an item came with, so the
// item's ID says: "fc_1+rs_1" needs the reasoning item "rs_1" before it.
func checkResponses(b body) *Refusal {
	if len(b.Input) == 0 {
		return invalid("Missing required parameter: 'input'.")
	}
	var due pending
	seen := map[string]bool{}
	for i, item := range b.Input {
		seen[item.ID] = true
		if _, reasoning, ok := strings.Cut(item.ID, "+"); ok && !seen[reasoning] {
			return invalid("Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'.", item.ID, item.Type, reasoning)
		}
		switch {
		case item.bare:
		case item.Type == "" || item.Type == "message":
			if r := checkMessage(Responses, i, item, "system", "developer", "user", "assistant"); r != nil {
				return r
			}
		case item.Type == "reasoning":
			if i+1 == len(b.Input) || b.Input[i+1].Role == "user" || strings.HasSuffix(b.Input[i+1].Type, "_output") {
				return invalid("Item '%s' of type 'reasoning' was provided without its required following item.", item.ID)
			}
		case item.CallID == "":
		case !strings.HasSuffix(item.Type, "_output"):
			due = append(due, item.CallID)
		case !due.answer(item.CallID):
			return invalid("No tool call found for function call output with call_id %s.", item.CallID)
		}
	}
	if len(due) > 0 {
		return invalid("No tool output found for function call %s.", due[0])
	}
	return nil
}

func checkMessages(b body) *Refusal {
	if len(b.Messages) == 0 {
		return invalid("messages: at least one message is required")
	}
	if b.MaxTokens > 0 && b.Thinking.Budget >= b.MaxTokens {
		return invalid("`max_tokens` must be greater than `thinking.budget_tokens`")
	}
	return cmp.Or(checkSystemTurns(b.Messages), checkTurns(b.Messages), checkSignatures(b))
}

// isSetting reports whether a system message only changes a setting, which it may do anywhere.
func (m node) isSetting() bool {
	return m.Role == "system" && len(m.Content) == 0 && m.OutputConfig != nil
}

// checkSystemTurns allows system messages where recent Claude models do: after
// a user's turn, and before the assistant's.
func checkSystemTurns(messages []node) *Refusal {
	previous := ""
	for i, m := range messages {
		switch {
		case m.isSetting():
			continue
		case m.Role == "system" && previous != "user" && previous != "system":
			return invalid("messages.%d: role 'system' must follow a 'user' message", i)
		case m.Role == "user" && previous == "system":
			return invalid("messages.%d: role 'system' must precede an 'assistant' message or end the array", i-1)
		}
		previous = m.Role
	}
	return nil
}

func checkTurns(messages []node) *Refusal {
	var due pending
	for i, m := range messages {
		if r := checkMessage(Anthropic, i, m, "user", "assistant", "system"); r != nil {
			return r
		}
		if len(m.Content) == 0 && !m.isSetting() {
			return invalid("messages.%d: all messages must have non-empty content", i)
		}
		// Neighbouring messages of one role are one turn.
		if i > 0 && m.Role == "assistant" && messages[i-1].Role != "assistant" && len(due) > 0 {
			break
		}
		for _, block := range m.Content {
			switch {
			case (block.bare || block.Type == "text") && block.Text == "":
				return invalid("messages.%d: text content blocks must be non-empty", i)
			case block.Type == "tool_use" && slices.Contains(due, block.ID):
				return invalid("messages.%d: `tool_use` ids must be unique", i)
			case block.Type == "tool_use":
				due = append(due, block.ID)
			case block.Type == "tool_result" && (m.Role != "user" || !due.answer(block.ToolUseID)):
				return invalid("messages.%d: unexpected `tool_use_id` found in `tool_result` blocks: %s", i, block.ToolUseID)
			case block.Type != "tool_result" && m.Role == "user" && len(due) > 0:
				return unanswered(due)
			}
		}
	}
	if len(due) > 0 {
		return unanswered(due)
	}
	return nil
}

func checkSignatures(b body) (refusal *Refusal) {
	b.thinking(func(block node, signature string) {
		if block.Signature == "" || block.Signature == Unsigned {
			refusal = invalid("Invalid `signature` in `thinking` block")
		} else if strings.HasPrefix(block.Signature, signed) && block.Signature != signature {
			refusal = invalid("The block is bound to a different conversation")
		}
	})
	return refusal
}

func unanswered(due pending) *Refusal {
	return invalid("`tool_use` ids were found without `tool_result` blocks immediately after: %v", due)
}

// Unsigned is a thinking block's signature until [Sign] replaces it.
const Unsigned = "mock-unsigned"

const signed = "mock-signed-"

// Sign binds each Unsigned thinking block of a Messages history to everything
// before it, as newer Claude models do. Signatures from elsewhere are taken on trust.
func Sign(history []byte) []byte {
	var b body
	if err := json.Unmarshal(asBody(Anthropic, history), &b); err != nil {
		panic(err)
	}
	b.thinking(func(block node, signature string) {
		if block.Signature == Unsigned {
			history = bytes.Replace(history, []byte(Unsigned), []byte(signature), 1)
		}
	})
	return history
}

// thinking visits each thinking block, with the signature that its place calls for.
func (b body) thinking(visit func(block node, signature string)) {
	prefix, r := sha256.New(), b.head()
	for _, m := range b.Messages {
		for _, block := range m.Content {
			if block.Type == "thinking" {
				prefix.Write([]byte(r.text.String()))
				r.text.Reset()
				visit(block, fmt.Sprintf("%s%.8x", signed, prefix.Sum(nil)))
			}
			r.read(block)
		}
	}
}
