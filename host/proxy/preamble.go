package proxy

import (
	"bufio"
	"io"
	"net/http"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
)

// A preamble reads a stream an event at a time until its reply starts, and from
// then on as it comes. It ends the stream before a refusal that its screen holds.
type preamble struct {
	*screen
	response *http.Response
	events   *bufio.Reader

	event []byte // what is left of the last one read
	over  bool
}

func (p *preamble) Read(buf []byte) (int, error) {
	if len(p.event) == 0 {
		if p.over {
			return p.events.Read(buf)
		}
		if err := p.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(buf, p.event)
	p.event = p.event[n:]
	return n, nil
}

// advance reads the next event, unless that is a refusal to hold.
func (p *preamble) advance() error {
	event, data, err := readEvent(p.events)
	if isError(data) && p.holds(wire.Classify(p.response.StatusCode, p.response.Header, data)) {
		p.client.begun = true
		return io.EOF
	}
	if err != nil && (len(event) == 0 || !errors.Is(err, io.EOF)) {
		return err
	}
	v, _ := jsontree.Parse(data)
	p.event, p.over = event, len(data) > 0 && !isPreliminary(v)
	if id := v.Get("message").Or(v.Get("response")).Or(v).Get("id").Text(); id != "" {
		p.client.opened = id
	}
	return nil
}

// isPreliminary reports whether an event says only that the request has arrived.
func isPreliminary(event jsontree.Value) bool {
	switch event.Get("type").Text() {
	case "ping", "keepalive", "message_start", "response.created", "response.queued", "response.in_progress":
		return true
	}
	return isEmptyChunk(event)
}

// isEmptyChunk reports whether a chunk of Chat Completions holds a role at most.
func isEmptyChunk(event jsontree.Value) bool {
	choice := event.Get("choices").First()
	for name, value := range choice.Get("delta").Members() {
		if !name.Is("role") && value.Exists() && !value.Is("") {
			return false
		}
	}
	return event.Get("choices").IsArray() && !choice.Get("finish_reason").Exists()
}
