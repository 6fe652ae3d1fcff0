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

// Inflate calls use with a reader of what the frames hold.
func Inflate(frames io.Reader, use func(io.Reader) error) error {
	d := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(d)
	defer d.Reset(nil) //nolint:errcheck // fails only once it is closed
	_ = d.Reset(frames)
	return use(&inflater{d: d})
}

// An inflater names the errors of a decoder.
type inflater struct {
	d    *zstd.Decoder
	read int64
}

func (r *inflater) Read(p []byte) (int, error) {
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
