package proxy

import (
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/compactx/compactx/internal/wire"
)

// quietBeats is how many keep-alives a client that wants no stream goes
// without, as the first one gives up the status that would tell of a failure.
const quietBeats = 9

// lingering is how long a client that has been refused may go on sending.
const lingering = 10 * time.Second

// A client is the writing end of a request. An error in writing to it means
// that it has left, which its request's context tells.
type client struct {
	http.ResponseWriter
	protocol *wire.Protocol // nil for any other path
	stream   bool
	codex    bool

	config   *Config
	separate bool // its compaction is given to the separate summariser

	beats  int
	begun  bool   // it has been sent a 200
	opened string // the ID of a reply that upstream began to stream, and then refused
}

// keepAlive sends something that the client's protocol ignores.
func (c *client) keepAlive() {
	c.beats++
	if !c.stream && c.beats <= quietBeats {
		return
	}
	filler := ": compacting\n\n"
	switch {
	case !c.stream:
		filler = " "
	case c.protocol == wire.Messages:
		filler = "event: ping\ndata: {\"type\":\"ping\"}\n\n"
	case c.protocol == wire.Responses && c.codex: // its idle timer takes no notice of comments
		filler = "event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n"
	}
	c.begin()
	c.send([]byte(filler))
}

// begin sets the headers of a reply, unless they have been sent.
func (c *client) begin() {
	if c.begun {
		return
	}
	c.begun = true
	c.Header().Set("Content-Type", "application/json")
	if c.stream {
		c.Header().Set("Content-Type", eventStream)
	}
	c.Header().Set("Cache-Control", "no-cache")
}

func (c *client) send(data []byte) {
	_, _ = c.Write(data)
	_ = http.NewResponseController(c.ResponseWriter).Flush()
}

// answer sends the outcome of a takeover.
func (c *client) answer(o outcome) {
	if !c.begun && o.header != nil {
		maps.Copy(c.Header(), endToEnd(o.header))
		c.Header().Del("Content-Encoding")
	}
	c.begin()
	o.Continues = c.opened
	_, _ = io.WriteString(c, c.protocol.Write(o.Answer, c.stream))
}

// duplex lets the answer start while the request is still coming. Call done before the
// handler returns: if the server is left to close the body, it panics on its next read.
func (c *client) duplex(x *exchange) (done func()) {
	if http.NewResponseController(c.ResponseWriter).EnableFullDuplex() != nil || x.in.Body == nil {
		return func() {}
	}
	return func() { _ = x.in.Body.Close() }
}

// hearOut sends a refusal on its way, and discards the rest of the request. Many clients read
// nothing until they have sent it all, and if we hung up they would see only a broken pipe.
func (c *client) hearOut(x *exchange) {
	connection := http.NewResponseController(c.ResponseWriter)
	if x.unread && connection.Flush() == nil && connection.SetReadDeadline(time.Now().Add(lingering)) == nil {
		_, _ = io.Copy(io.Discard, x.in.Body)
	}
}
