package wire

import (
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
)

func limitChat(b *body, outputCap int) {
	b.number(b.target.capField(), outputCap)
	if b.target.takes("stream_options") {
		b.literal(`"stream_options":{"include_usage":true},`)
	}
}

func openChat(b *body, head []history.Message) {
	b.literal(`"messages":[`)
	for _, m := range head {
		b.json(b.headMessage(m).Raw()).literal(`,`)
	}
}

func chatImage(b *body, url string) {
	b.literal(`{"type":"image_url","image_url":{"url":`).quote(url).literal(`}}`)
}

func absorbChat(c *collector, v jsontree.Value) bool {
	choice := v.Get("choices").First()
	message := choice.Get("delta").Or(choice.Get("message"))
	c.write(message.Get("content"))
	for block := range message.Get("content").Items() {
		if block.Get("type").Is("text") {
			c.write(block.Get("text"))
		}
	}
	c.refused = c.refused || message.Get("refusal").Text() != ""
	c.called = c.called || message.Get("tool_calls").First().Exists() || message.Get("function_call", "name").Text() != ""

	switch reason := choice.Get("finish_reason").Text(); {
	case reason == "error", choice.Get("error").Exists():
		c.fail(choice)
	case reason == "":
	case reason == "stop":
		c.finished(marker.FinishStop)
	case reason == "length":
		c.finished(marker.FinishLength)
	case reason == "tool_calls", reason == "function_call":
		c.finished(marker.FinishToolCall)
	case strings.HasPrefix(reason, "content_filter"):
		c.finished(marker.FinishRefusal)
	default:
		c.finished(marker.FinishUnknown)
	}

	usage := v.Get("usage")
	c.input.take(usage.Get("prompt_tokens"))
	c.output.take(usage.Get("completion_tokens"))
	c.cached.take(usage.Get("prompt_tokens_details", "cached_tokens").Or(usage.Get("prompt_cache_hit_tokens")))
	c.reasoning.take(usage.Get("completion_tokens_details", "reasoning_tokens"))
	// Gemini counts reasoning only in the total.
	if total, _ := usage.Get("total_tokens").Int(); c.input.n > 0 && c.output.known && total > c.input.n+c.output.n {
		c.reasoning = counter{total - c.input.n - c.output.n, true}
		c.output.n = total - c.input.n
	}
	return v.Get("choices").Exists()
}
