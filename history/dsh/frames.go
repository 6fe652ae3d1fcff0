package dsh

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
)

// Of the zstd format, RFC 8878, section 3.1.1.
const (
	blockHeaderBytes = 3
	checksumBytes    = 4
	blockRaw         = 0
	blockRepeated    = 1
	maxWindowBytes   = 1 << 27 // the most that zstd's own decoder accepts
	// plainHeader promises no size and no checksum, and has the largest window.
	plainHeader = "\x28\xb5\x2f\xfd\x00\x88"

	maxSalvageBytes = 4 << 20
)

var frameMagic = []byte(plainHeader[:4])

var decoders = sync.Pool{New: func() any {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), // the options are valid
		zstd.WithDecoderMaxWindow(maxWindowBytes), zstd.WithDecoderMaxMemory(jsonl.MaxLineBytes))
	return d
}}

// A framing says how a log's lines lie in its file.
type framing struct {
	compressed bool
	whole      int64  // bytes before a torn frame
	recovered  []byte // the whole lines in that frame, which DSH keeps
}

func compressed(f agentlog.File) bool {
	magic := make([]byte, len(frameMagic))
	_, _ = f.Data.ReadAt(magic, 0) // the read that follows reports a failure
	return bytes.Equal(magic, frameMagic)
}

func readFraming(f agentlog.File) (framing, error) {
	if !compressed(f) {
		return framing{whole: f.Size}, nil
	}
	fr := framing{compressed: true}
	for r := bufio.NewReaderSize(f.Reader(), 256<<10); fr.whole < f.Size; {
		size, err := skipFrame(r)
		if errors.IsAny(err, io.EOF, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return fr, diag.Wrap(err, diag.InputMalformed, "byte %d: expected a zstd frame", fr.whole)
		}
		fr.whole += size
	}
	if f.Size-fr.whole > jsonl.MaxLineBytes {
		return fr, diag.New(diag.InputMalformed, "byte %d: the frame does not end", fr.whole)
	}
	torn, err := io.ReadAll(io.NewSectionReader(f.Data, fr.whole, f.Size-fr.whole))
	if err != nil {
		return fr, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	if fr.recovered, err = recoverLines(torn); err != nil {
		return fr, diag.Wrap(err, diag.InputMalformed, "byte %d: the last frame is damaged", fr.whole)
	}
	return fr, nil
}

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

// skipFrame passes over one frame without decoding it, and returns its size.
func skipFrame(r *bufio.Reader) (size int64, err error) {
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

// recoverLines returns the whole lines in a frame that was cut short. It makes
// a whole frame of the blocks that were written, and decodes that.
func recoverLines(torn []byte) ([]byte, error) {
	var frame zstd.Header
	if frame.Decode(torn) != nil || frame.Skippable {
		return nil, nil // not even its header was written
	}
	mended := []byte(plainHeader)
	for rest, last := torn[frame.HeaderSize:], false; !last && len(rest) >= blockHeaderBytes; {
		block := parseBlockHeader(rest)
		if rest = rest[blockHeaderBytes:]; block.kind == blockRaw {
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

// lines calls use with a reader of the log's lines.
func (fr framing) lines(f agentlog.File, use func(io.Reader) error) error {
	whole := io.NewSectionReader(f.Data, 0, fr.whole)
	if !fr.compressed {
		return use(whole)
	}
	return inflate(bufio.NewReaderSize(whole, 256<<10), func(r io.Reader) error {
		return use(io.MultiReader(r, bytes.NewReader(fr.recovered)))
	})
}

func inflate(frames io.Reader, use func(io.Reader) error) error {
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
	if r.read += int64(n); err != nil && !errors.Is(err, io.EOF) {
		err = diag.Wrap(err, diag.InputMalformed, "a zstd frame is damaged, after %d bytes of lines", r.read)
	}
	return n, err
}

// salvage returns as much as decodes from the start of some frames.
func salvage(frames []byte) (text []byte) {
	_ = inflate(bytes.NewReader(frames), func(r io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(r, maxSalvageBytes))
		return err
	})
	return text
}

// ends returns the first and the last lines of a log.
func ends(f agentlog.File) (head, tail []byte, err error) {
	opening, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return nil, nil, err
	}
	if tail, err = jsonl.Tail(f.Data, f.Size); err != nil || !compressed(f) {
		return opening.Bytes, tail, err
	}
	head = salvage(opening.Bytes)
	if len(opening.Bytes) == int(f.Size) {
		tail = head
	} else {
		tail = salvage(tail[max(0, bytes.Index(tail, frameMagic)):])
	}
	if len(tail) == maxSalvageBytes { // and so is not the end
		tail = nil
	}
	return head, tail, nil
}

// edit returns the edit that adds lines to the log. Like DSH, it cuts off a
// torn end, and writes again the whole lines of a torn frame.
func (fr framing) edit(end jsonl.End, lines []byte) agentlog.Edit {
	switch {
	case fr.compressed:
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest)) // as above
		return agentlog.Edit{Keep: fr.whole, Add: encoder.EncodeAll(slices.Concat(fr.recovered, end.Next(lines)), nil)}
	case len(end.Torn) > 0:
		return agentlog.Edit{Keep: end.Torn[0].Offset, Add: lines}
	}
	return agentlog.Edit{Keep: fr.whole, Add: end.Next(lines)}
}
