package zframe

import (
	"bufio"
	"bytes"

	"github.com/klauspost/compress/zstd"
)

// Of the zstd format, RFC 8878, section 3.1.1.
const (
	blockHeaderBytes = 3
	checksumBytes    = 4
	blockRaw         = 0
	blockRepeated    = 1
	// plainHeader promises no size and no checksum, and has the largest window.
	plainHeader = Magic + "\x00\x88"
)

type blockHeader struct {
	last       bool
	kind, size int
}

func parseBlockHeader(b []byte) blockHeader {
	bits := int(b[0]) | int(b[1])<<8 | int(b[2])<<16
	return blockHeader{bits&1 == 1, bits >> 1 & 3, bits >> 3}
}

// stored returns how many bytes follow the header.
func (h blockHeader) stored() int {
	if h.kind == blockRepeated {
		return 1
	}
	return h.size
}

func (h blockHeader) append(b []byte) []byte {
	bits := h.size<<3 | h.kind<<1
	if h.last {
		bits |= 1
	}
	return append(b, byte(bits), byte(bits>>8), byte(bits>>16))
}

// Skip passes over one frame without decoding it, and returns its size.
func Skip(r *bufio.Reader) (size int64, err error) {
	skip := func(n int) {
		n, err = r.Discard(n)
		size += int64(n)
	}
	var frame zstd.Header
	start, _ := r.Peek(zstd.HeaderMaxSize) // Decode says if there is too little
	if err := frame.Decode(start); err != nil {
		return 0, err
	}
	skip(frame.HeaderSize + int(frame.SkippableSize))
	for block := (blockHeader{last: frame.Skippable}); err == nil && !block.last; {
		if start, err = r.Peek(blockHeaderBytes); err == nil {
			block = parseBlockHeader(start)
			skip(blockHeaderBytes + block.stored())
		}
	}
	if err == nil && frame.HasCheckSum {
		skip(checksumBytes)
	}
	return size, err
}

// RecoverLines returns the whole lines in a frame that was cut short. It makes
// a whole frame of the blocks that were written, and decodes that.
func RecoverLines(torn []byte) ([]byte, error) {
	var frame zstd.Header
	if frame.Decode(torn) != nil || frame.Skippable {
		return nil, nil // not even its header was written
	}
	mended := []byte(plainHeader)
	for rest, last := torn[frame.HeaderSize:], false; !last && len(rest) >= blockHeaderBytes; {
		block := parseBlockHeader(rest)
		rest = rest[blockHeaderBytes:]
		if block.kind == blockRaw {
			block.size = min(block.size, len(rest))
		} else if block.stored() > len(rest) {
			break
		}
		last, block.last = block.last, false
		mended, rest = append(block.append(mended), rest[:block.stored()]...), rest[block.stored():]
	}
	d := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(d)
	text, err := d.DecodeAll(blockHeader{last: true}.append(mended), nil)
	return text[:bytes.LastIndexByte(text, '\n')+1], err
}
