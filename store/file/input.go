package file

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
)

// An input is a regular file, or else all that a stream held.
type input struct {
	path string
	data []byte
}

func openInput(path string, stdin io.Reader) (input, error) {
	if path == Standard {
		if stdin == nil {
			stdin = os.Stdin
		}
		return drain(stdin)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return openFile(path)
	}
	pipe, err := os.Open(path)
	if err != nil {
		return input{}, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	defer pipe.Close()
	return drain(pipe)
}

func openFile(path string) (input, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return input{}, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	resolved, err := resolve(path)
	if err != nil {
		return input{}, diag.Wrap(err, diag.SourceUnreadable, "%s", path)
	}
	return input{path: resolved}, nil
}

func drain(r io.Reader) (input, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxDocumentBytes+1))
	if err != nil {
		return input{}, diag.Wrap(err, diag.SourceUnreadable, "")
	}
	return input{data: data}, within(int64(len(data)), MaxDocumentBytes)
}

// resolve returns the absolute path of a file, which need not exist, with
// every link followed.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		dir, name := filepath.Split(path)
		if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
			return "", err
		}
		resolved = filepath.Join(dir, name)
		if to, err := os.Readlink(resolved); err == nil { // a link to a file that is yet to be made
			if !filepath.IsAbs(to) {
				to = filepath.Join(dir, to)
			}
			return resolve(to)
		}
	}
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	cwd, err := os.Getwd()
	if err == nil {
		cwd, err = filepath.EvalSymlinks(cwd)
	}
	return filepath.Join(cwd, resolved), err
}

// An opened is an input at one moment.
type opened struct {
	agentlog.File
	handle *os.File // nil for a stream
	info   fs.FileInfo
}

func (in input) open() (*opened, error) {
	if in.path == "" {
		return &opened{File: inMemory(in.data)}, nil
	}
	// Opened in its folder, a file can be replaced on Windows while it is open.
	handle, err := os.OpenInRoot(filepath.Split(in.path))
	if err != nil {
		return nil, diag.Wrap(err, diag.SourceUnreadable, "%s", in.path)
	}
	info, err := handle.Stat()
	if err != nil {
		return nil, diag.Wrap(errors.CombineErrors(err, handle.Close()), diag.SourceUnreadable, "%s", in.path)
	}
	return &opened{agentlog.File{Path: in.path, Data: handle, Size: info.Size()}, handle, info}, nil
}

func inMemory(data []byte) agentlog.File {
	return agentlog.File{Data: bytes.NewReader(data), Size: int64(len(data))}
}

func (f *opened) close() {
	if f.handle != nil {
		_ = f.handle.Close() // it was only read
	}
}

func (in input) digest() (string, error) {
	f, err := in.open()
	if err != nil {
		return "", err
	}
	defer f.close()
	if err := within(f.Size, MaxLogBytes); err != nil {
		return "", err
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, f.Reader()); err != nil {
		return "", diag.Wrap(err, diag.SourceUnreadable, "")
	}
	return fmt.Sprintf("%s%x", StreamPrefix, sum.Sum(nil)[:16]), nil
}
