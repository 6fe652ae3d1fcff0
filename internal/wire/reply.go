package wire

import (
	"bufio"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/tmaxmax/go-sse"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/marker"
	"github.com/compactx/compactx/txn"
)

// The limits on a reply. A stream spends some hundred bytes on each token, and
// one event of Responses repeats the request's instructions and tools.
const (
	MaxReplyBytes   = 64 << 20
	MaxRefusalBytes = 64 << 10 // what is read of a response that is not a success
	maxEventBytes   = 8 << 20
)

// Read reads a response, streamed or not, up to the end of the reply. It does
// not close the body. A stream that just ends gives a reply with no Finish.
//
// It calls advanced whenever the reply has got further. What a server sends only to
// keep the connection alive does not count, as that can go on for ever.
//
// Every error is a [*txn.CallError].
func (p *Protocol) Read(resp *http.Response, advanced func()) (txn.Reply, error) {
	if resp.StatusCode/100 != 2 {
		return txn.Reply{}, Refused(resp)
	}
	c := &collector{protocol: p, response: resp, advanced: advanced}
	r := bufio.NewReader(http.MaxBytesReader(nil, resp.Body, MaxReplyBytes))
	// Servers mislabel replies both ways, so the first byte decides.
	first, err := peek(r)
	switch {
	case errors.Is(err, io.EOF):
		return txn.Reply{}, nil
	case err != nil:
	case first == '{', first == '[', first == '<':
		advanced()
		err = c.readWhole(r)
	default:
		err = c.readStream(r)
	}

	var tooLong *http.MaxBytesError
	switch {
	case c.failure != nil:
		return txn.Reply{}, c.failure
	case errors.As(err, &tooLong), errors.Is(err, bufio.ErrTooLong):
		return txn.Reply{}, &txn.CallError{Err: diag.New(diag.SummarizerFailed, "the reply is too long to read"), Permanent: true}
	case err != nil:
		return txn.Reply{}, &txn.CallError{Err: diag.Wrap(err, diag.ConnectionLost, "during the reply")}
	}
	return c.reply(), nil
}

// peek returns the first byte that is not white space, and leaves it unread.
func peek(r *bufio.Reader) (byte, error) {
	for {
		b, err := r.ReadByte()
		if err != nil {
			return 0, err
		}
		if b > ' ' {
			return b, r.UnreadByte()
		}
	}
}

// A collector gathers one reply.
type collector struct {
	protocol *Protocol
	response *http.Response
	advanced func()

	// text is still escaped, as a surrogate pair may be split between events.
	text            []byte
	itemStart       int // in text, of the item of Responses that is being streamed
	finish          marker.Finish
	called, refused bool
	done            bool // the last event has come
	failure         *txn.CallError

	input, output, cached, reasoning counter
	uncached, written                counter // of input, where a protocol gives it in parts
}

func (c *collector) readWhole(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if v, _ := jsontree.Parse(data); !c.absorb(v) {
		c.failure = &txn.CallError{Permanent: true, Err: diag.Wrap(&Refusal{c.response.StatusCode, data},
			diag.RequestRejected, "the answer is not a reply in the %s protocol", c.protocol.Format.Name())}
	}
	return nil
}

func (c *collector) readStream(r io.Reader) error {
	for event, err := range sse.Read(r, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		data := strings.TrimSpace(event.Data)
		if err != nil || data == "[DONE]" {
			return err
		}
		if data == "" || event.Type == "ping" {
			continue
		}
		// An event that cannot be read may have held text, so it is not skipped.
		if v, err := jsontree.Parse([]byte(data)); err != nil || event.Type == "error" {
			c.failure = Classify(c.response.StatusCode, c.response.Header, []byte(data))
		} else {
			c.absorb(v)
			if advances(v) {
				c.advanced()
			}
		}
		if c.done || c.failure != nil {
			break
		}
	}
	return nil
}

// advances reports whether an event adds to a reply, if only to its hidden reasoning.
func advances(event jsontree.Value) bool {
	delta := event.Get("delta").Or(event.Get("choices").First().Get("delta"))
	for name, member := range delta.Members() {
		if !name.Is("role") && !name.Is("type") && (member.Text() != "" || member.First().Exists()) {
			return true
		}
	}
	return delta.Text() != "" || event.Get("item").Or(event.Get("content_block")).Exists()
}

func (c *collector) absorb(v jsontree.Value) bool {
	if v.Get("error").Or(v.First().Get("error")).Exists() || v.Get("type").Is("error") || v.Get("object").Is("error") {
		c.fail(v)
		return true
	}
	return c.protocol.absorb(c, v)
}

// fail records an error that came in a successful response.
func (c *collector) fail(v jsontree.Value) {
	c.failure = Classify(c.response.StatusCode, c.response.Header, v.Raw())
}

func (c *collector) write(text jsontree.Value) {
	if raw := text.Raw(); text.IsString() {
		c.text = append(c.text, raw[1:len(raw)-1]...)
	}
}

// finished records a finish. Nothing turns a bad one into a normal one.
func (c *collector) finished(f marker.Finish) {
	if c.finish == "" || c.finish == marker.FinishStop {
		c.finish = f
	}
}

func (c *collector) reply() txn.Reply {
	reply := txn.Reply{Text: jsontree.Unquote(slices.Concat([]byte{'"'}, c.text, []byte{'"'})), Finish: c.finish, Allowance: allowanceIn(c.response.Header)}
	switch {
	case c.refused:
		reply.Finish = marker.FinishRefusal
	case c.called:
		reply.Finish = marker.FinishToolCall
	}
	// Relays that count nothing report zeros.
	if c.input.known && c.output.known && c.input.n+c.output.n > 0 {
		reply.Usage = &marker.Usage{Input: c.input.n, Output: c.output.n, Cached: c.cached.value(), Reasoning: c.reasoning.value()}
	}
	return reply
}

// A counter is a number of tokens that a provider may report several times.
type counter struct {
	n     int
	known bool
}

// maxCount is beyond any window, and far from overflowing a sum.
const maxCount = 1 << 28

// take keeps the latest count, but does not let a zero erase an earlier one.
func (c *counter) take(v jsontree.Value) {
	if n, ok := v.Int(); ok && n < maxCount && (n > 0 || n == 0 && !c.known) {
		*c = counter{n, true}
	}
}

func (c counter) value() *int {
	if !c.known {
		return nil
	}
	return &c.n
}
