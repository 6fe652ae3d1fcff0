package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"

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
	if isMessageStart(v) || chunkID(v) != nil {
		p.client.opening = v
	}
	return nil
}

// isPreliminary reports whether an event says only that the request has arrived.
func isPreliminary(event jsontree.Value) bool {
	switch event.Get("type").Text() {
	case "ping", "keepalive", "response.created", "response.queued", "response.in_progress":
		return true
	}
	return isMessageStart(event) || isEmptyChunk(event)
}

func isMessageStart(event jsontree.Value) bool { return event.Get("type").Is("message_start") }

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

// chunkID returns the ID of a chunk of Chat Completions, as JSON, or nil.
func chunkID(event jsontree.Value) []byte {
	if id := event.Get("id"); id.Text() != "" && event.Get("choices").IsArray() {
		return id.Raw()
	}
	return nil
}

// continuation returns a stream as the rest of another that opened with the given
// event. SDKs reject a second message_start, and ignore chunks under a second ID.
func continuation(opening jsontree.Value, stream []byte) []byte {
	events, read := bufio.NewReader(bytes.NewReader(stream)), 0
	for {
		event, data, err := readEvent(events)
		read += len(event)
		switch v, _ := jsontree.Parse(data); {
		case isMessageStart(v) && isMessageStart(opening):
			return stream[read:]
		case chunkID(v) != nil && chunkID(opening) != nil:
			return withID(stream, v.Get("id"), chunkID(opening))
		case err != nil:
			return stream
		}
	}
}

// withID replaces an ID only where it is one: within a string, quotes are escaped.
func withID(stream []byte, old jsontree.Value, id []byte) []byte {
	for _, name := range []string{`"id":`, `"id": `} {
		stream = bytes.ReplaceAll(stream, slices.Concat([]byte(name), old.Raw()), slices.Concat([]byte(name), id))
	}
	return stream
}
