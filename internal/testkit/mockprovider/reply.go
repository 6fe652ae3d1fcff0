package mockprovider

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Finish is how a reply ends.
type Finish int

// The finishes.
const (
	Stop     Finish = iota
	Length          // the output cap was reached
	ToolCall        // a call follows the text
	Filtered        // a content filter stopped it
	Silence         // the stream ends after the text, with no reason given
	Hangup          // the connection breaks after the text
	Stall           // nothing follows the text, until the client leaves
)

// A Reply is what the provider is about to send.
type Reply struct {
	Refusal *Refusal // if not nil, it is sent instead of the rest
	Header  http.Header

	Text   string
	Finish Finish
	Call   Call // that a ToolCall makes

	InputTokens  int // cached ones included
	CachedTokens int
	Uncounted    bool // Chat Completions gives no usage at all
	// OutputTokens, if left at 0, is the count of Text, which is first cut to the request's cap.
	OutputTokens int
}

// A Call is a call of a tool. Only Responses has namespaces.
type Call struct{ Namespace, Name, Arguments string }

type object = map[string]any

// A rendering is a reply in one protocol: whole, and as the events up to the
// end of its text and after that.
type rendering struct {
	whole            object
	opening, closing []object
}

func (r Reply) write(w http.ResponseWriter, client *http.Request, req Request, stream bool) {
	maps.Copy(w.Header(), r.Header)
	w.Header().Set("Content-Type", "application/json")

	r.Call = cmp.Or(r.Call, Call{Name: "run", Arguments: "{}"})
	var out rendering
	switch {
	case r.Refusal != nil && r.Refusal.Overflow && req.Protocol == Responses && stream:
		event := r.Refusal.body(Responses)
		event["type"] = "error"
		out.opening = []object{{"type": "response.created", "response": object{"status": "in_progress"}}, event}
	case r.Refusal != nil:
		w.WriteHeader(r.Refusal.Status)
		out.whole, stream = r.Refusal.body(req.Protocol), false
	case req.Protocol == OpenAI:
		out = r.chat(!r.Uncounted && bytes.Contains(req.Body, []byte(`"include_usage"`)))
	case req.Protocol == Responses:
		out = r.responses()
	default:
		out = r.messages()
	}

	// Errors in writing mean that the client has left.
	if stream {
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Finish < Silence {
			out.opening = append(out.opening, out.closing...)
		}
		for _, event := range out.opening {
			if name, ok := event["type"]; ok {
				fmt.Fprintf(w, "event: %s\n", name)
			}
			data, _ := json.Marshal(event)
			fmt.Fprintf(w, "data: %s\n\n", data)
		}
		if req.Protocol == OpenAI && r.Finish < Silence {
			fmt.Fprint(w, "data: [DONE]\n\n")
		}
	} else if r.Finish <= Silence {
		_ = json.MarshalWrite(w, out.whole)
	}
	_ = http.NewResponseController(w).Flush()
	switch r.Finish {
	case Hangup:
		panic(http.ErrAbortHandler)
	case Stall:
		<-client.Context().Done()
	}
}

// deltas returns an event for each short piece of the text.
func (r Reply) deltas(event func(piece string) object) (events []object) {
	for piece := range slices.Chunk([]rune(r.Text), 16) {
		events = append(events, event(string(piece)))
	}
	return events
}

func (r Reply) chat(streamUsage bool) rendering {
	reason := map[Finish]any{Stop: "stop", Length: "length", ToolCall: "tool_calls", Filtered: "content_filter"}[r.Finish]
	usage := object{
		"prompt_tokens": r.InputTokens, "completion_tokens": r.OutputTokens, "total_tokens": r.InputTokens + r.OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": r.CachedTokens},
	}
	chunk := func(delta object, reason any) object {
		return object{"id": "chatcmpl_mock", "object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}}
	}
	message, last := object{"role": "assistant", "content": r.Text}, object{}
	if r.Finish == ToolCall {
		calls := []object{{"index": 0, "id": "call_mock", "type": "function", "function": object{"name": r.Call.Name, "arguments": r.Call.Arguments}}}
		message["tool_calls"], last["tool_calls"] = calls, calls
	}
	out := rendering{
		whole:   object{"id": "chatcmpl_mock", "object": "chat.completion", "choices": []object{{"index": 0, "message": message, "finish_reason": reason}}, "usage": usage},
		opening: append([]object{chunk(object{"role": "assistant"}, nil)}, r.deltas(func(piece string) object { return chunk(object{"content": piece}, nil) })...),
		closing: []object{chunk(last, reason)},
	}
	if streamUsage {
		out.closing = append(out.closing, object{"id": "chatcmpl_mock", "object": "chat.completion.chunk", "choices": []object{}, "usage": usage})
	}
	return out
}

func (r Reply) responses() rendering {
	output := []object{{"type": "message", "id": "msg_mock", "role": "assistant", "content": []object{{"type": "output_text", "text": r.Text}}}}
	if r.Finish == ToolCall {
		call := object{"type": "function_call", "call_id": "call_mock", "name": r.Call.Name, "arguments": r.Call.Arguments}
		if r.Call.Namespace != "" {
			call["namespace"] = r.Call.Namespace
		}
		output = append(output, call)
	}
	whole := object{"id": "resp_mock", "object": "response", "output": output, "usage": object{
		"input_tokens": r.InputTokens, "output_tokens": r.OutputTokens, "total_tokens": r.InputTokens + r.OutputTokens,
		"input_tokens_details": object{"cached_tokens": r.CachedTokens},
	}}
	status := "completed"
	if reason, cut := map[Finish]string{Length: "max_output_tokens", Filtered: "content_filter"}[r.Finish]; cut {
		status, whole["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	if r.Finish < Silence {
		whole["status"] = status
	}
	out := rendering{whole: whole, opening: append([]object{
		{"type": "response.created", "response": object{"id": "resp_mock", "status": "in_progress"}},
		{"type": "response.output_item.added", "output_index": 0, "item": object{"type": "message", "id": "msg_mock", "role": "assistant", "content": []object{}}},
	}, r.deltas(func(piece string) object { return object{"type": "response.output_text.delta", "delta": piece} })...)}
	for i, item := range output {
		out.closing = append(out.closing, object{"type": "response.output_item.done", "output_index": i, "item": item})
	}
	out.closing = append(out.closing, object{"type": "response." + status, "response": whole})
	return out
}

func (r Reply) messages() rendering {
	reason := map[Finish]any{Stop: "end_turn", Length: "max_tokens", ToolCall: "tool_use", Filtered: "refusal"}[r.Finish]
	message := func(content []object, reason any, output int) object {
		return object{"id": "msg_mock", "type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": object{
			"input_tokens": r.InputTokens - r.CachedTokens, "cache_read_input_tokens": r.CachedTokens, "output_tokens": output,
		}}
	}
	content := []object{{"type": "text", "text": r.Text}}
	closing := []object{{"type": "content_block_stop", "index": 0}}
	if r.Finish == ToolCall {
		call := func(input string) object {
			return object{"type": "tool_use", "id": "toolu_mock", "name": r.Call.Name, "input": jsontext.Value(input)}
		}
		content = append(content, call(r.Call.Arguments))
		closing = append(closing,
			object{"type": "content_block_start", "index": 1, "content_block": call("{}")},
			object{"type": "content_block_delta", "index": 1, "delta": object{"type": "input_json_delta", "partial_json": r.Call.Arguments}},
			object{"type": "content_block_stop", "index": 1})
	}
	return rendering{
		whole: message(content, reason, r.OutputTokens),
		opening: append([]object{
			{"type": "message_start", "message": message(nil, nil, 1)},
			{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}},
			{"type": "ping"},
		}, r.deltas(func(piece string) object {
			return object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": piece}}
		})...),
		closing: append(closing,
			object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": object{"output_tokens": r.OutputTokens}},
			object{"type": "message_stop"}),
	}
}
