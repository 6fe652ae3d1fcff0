package wire

import (
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
)

func limitMessages(b *body, outputCap int) { b.number("max_tokens", outputCap) }

func openMessages(b *body, head []history.Message) {
	switch len(head) {
	case 0:
	case 1:
		b.literal(`"system":`).json(b.headMessage(head[0]).Get("content").Raw()).literal(`,`)
	default:
		b.literal(`"system":[`)
		for _, m := range head {
			content := b.headMessage(m).Get("content")
			if content.IsString() && !content.Is("") {
				b.literal(`{"type":"text","text":`).json(content.Raw()).literal(`},`)
			}
			for block := range content.Items() {
				b.json(block.Raw()).literal(`,`)
			}
		}
		b.closeList().literal(`,`)
	}
	b.literal(`"messages":[`)
}

func messagesImage(b *body, url string) {
	inline, isData := strings.CutPrefix(url, "data:")
	media, data, isBase64 := strings.Cut(inline, ";base64,")
	if !isData || !isBase64 {
		b.literal(`{"type":"image","source":{"type":"url","url":`).quote(url).literal(`}}`)
		return
	}
	b.literal(`{"type":"image","source":{"type":"base64","media_type":`).quote(media)
	b.literal(`,"data":`).quote(data).literal(`}}`)
}

func absorbMessages(c *collector, v jsontree.Value) bool {
	switch v.Get("type").Text() {
	case "message_start":
		messageState(c, v.Get("message"), v.Get("message", "usage"))
	case "content_block_start":
		messageBlock(c, v.Get("content_block"))
	case "content_block_delta":
		messageBlock(c, v.Get("delta"))
	case "message_delta":
		messageState(c, v.Get("delta"), v.Get("usage"))
	case "message_stop":
		c.done = true
	default:
		for block := range v.Get("content").Items() {
			messageBlock(c, block)
		}
		messageState(c, v, v.Get("usage"))
		return v.Get("content").IsArray()
	}
	return true
}

func messageBlock(c *collector, block jsontree.Value) {
	switch kind := block.Get("type").Text(); {
	case kind == "text", kind == "text_delta":
		c.write(block.Get("text"))
	case strings.HasSuffix(kind, "tool_use"):
		c.called = true
	}
}

func messageState(c *collector, state, usage jsontree.Value) {
	switch state.Get("stop_reason").Text() {
	case "":
	case "end_turn":
		c.finished(marker.FinishStop)
	case "max_tokens", "model_context_window_exceeded", "pause_turn":
		c.finished(marker.FinishLength)
	case "tool_use":
		c.finished(marker.FinishToolCall)
	case "refusal":
		c.finished(marker.FinishRefusal)
	default:
		c.finished(marker.FinishUnknown)
	}

	// Here input_tokens leaves out what was read from the cache or written to it.
	c.uncached.take(usage.Get("input_tokens"))
	c.cached.take(usage.Get("cache_read_input_tokens"))
	c.written.take(usage.Get("cache_creation_input_tokens"))
	c.output.take(usage.Get("output_tokens"))
	c.input = counter{c.uncached.n + c.cached.n + c.written.n, c.uncached.known}
}
