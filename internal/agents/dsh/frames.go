package dsh

import (
	"bufio"
	"bytes"
	"io"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/klauspost/compress/zstd"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/zframe"
)

// A framing says how a log's lines lie in its file.
type framing struct {
	compressed bool
	whole      int64  // bytes before a torn frame
	recovered  []byte // the whole lines in that frame, which DSH keeps
}

func readFraming(f agentlog.File) (framing, error) {
	if !zframe.Starts(f.Data) {
		return framing{whole: f.Size}, nil
	}
	fr := framing{compressed: true}
	for r := bufio.NewReaderSize(f.Reader(), 256<<10); fr.whole < f.Size; {
		size, err := zframe.Skip(r)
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
	if fr.recovered, err = zframe.RecoverLines(torn); err != nil {
		return fr, diag.Wrap(err, diag.InputMalformed, "byte %d: the last frame is damaged", fr.whole)
	}
	return fr, nil
}

// lines calls use with a reader of the log's lines.
func (fr framing) lines(f agentlog.File, use func(io.Reader) error) error {
	whole := io.NewSectionReader(f.Data, 0, fr.whole)
	if !fr.compressed {
		return use(whole)
	}
	return zframe.Inflate(bufio.NewReaderSize(whole, 256<<10), func(r io.Reader) error {
		return use(io.MultiReader(r, bytes.NewReader(fr.recovered)))
	})
}

// ends returns the first and the last lines of a log.
func ends(f agentlog.File) (head, tail []byte, err error) {
	opening, err := agentlog.ReadOpening(f.Reader())
	if err != nil {
		return nil, nil, err
	}
	tail, err = jsonl.Tail(f.Data, f.Size)
	if err != nil || !zframe.Starts(f.Data) {
		return opening.Bytes, tail, err
	}
	return zframe.Salvage(opening.Bytes), zframe.SalvageEnd(tail), nil
}

// edit returns the edit that adds lines to the log. Like DSH, it cuts off a
// torn end, and writes again the whole lines of a torn frame.
func (fr framing) edit(end jsonl.End, lines []byte) agentlog.Edit {
	switch {
	case fr.compressed:
		return agentlog.Edit{Keep: fr.whole, Add: frame(slices.Concat(fr.recovered, end.Next(lines)))}
	case len(end.Damaged) > 0:
		return agentlog.Edit{Keep: end.Damaged[0].Offset, Add: lines}
	}
	return agentlog.Edit{Keep: fr.whole, Add: end.Next(lines)}
}

func frame(lines []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<18)) // the options are valid
	return encoder.EncodeAll(lines, nil)
}

// reframe turns an edit of the log's lines into one of its file. It keeps the frames
// that the edit does not reach.
func (fr framing) reframe(f agentlog.File, edit agentlog.Edit) (agentlog.Edit, error) {
	if !fr.compressed {
		return edit, nil
	}
	var (
		frames = bufio.NewReader(f.Reader())
		at     int64
		text   bytes.Buffer
	)
	for ; at < fr.whole; text.Reset() {
		size, err := zframe.Skip(frames)
		if err == nil {
			err = zframe.Inflate(io.NewSectionReader(f.Data, at, size), func(r io.Reader) error {
				_, err := text.ReadFrom(io.LimitReader(r, edit.Keep+1))
				return err
			})
		}
		if err != nil {
			return edit, diag.Or(err, diag.SourceUnreadable)
		}
		if int64(text.Len()) > edit.Keep {
			break
		}
		at, edit.Keep = at+size, edit.Keep-int64(text.Len())
	}
	text.Write(fr.recovered) // of which some is kept only if the edit starts in the torn frame
	return agentlog.Edit{Keep: at, Add: frame(slices.Concat(text.Bytes()[:edit.Keep], edit.Add))}, nil
}
