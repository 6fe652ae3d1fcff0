package proxy

import (
	"maps"
	"net/http"

	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/wire"
)

// quietBeats is how many keep-alives a client that wants no stream goes
// without, as the first one gives up the status that would tell of a failure.
const quietBeats = 9

// A client is the writing end of a request. An error in writing to it means
// that it has left, which its request's context tells.
type client struct {
	http.ResponseWriter
	protocol *wire.Protocol // nil for any other path
	stream   bool
	codex    bool

	rewordHint func(string) string // may be nil

	beats   int
	begun   bool           // it has been sent a 200
	opening jsontree.Value // the event that opened a reply which upstream then refused
}

// keepAlive sends something that the client's protocol ignores.
func (c *client) keepAlive() {
	c.beats++
	if !c.stream && c.beats <= quietBeats {
		return
	}
	contentType, filler := eventStream, ": compacting\n\n"
	switch {
	case !c.stream:
		contentType, filler = "application/json", " "
	case c.protocol == wire.Messages:
		filler = "event: ping\ndata: {\"type\":\"ping\"}\n\n"
	case c.protocol == wire.Responses && c.codex: // its idle timer takes no notice of comments
		filler = "event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n"
	}
	if !c.begun {
		c.Header().Set("Content-Type", contentType)
		c.Header().Set("Cache-Control", "no-cache")
		c.begun = true
	}
	c.send([]byte(filler))
}

func (c *client) send(data []byte) {
	_, _ = c.Write(data)
	_ = http.NewResponseController(c.ResponseWriter).Flush()
}

// relay sends upstream's reply.
func (c *client) relay(reply *wire.Recording) {
	if !c.begun {
		maps.Copy(c.Header(), endToEnd(reply.Header))
	}
	body := reply.Body.Bytes()
	if c.opening.Exists() {
		body = continuation(c.opening, body)
	}
	_, _ = c.Write(body)
}
