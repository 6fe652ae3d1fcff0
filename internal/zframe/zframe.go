// Package zframe reads logs that are kept in zstd frames, which a crash may
// have torn.
package zframe

import (
	"bytes"
	"io"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsonl"
)

// Magic starts every frame that holds data.
const Magic = "\x28\xb5\x2f\xfd"

const (
	// MaxSalvageBytes bounds what [Salvage] returns.
	MaxSalvageBytes = 4 << 20

	// Frames may inflate to freeBytes, and beyond that to maxRatio times their size. A
	// real log shrinks to between a third and a twentieth.
	freeBytes, maxRatio = 256 << 20, 100

	maxWindowBytes = 1 << 27 // the most that zstd's own decoder accepts
)

var decoders = sync.Pool{New: func() any {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), // the options are valid
		zstd.WithDecoderMaxWindow(maxWindowBytes), zstd.WithDecoderMaxMemory(jsonl.MaxLineBytes))
	return d
}}

// Starts reports whether r starts with a frame.
func Starts(r io.ReaderAt) bool {
	magic := make([]byte, len(Magic))
	_, _ = r.ReadAt(magic, 0) // the read that follows reports a failure
	return string(magic) == Magic
}

// Lines calls use with a reader of the lines of a log, whether or not it is in frames.
func Lines(data io.ReaderAt, size int64, use func(io.Reader) error) error {
	r := io.NewSectionReader(data, 0, size)
	if Starts(data) {
		return Inflate(r, use)
	}
	return use(r)
}

// Inflate calls use with a reader of what the frames hold. That fails with
// [diag.InputOversize] once it has given far more than any log of their size would.
func Inflate(frames io.Reader, use func(io.Reader) error) error {
	d := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(d)
	defer d.Reset(nil) //nolint:errcheck // fails only once it is closed
	r := &inflater{d: d, frames: counter{Reader: frames}}
	_ = d.Reset(&r.frames)
	return use(r)
}

// A counter counts the bytes that are read.
type counter struct {
	io.Reader
	read int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.read += int64(n)
	return n, err
}

// An inflater limits a decoder, and names its errors.
type inflater struct {
	d      *zstd.Decoder
	frames counter
	read   int64
}

func (r *inflater) Read(p []byte) (int, error) {
	if r.read > freeBytes+maxRatio*r.frames.read {
		return 0, diag.New(diag.InputOversize, "%d bytes of zstd inflate to over %d MiB", r.frames.read, r.read>>20).
			WithHint("No agent writes such a log. If you trust it, unpack it with `zstd -d` and pass that file.")
	}
	n, err := r.d.Read(p)
	r.read += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		err = diag.Wrap(err, diag.InputMalformed, "a zstd frame is damaged, after %d bytes of lines", r.read)
	}
	return n, err
}

// Salvage returns as much as decodes from the start of some frames.
func Salvage(frames []byte) (text []byte) {
	_ = Inflate(bytes.NewReader(frames), func(r io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(r, MaxSalvageBytes))
		return err
	})
	return text
}

// SalvageEnd returns what the whole frames at the end of a log hold, given its last
// bytes. It returns nil if that is too much to reach the end.
func SalvageEnd(tail []byte) []byte {
	text := Salvage(tail[max(0, bytes.Index(tail, []byte(Magic))):])
	if len(text) == MaxSalvageBytes {
		return nil
	}
	return text
}
