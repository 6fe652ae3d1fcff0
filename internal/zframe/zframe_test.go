package zframe

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
)

func TestInflationIsLimited(t *testing.T) {
	encoder, _ := zstd.NewWriter(nil)
	mebibyte := encoder.EncodeAll(bytes.Repeat([]byte("a"), 1<<20), nil)
	for size, want := range map[int]diag.Code{freeBytes >> 20: "", 6 << 10: diag.InputOversize} {
		var read int64
		err := Inflate(bytes.NewReader(bytes.Repeat(mebibyte, size)), func(r io.Reader) (err error) {
			read, err = io.Copy(io.Discard, r)
			return err
		})
		if diag.CodeOf(err) != want || read > freeBytes*5/4 {
			t.Errorf("%d MiB: read %d bytes, %v", size, read, err)
		}
	}
}
