package wire

import (
	"strings"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
)

func limitResponses(b *body, outputCap int) {
	b.number("max_output_tokens", outputCap)
	b.literal(`"store":false,`)
}

func openResponses(b *body, head []history.Message) {
	if len(head) > 0 {
		first := b.headMessage(head[0])
		instructions := first.Get("instructions")
		if head[0].Raw == nil {
			instructions = first.Get("content")
		}
		if instructions.Exists() {
			b.literal(`"instructions":`).json(instructions.Raw()).literal(`,`)
			head = head[1:]
		}
	}
	b.literal(`"input":[`)
	for _, m := range head {
		b.json(b.headMessage(m).Raw()).literal(`,`)
	}
}

func responsesImage(b *body, url string) {
	b.literal(`{"type":"input_image","image_url":`).quote(url).literal(`}`)
}

func absorbResponses(c *collector, v jsontree.Value) bool {
	switch v.Get("type").Text() {
	case "response.output_text.delta":
		c.write(v.Get("delta"))
	case "response.refusal.delta":
		c.refused = true
	case "response.output_item.added":
		c.called = c.called || isCall(v.Get("item"))
	case "response.output_item.done":
		// It repeats its deltas, but some servers send none, and no output at the end.
		streamed := len(c.text)
		responseItem(c, v.Get("item"))
		if streamed > c.itemStart {
			c.text = c.text[:streamed]
		}
		c.itemStart = len(c.text)
	case "response.completed":
		responseEnded(c, v.Get("response"), "completed")
	case "response.incomplete":
		responseEnded(c, v.Get("response"), "incomplete")
	case "response.failed":
		responseEnded(c, v.Get("response"), "failed")
	default:
		if !v.Get("output").Exists() {
			return false
		}
		responseEnded(c, v, "")
	}
	return true
}

func isCall(item jsontree.Value) bool {
	return strings.HasSuffix(item.Get("type").Text(), "_call") || item.Get("type").Is("mcp_approval_request")
}

func responseItem(c *collector, item jsontree.Value) {
	c.called = c.called || isCall(item)
	if item.Get("status").Is("incomplete") {
		c.finished(marker.FinishLength)
	}
	for block := range item.Get("content").Items() {
		c.refused = c.refused || block.Get("type").Is("refusal")
		if block.Get("type").Is("output_text") {
			c.write(block.Get("text"))
		}
	}
}

// responseEnded takes a whole response, and the status that its event implies.
func responseEnded(c *collector, response jsontree.Value, implied string) {
	c.done = true
	status := response.Get("status").Text()
	if status == "" || status == "completed" && implied != "" {
		status = implied
	}
	switch reason := response.Get("incomplete_details", "reason"); {
	case status == "failed", response.Get("error").Exists():
		c.fail(response)
	case reason.Is("content_filter"):
		c.finished(marker.FinishRefusal)
	case status == "incomplete", reason.Exists():
		c.finished(marker.FinishLength)
	case status == "completed":
		c.finished(marker.FinishStop)
	case status != "":
		c.finished(marker.FinishUnknown)
	}

	// The output repeats what was streamed, though some servers leave it empty.
	streamed := c.text
	c.text = nil
	for item := range response.Get("output").Items() {
		responseItem(c, item)
	}
	if len(c.text) == 0 {
		c.text = streamed
	}

	usage := response.Get("usage")
	c.input.take(usage.Get("input_tokens"))
	c.output.take(usage.Get("output_tokens"))
	c.cached.take(usage.Get("input_tokens_details", "cached_tokens"))
	c.reasoning.take(usage.Get("output_tokens_details", "reasoning_tokens"))
}
