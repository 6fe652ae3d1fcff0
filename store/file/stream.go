package file

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

// StreamPrefix starts the ID of a source whose result goes to no file.
const StreamPrefix = "stream:"

// A stream is an output that can be written only once, such as a pipe.
type stream struct {
	w       io.Writer
	path    string // to open, if w is nil
	opening uuid.UUID
	written uuid.UUID // the transaction
}

func openOutput(path string, stdout io.Writer) (string, *stream, error) {
	if path == Standard {
		if stdout == nil {
			stdout = os.Stdout
		}
		return "", &stream{w: stdout, opening: uuid.New()}, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", nil, diag.New(diag.InvalidOption, "the output %s is a folder", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return "", &stream{path: path, opening: uuid.New()}, nil
	}
	resolved, err := resolve(path)
	if err != nil {
		return "", nil, diag.Wrap(err, diag.WriteFailed, "%s", path).WithHint("Write to a folder that exists.")
	}
	return resolved, nil, nil
}

// tag starts each generation, and so marks the replacements meant for this
// stream. One that recovery brings from an earlier run was meant for another.
func (s *stream) tag() string {
	if s == nil {
		return ""
	}
	return s.opening.String() + ":"
}

// awaits reports whether r is yet to be written, or else why it never can be.
func (s *stream) awaits(r history.Replacement) (bool, error) {
	if s.written == r.ID {
		return false, nil
	}
	if s.written != uuid.Nil || r.Generation != "" && !strings.HasPrefix(r.Generation, s.tag()) {
		return false, diag.New(diag.SourceChanged, "the stream that it was meant for has ended")
	}
	return true, nil
}

func (s *stream) write(transaction uuid.UUID, result io.Reader) error {
	w := s.w
	if w == nil {
		device, err := os.OpenFile(s.path, os.O_WRONLY, 0)
		if err != nil {
			return diag.Wrap(err, diag.WriteFailed, "%s", s.path)
		}
		defer device.Close()
		w = device
	}
	if _, err := io.Copy(w, result); err != nil {
		return diag.Wrap(err, diag.WriteFailed, "")
	}
	s.written = transaction
	return nil
}

// A Streamed is a history whose result went to a stream, by the ID that its source had.
// Its originals are found by that, wherever the result has gone.
type Streamed struct{ ID, KeepDir string }

// Replaced is that of [txn.Archive]. If the same input was compacted more than
// once, it visits the most that was replaced.
func (s Streamed) Replaced(ctx context.Context, visit func(history.Message)) error {
	var (
		k       = keep(s.KeepDir)
		longest uuid.UUID
		count   int
	)
	entries, _ := os.ReadDir(s.KeepDir) // then nothing is kept
	for _, entry := range entries {
		id, err := uuid.Parse(strings.TrimSuffix(entry.Name(), keptSuffix))
		if r, _ := readReceipt(filepath.Join(s.KeepDir, entry.Name())); err == nil && r.Source == s.ID && r.Count > count {
			longest, count = id, r.Count
		}
	}
	if count == 0 {
		return diag.New(diag.OriginalMissing, "%s", s.ID)
	}
	kept, data, err := k.load(longest)
	if err != nil {
		return err
	}
	original, err := kept.parse(ctx, data)
	if err != nil {
		return err
	}
	if original.log == nil {
		return k.visitLineage(ctx, longest, visit)
	}
	err = original.log.Replaced(ctx, inMemory(data), visit)
	for _, m := range original.history.Messages[:count] {
		if m.Number > 0 { // and so is no summary of those
			visit(m)
		}
	}
	return err
}
