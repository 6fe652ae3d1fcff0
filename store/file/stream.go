package file

import (
	"io"
	"os"
	"strings"

	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
)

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

func (s *stream) write(r history.Replacement, result io.Reader) error {
	if s.written == r.ID {
		return nil
	}
	if s.written != uuid.Nil || r.Generation != "" && !strings.HasPrefix(r.Generation, s.tag()) {
		return diag.New(diag.SourceChanged, "the stream that it was meant for has ended")
	}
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
	s.written = r.ID
	return nil
}
