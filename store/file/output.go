package file

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
)

// identifyingBytes of a log's start hold its session's ID, or a time or a record's ID.
const identifyingBytes = 512

// writeOutput writes an edited input to a target that is another file.
func (s *Source) writeOutput(f *opened, edit agentlog.Edit) error {
	if err := atomicfile.Write(s.fs, s.target, nil, copying(edited(f.File, edit))); err != nil {
		return err
	}
	if written, err := stampOf(edited(f.File, edit)); err == nil && s.keep != "" {
		// Without this receipt the next run may only have to be told to overwrite.
		_ = s.keep.write(s.fs, outputID(s.target), receipt{Source: s.target, Result: written, Undone: true}, bytes.NewReader(nil))
	}
	return nil
}

// outputID names the receipt of what was last written to a path as an output.
func outputID(path string) uuid.UUID { return uuid.NewSHA1(uuid.NameSpaceURL, []byte(path)) }

// checkOutput refuses to replace a file with anything in it that could not be made
// again: one that is neither a copy of the input nor an earlier result.
func (s *Source) checkOutput(ctx context.Context, in *opened, c *content) error {
	if _, err := os.Stat(s.target); s.overwrite || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	refusal := diag.New(diag.OutputExists, "%s", s.target)
	out, err := input{path: s.target}.open()
	if err != nil {
		return refusal
	}
	defer out.close()
	found, err := stampOf(out.Reader())
	if last, _ := readReceipt(s.keep.path(outputID(s.target))); err == nil && (found.Size == 0 || found == c.stamp || found == last.Result) {
		return nil
	}
	earlier, err := load(ctx, out.File, nil)
	if err != nil || !earlier.isResultOf(c) || earlier.log != nil && !bytes.Equal(start(out), start(in)) {
		return refusal
	}
	return nil
}

// isResultOf reports whether c is compacted, and has not gone on beyond the messages of input.
// A document that is only a checkpoint could be the result of anything.
func (c *content) isResultOf(input *content) bool {
	if _, compacted := c.history.Checkpoint(); !compacted || c.log == nil && len(c.history.Messages) == 1 {
		return false
	}
	rest := input.history.Messages
	for _, m := range c.history.Messages[1:] {
		at := slices.IndexFunc(rest, m.SaysAs)
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return true
}

func start(f *opened) []byte {
	data, _ := io.ReadAll(io.LimitReader(f.Reader(), identifyingBytes)) // the file has just been read whole
	return data
}
