package wire

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
)

// An Answer is a finished reply that we give in a provider's place.
type Answer struct {
	Model string
	Text  string
	// Sealed, if it exists, is an item of Responses that is given instead of Text.
	Sealed jsontree.Value
	Usage  marker.Usage

	// Continues is the ID of a stream whose opening event the client has had already.
	// SDKs reject a second such event, and ignore chunks under a second ID.
	Continues string
}

// Write returns the body of a response that gives a, as a stream or whole.
func (p *Protocol) Write(a Answer, streamed bool) string {
	var events eventStream
	if whole := p.answer(a, &events); !streamed {
		return whole
	}
	return events.String()
}

// An eventStream is server-sent events being written.
type eventStream struct{ strings.Builder }

func (s *eventStream) data(text string) { s.WriteString("data: " + text + "\n\n") }

// event writes one that is named, and has its name as its type. Each of members follows a comma.
func (s *eventStream) event(name, members string) {
	s.WriteString("event: " + name + "\n")
	s.data(`{"type":"` + name + `"` + members + `}`)
}

func quoted(text string) string { return string(jsontree.AppendString(nil, text)) }

// identity returns the members that name a reply and its model.
func (a Answer) identity(idPrefix string) string {
	return `"id":` + quoted(cmp.Or(a.Continues, idPrefix+rand.Text())) + `,"model":` + quoted(a.Model)
}

func answerChat(a Answer, s *eventStream) (whole string) {
	identity := fmt.Sprintf(`%s,"created":%d`, a.identity("chatcmpl-"), time.Now().Unix())
	completion := func(object, choice, rest string) string {
		return `{` + identity + `,"object":"` + object + `","choices":[{"index":0,` + choice + `}]` + rest + `}`
	}
	message := `{"role":"assistant","content":` + quoted(a.Text) + `}`
	usage := fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, a.Usage.Input, a.Usage.Output, a.Usage.Input+a.Usage.Output)

	s.data(completion("chat.completion.chunk", `"delta":`+message+`,"finish_reason":null`, ""))
	s.data(completion("chat.completion.chunk", `"delta":{},"finish_reason":"stop"`, usage))
	s.data("[DONE]")
	return completion("chat.completion", `"message":`+message+`,"finish_reason":"stop"`, usage)
}

func answerMessages(a Answer, s *eventStream) (whole string) {
	const ended = `"stop_reason":"end_turn","stop_sequence":null`
	identity, text := a.identity("msg_")+`,"type":"message","role":"assistant"`, quoted(a.Text)
	usage := func(output int) string {
		return fmt.Sprintf(`"usage":{"input_tokens":%d,"output_tokens":%d}`, a.Usage.Input, output)
	}

	if a.Continues == "" {
		s.event("message_start", `,"message":{`+identity+`,"content":[],"stop_reason":null,"stop_sequence":null,`+usage(0)+`}`)
	}
	s.event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	s.event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":`+text+`}`)
	s.event("content_block_stop", `,"index":0`)
	s.event("message_delta", `,"delta":{`+ended+`},`+usage(a.Usage.Output))
	s.event("message_stop", "")
	return `{` + identity + `,"content":[{"type":"text","text":` + text + `}],` + ended + `,` + usage(a.Usage.Output) + `}`
}

func answerResponses(a Answer, s *eventStream) (whole string) {
	sequence := 0
	emit := func(name, members string) {
		s.event("response."+name, fmt.Sprintf(`,"sequence_number":%d,%s`, sequence, members))
		sequence++
	}
	identity := fmt.Sprintf(`%s,"object":"response","created_at":%d`, a.identity("resp_"), time.Now().Unix())
	if a.Continues == "" {
		emit("created", `"response":{`+identity+`,"status":"in_progress","output":[]}`)
	}
	var item string
	if a.Sealed.Exists() {
		item = string(a.Sealed.AppendCompact(nil))
		emit("output_item.added", `"output_index":0,"item":`+item)
	} else {
		item = messageItem(quoted(a.Text), emit)
	}
	emit("output_item.done", `"output_index":0,"item":`+item)

	u, none := a.Usage, new(0)
	whole = fmt.Sprintf(`{%s,"status":"completed","output":[%s],"usage":{"input_tokens":%d,"output_tokens":%d,"total_tokens":%d,`+
		`"input_tokens_details":{"cached_tokens":%d},"output_tokens_details":{"reasoning_tokens":%d}}}`,
		identity, item, u.Input, u.Output, u.Input+u.Output, *cmp.Or(u.Cached, none), *cmp.Or(u.Reasoning, none))
	emit("completed", `"response":`+whole)
	return whole
}

// messageItem returns an item of Responses that holds a quoted text, and emits the events that lead up to it.
func messageItem(text string, emit func(name, members string)) string {
	id := quoted("msg_" + rand.Text())
	item := func(status, content string) string {
		return `{"id":` + id + `,"type":"message","role":"assistant","status":"` + status + `","content":[` + content + `]}`
	}
	part := func(text string) string { return `{"type":"output_text","text":` + text + `,"annotations":[]}` }
	place := `"item_id":` + id + `,"output_index":0,"content_index":0,`

	emit("output_item.added", `"output_index":0,"item":`+item("in_progress", ""))
	emit("content_part.added", place+`"part":`+part(`""`))
	emit("output_text.delta", place+`"delta":`+text+`,"logprobs":[]`)
	emit("output_text.done", place+`"text":`+text+`,"logprobs":[]`)
	emit("content_part.done", place+`"part":`+part(text))
	return item("completed", part(text))
}
