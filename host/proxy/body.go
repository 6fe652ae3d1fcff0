package proxy

import (
	"bytes"
	"io"
	"strings"

	"github.com/compactx/compactx/internal/term"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsontree"
)

// maxReserved is the most memory that a client gets by only announcing a length.
const maxReserved = 32 << 20

// readBody reads and parses a request's body, and leaves x able to send it on
// as it came, whether or not that succeeds.
func (p *Proxy) readBody(x *exchange) (jsontree.Value, error) {
	limit := p.config.MaxRequestBytes
	if x.in.ContentLength > int64(limit) {
		return jsontree.Value{}, oversize(limit)
	}
	raw, err := readAtMost(x.in.Body, limit, int(min(x.in.ContentLength, maxReserved)))
	if err != nil {
		x.body = io.MultiReader(bytes.NewReader(raw), x.in.Body)
		return jsontree.Value{}, diag.Or(err, diag.ClientGone)
	}
	// A MultiReader lets go of what it has read, so a long reply holds no request.
	x.body = io.MultiReader(bytes.NewReader(raw))
	if encoding := strings.ToLower(x.in.Header.Get("Content-Encoding")); encoding != "" && encoding != "identity" {
		if err := p.inflating.take(x.in.Context()); err != nil {
			return jsontree.Value{}, diag.Wrap(err, diag.ClientGone, "")
		}
		defer p.inflating.give()
		if raw, err = inflate(raw, encoding, limit); err != nil {
			return jsontree.Value{}, diag.Or(err, diag.InputBinary)
		}
	}
	return jsontree.Parse(bytes.TrimPrefix(raw, []byte("\uFEFF")))
}

func inflate(raw []byte, encoding string, limit int) (_ []byte, err error) {
	var r io.ReadCloser
	switch encoding {
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(bytes.NewReader(raw))
	case "deflate":
		r, err = zlib.NewReader(bytes.NewReader(raw))
	case "zstd":
		var d *zstd.Decoder
		if d, err = zstd.NewReader(bytes.NewReader(raw), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(DefaultMaxRequestBytes)); err == nil {
			r = d.IOReadCloser()
		}
	default:
		err = diag.InputBinary
	}
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return readAtMost(r, limit, len(raw))
}

// readAtMost returns what it has read with any error.
func readAtMost(r io.Reader, limit, expected int) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, max(0, expected)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil || buf.Len() <= limit {
		return buf.Bytes(), err
	}
	return buf.Bytes(), oversize(limit)
}

func oversize(limit int) error {
	return diag.New(diag.InputOversize, "the request is over %d bytes", limit).WithHint("Raise " + term.RequestLimit + ".")
}
