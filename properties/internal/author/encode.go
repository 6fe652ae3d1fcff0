package author

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/history/anthropic"
	"github.com/compactx/compactx/history/openai"
	"github.com/compactx/compactx/history/responses"
)

// Formats are those that an author writes, by name.
var Formats = map[string]history.Format{
	"parts": nil, "openai": openai.Format, "responses": responses.Format, "anthropic": anthropic.Format,
}

// An object is JSON to be written.
type object map[string]any

// encode returns m as its format reads it back. A format that lacks a kind of
// part gets the nearest that it has.
func (a *Author) encode(m history.Message) (decoded []history.Message) {
	var items []object
	switch {
	case a.Format == nil:
		return []history.Message{m}
	case len(m.Parts) == 1 && (m.Role == history.System || m.Role == history.User):
		items = []object{{"role": m.Role, "content": m.Parts[0].Text}}
	case a.Format == anthropic.Format:
		items = anthropicItems(m)
	case a.Format == responses.Format:
		items = responsesItems(m)
	default:
		items = openaiItems(m)
	}
	for _, item := range items {
		decoded = append(decoded, must(a.Format.Decode(must(json.Marshal(item, json.Deterministic(true))))))
	}
	return decoded
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err) // the author wrote what its own format cannot read
	}
	return value
}

func tools(format history.Format) []byte {
	switch format {
	case anthropic.Format:
		return []byte(`[{"name":"read","input_schema":{"type":"object"}}]`)
	case responses.Format:
		return []byte(`[{"type":"function","name":"read","parameters":{"type":"object"}}]`)
	}
	return []byte(`[{"type":"function","function":{"name":"read","parameters":{"type":"object"}}}]`)
}

// results returns an item for each result in m. Its content is the result's
// text and the image that follows, if one does.
func results(m history.Message, block func(history.Part) object, item func(id string, content []object) object) (items []object) {
	for i, part := range m.Parts {
		if part.Kind != history.Result {
			continue
		}
		content := []object{block(part)}
		if i+1 < len(m.Parts) && m.Parts[i+1].Kind == history.Image {
			content = append(content, block(m.Parts[i+1]))
		}
		items = append(items, item(part.CallID, content))
	}
	return items
}

func blocks(m history.Message, block func(history.Part) object) (content []object) {
	for _, part := range m.Parts {
		content = append(content, block(part))
	}
	return content
}

func anthropicItems(m history.Message) []object {
	if m.Role == history.Tool {
		return []object{{"role": "user", "content": results(m, anthropicBlock, func(id string, content []object) object {
			return object{"type": "tool_result", "tool_use_id": id, "content": content}
		})}}
	}
	return []object{{"role": m.Role, "content": blocks(m, anthropicBlock)}}
}

func anthropicBlock(part history.Part) object {
	switch part.Kind {
	case history.Reasoning:
		return object{"type": "thinking", "thinking": part.Text, "signature": "c2lnbmVk"}
	case history.SealedReasoning, history.SealedSummary:
		return object{"type": "redacted_thinking", "data": Ciphertext}
	case history.Call:
		return object{"type": "tool_use", "id": part.CallID, "name": part.Name, "input": jsontext.Value(part.Text)}
	case history.Image:
		return object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": pixel}}
	case history.Attachment:
		return object{"type": "document", "source": object{"type": "base64", "media_type": "application/pdf", "data": pixel}}
	}
	return object{"type": "text", "text": part.Text}
}

func openaiItems(m history.Message) []object {
	switch m.Role {
	case history.Tool:
		return results(m, openaiBlock, func(id string, content []object) object {
			return object{"role": "tool", "tool_call_id": id, "content": content}
		})
	case history.User:
		return []object{{"role": "user", "content": blocks(m, openaiBlock)}}
	}
	item := object{"role": "assistant", "content": ""}
	var calls []object
	for _, part := range m.Parts {
		switch part.Kind {
		case history.Reasoning:
			item["reasoning_content"] = part.Text
		case history.SealedReasoning, history.SealedSummary:
			item["reasoning_details"] = []object{{"type": "reasoning.encrypted", "data": Ciphertext}}
		case history.Call:
			calls = append(calls, object{"id": part.CallID, "type": "function", "function": object{"name": part.Name, "arguments": part.Text}})
			item["tool_calls"] = calls
		default:
			item["content"] = part.Text
		}
	}
	return []object{item}
}

func openaiBlock(part history.Part) object {
	switch part.Kind {
	case history.Image:
		return object{"type": "image_url", "image_url": object{"url": part.URL}}
	case history.Attachment:
		return object{"type": "file", "file": object{"filename": "a.pdf", "file_data": pixel}}
	}
	return object{"type": "text", "text": part.Text}
}

func responsesItems(m history.Message) (items []object) {
	switch m.Role {
	case history.Tool:
		return results(m, responsesBlock, func(id string, content []object) object {
			return object{"type": "function_call_output", "call_id": id, "output": content}
		})
	case history.User:
		return []object{{"type": "message", "role": "user", "content": blocks(m, responsesBlock)}}
	}
	return blocks(m, func(part history.Part) object {
		switch part.Kind {
		case history.Reasoning, history.SealedReasoning:
			item := object{"type": "reasoning", "summary": []object{{"type": "summary_text", "text": part.Text}}}
			if part.Kind == history.SealedReasoning {
				item["encrypted_content"] = Ciphertext
			}
			if part.Unfinished {
				item["status"] = "incomplete"
			}
			return item
		case history.SealedSummary:
			return object{"type": "compaction", "encrypted_content": Ciphertext}
		case history.Call:
			return object{"type": "function_call", "call_id": part.CallID, "name": part.Name, "arguments": part.Text}
		}
		return object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": part.Text}}}
	})
}

func responsesBlock(part history.Part) object {
	switch part.Kind {
	case history.Image:
		return object{"type": "input_image", "image_url": part.URL}
	case history.Attachment:
		return object{"type": "input_file", "filename": "a.pdf", "file_data": pixel}
	}
	return object{"type": "input_text", "text": part.Text}
}
