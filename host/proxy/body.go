package proxy

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/term"
)

const (
	// maxMessages is as many as Anthropic takes. A million tokens of an agent's work are a few thousand.
	maxMessages = 100_000
	// maxValues bounds the JSON values of a request, whatever holds them.
	maxValues = 1 << 21

	// firstBuffer is all that a client gets by only announcing a length.
	firstBuffer = 64 << 10
	// maxZstdWindow is the most that RFC 9659 lets HTTP use.
	maxZstdWindow = 8 << 20
	// stallTimeout ends an upload that has stopped, and frees its memory.
	stallTimeout = 30 * time.Second
)

// errUnexamined is the cause of a failure to read a body that upstream may yet be able to.
var errUnexamined = errors.New("the body was not examined")

// A body is a request's JSON.
type body struct {
	jsontree.Value
	items  []jsontree.Value // its messages
	values int              // how many it has at most
}

// readBody reads and parses a request's body, within x's claim on memory. After
// success or errUnexamined, x can send it on as it came.
func (p *Proxy) readBody(c *client, x *exchange) (body, error) {
	limit := p.config.MaxRequestBytes
	if x.in.ContentLength > int64(limit) {
		return body{}, oversize(limit)
	}
	connection := http.NewResponseController(c.ResponseWriter)
	raw, err := readAtMost(&impatient{body: x.in.Body, connection: connection}, limit, int(x.in.ContentLength), x.memory)
	if err == nil || errors.Is(err, errUnexamined) {
		_ = connection.SetReadDeadline(time.Time{})
	}
	// A MultiReader lets go of what it has read, so a long reply holds no request.
	x.read, x.unread = io.MultiReader(bytes.NewReader(raw)), err != nil
	if err != nil {
		return body{}, diag.Or(err, diag.ClientGone)
	}
	if encoding := strings.ToLower(x.in.Header.Get("Content-Encoding")); encoding != "" && encoding != "identity" {
		if err := p.inflating.take(x.in.Context()); err != nil {
			return body{}, diag.Wrap(err, diag.ClientGone, "")
		}
		defer p.inflating.give()
		if raw, err = inflate(raw, encoding, limit, x.memory); err != nil {
			return body{}, unexaminedUnlessLimit(err)
		}
	}
	b, err := parse(bytes.TrimPrefix(raw, []byte("\uFEFF")), x.memory)
	return b, unexaminedUnlessLimit(err)
}

// unexaminedUnlessLimit takes a failure to decode a body for a lack of ours.
func unexaminedUnlessLimit(err error) error {
	if code := diag.CodeOf(err); err == nil || code == diag.InputOversize || code == diag.ProxyBusy {
		return err
	}
	return errUnexamined
}

func parse(raw []byte, memory *claim) (b body, err error) {
	b.Value, err = jsontree.ParseWithin(raw, func(values, bytes int) error {
		if values >= maxValues {
			return tooMany(maxValues, "JSON values")
		}
		b.values = 2 * values
		return memory.grow(2 * bytes) // as much again for the lists that are made of them
	})
	if b.items = itemsOf(b.Value); len(b.items) > maxMessages {
		return body{}, tooMany(maxMessages, "messages")
	}
	return b, err
}

func inflate(raw []byte, encoding string, limit int, memory *claim) (_ []byte, err error) {
	var r io.ReadCloser
	switch encoding {
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(bytes.NewReader(raw))
	case "deflate":
		r, err = zlib.NewReader(bytes.NewReader(raw))
	case "zstd":
		var d *zstd.Decoder
		if d, err = zstd.NewReader(bytes.NewReader(raw), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
			r = d.IOReadCloser()
		}
	default:
		err = errUnexamined
	}
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return readAtMost(r, limit, -1, memory)
}

// readAtMost returns what it has read with any error. announced is below 0 if r's length is unknown.
func readAtMost(r io.Reader, limit, announced int, memory *claim) (buf []byte, err error) {
	for err == nil && len(buf) <= limit {
		if len(buf) == cap(buf) {
			size := nextBuffer(len(buf), limit, announced)
			if err := memory.grow(size); err != nil {
				return nil, err
			}
			buf = append(make([]byte, 0, size), buf...)
			memory.shrink(len(buf))
		}
		var n int
		n, err = r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
	}
	switch {
	case len(buf) > limit:
		return buf, oversize(limit)
	case errors.Is(err, io.EOF):
		return buf, nil
	}
	return buf, err
}

// nextBuffer returns the size of the buffer that follows a full one. The last has a
// byte to spare, in which to find the end. Where the length is announced they grow
// eightfold towards it, so that a client earns its memory and little is copied.
func nextBuffer(full, limit, announced int) int {
	size, factor := announced+1, 8
	if full > announced {
		size, factor = limit+1, 2
	}
	for size > firstBuffer && size/factor > full {
		size /= factor
	}
	return size
}

// An impatient reader fails when its client has sent nothing for stallTimeout.
type impatient struct {
	body       io.Reader
	connection *http.ResponseController
	renewed    time.Time
}

func (r *impatient) Read(buf []byte) (int, error) {
	if time.Since(r.renewed) > time.Second {
		r.renewed = time.Now()
		_ = r.connection.SetReadDeadline(r.renewed.Add(stallTimeout)) // a host's own writer may not allow one
	}
	return r.body.Read(buf)
}

func oversize(limit int) error {
	return diag.Wrap(errUnexamined, diag.InputOversize, "the request is over %d bytes", limit).WithHint("Raise " + term.RequestLimit + ".")
}

func tooMany(limit int, what string) error {
	return diag.New(diag.InputOversize, "the request has over %d %s", limit, what).WithHint("Send fewer: no agent's session has so many.")
}
