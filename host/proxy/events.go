package proxy

import (
	"bufio"
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/tmaxmax/go-sse"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
)

const eventStream = "text/event-stream"

// isStream reports whether a response is a stream of events. Some servers give
// one no type or another, but it starts with "data", "event" or a comment.
func isStream(resp *http.Response, body *bufio.Reader) bool {
	switch {
	case resp.StatusCode != http.StatusOK:
		return false
	case strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream):
		return true
	}
	first, _ := body.Peek(1) // the next read meets any error again
	return bytes.ContainsAny(first, "de:")
}

// readEvent returns an event as it was written, which an SSE library would not
// keep, and its data. One that goes on and on is returned unfinished.
func readEvent(stream *bufio.Reader) (event, data []byte, err error) {
	for len(event) < wire.MaxReplyBytes {
		line, err := stream.ReadSlice('\n')
		event = append(event, line...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil || bytes.HasSuffix(event, []byte("\n\n")) || bytes.HasSuffix(event, []byte("\n\r\n")) {
			return event, slices.Concat(dataIn(event)...), err
		}
	}
	return event, event, nil
}

// dataIn returns the data of each event in a stream, as far as it can be read.
func dataIn(stream []byte) (data [][]byte) {
	for event, err := range sse.Read(bytes.NewReader(stream), &sse.ReadConfig{MaxEventSize: wire.MaxReplyBytes}) {
		if err == nil {
			data = append(data, []byte(event.Data))
		}
	}
	return data
}

// isError reports whether a body or an event of a successful response is an error.
func isError(data []byte) bool {
	v, _ := jsontree.Parse(data)
	return v.Get("error").Or(v.Get("response", "error")).Exists() || v.Get("type").Is("error")
}

// sealedSummaryIn returns the compaction item in a reply of Responses, streamed or not, or nil.
func sealedSummaryIn(reply []byte) (sealed []byte) {
	for _, data := range append(dataIn(reply), reply) {
		v, _ := jsontree.Parse(data)
		for _, item := range append(blocksOf(v.Get("response", "output").Or(v.Get("output"))), v.Get("item")) {
			if isSealedSummary(item) {
				sealed = item.Raw() // a stream has it last in its finished form
			}
		}
	}
	return sealed
}

func isSealedSummary(item jsontree.Value) bool {
	kind := item.Get("type")
	return (kind.Is("compaction") || kind.Is("compaction_summary")) && item.Get("encrypted_content").Text() != ""
}
