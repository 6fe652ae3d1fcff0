package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/tmaxmax/go-sse"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/fsm"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
	"github.com/compactx/compactx/txn"
)

// A screen holds back upstream's refusal of a compaction as too large, and
// lets any other response through.
type screen struct {
	size int // of the request

	refusal *txn.CallError
	begun   bool // the client has the start of the stream that the refusal came in
}

// holds reports whether a refusal is one that segments can cure, and keeps it if so.
// Some relays answer a large body as they would an unknown model.
func (s *screen) holds(refusal *txn.CallError) bool {
	if code := refusal.Err.Code; fsm.Overflowed(code) || code == diag.ModelNotFound && s.size > smallBytes {
		s.refusal = refusal
	}
	return s.refusal != nil
}

func (s *screen) examine(resp *http.Response) error {
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream) {
		resp.Header.Del("Content-Length") // more may follow it
		resp.Body = readCloser{&preamble{screen: s, response: resp, events: bufio.NewReader(resp.Body)}, resp.Body}
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, wire.MaxRefusalBytes))
	if err != nil {
		return err
	}
	if (resp.StatusCode/100 != 2 || isError(start)) && s.holds(wire.Classify(resp.StatusCode, resp.Header, start)) {
		return s.refusal
	}
	resp.Body = readCloser{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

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
	if len(p.event) == 0 && p.over {
		return p.events.Read(buf)
	}
	if len(p.event) == 0 {
		data, err := p.next()
		if isError(data) && p.holds(wire.Classify(p.response.StatusCode, p.response.Header, data)) {
			p.begun = true
			return 0, io.EOF
		}
		if err != nil && (len(p.event) == 0 || !errors.Is(err, io.EOF)) {
			return 0, err
		}
		p.over = !isPreliminary(data)
	}
	n := copy(buf, p.event)
	p.event = p.event[n:]
	return n, nil
}

// next reads an event as it was written, which an SSE library would not keep,
// and returns its data. One that goes on and on is returned unfinished.
func (p *preamble) next() (data []byte, err error) {
	for len(p.event) < wire.MaxReplyBytes {
		line, err := p.events.ReadSlice('\n')
		p.event = append(p.event, line...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil || bytes.HasSuffix(p.event, []byte("\n\n")) || bytes.HasSuffix(p.event, []byte("\n\r\n")) {
			return slices.Concat(dataIn(p.event)...), err
		}
	}
	return p.event, nil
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

// isPreliminary reports whether an event says only that the request has arrived.
func isPreliminary(data []byte) bool {
	v, _ := jsontree.Parse(data)
	return len(data) == 0 || slices.Contains([]string{"ping", "keepalive", "response.created", "response.queued", "response.in_progress"}, v.Get("type").Text())
}

// isError reports whether a body or an event of a successful response is an error.
func isError(data []byte) bool {
	v, _ := jsontree.Parse(data)
	return v.Get("error").Or(v.Get("response", "error")).Exists() || v.Get("type").Is("error")
}
