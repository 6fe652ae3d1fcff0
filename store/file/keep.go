package file

import (
	"bufio"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/atomicfile"
	"github.com/compactx/compactx/internal/jsonl"
)

const (
	receiptVersion = 1
	keptSuffix     = ".original"
)

// A keep is a folder with a file for each compaction: a receipt on one line,
// then the bytes that the compaction removed. Those are all of a document or of
// what went to a stream, and of any other log at most a torn end.
type keep string

// A receipt says how to reverse a compaction.
type receipt struct {
	Version  int       `json:"version"`
	Source   string    `json:"source"`
	Previous uuid.UUID `json:"previous,omitzero"` // whose checkpoint the original starts with
	Count    int       `json:"count"`             // of the messages replaced
	Shared   int64     `json:"shared"`            // bytes that the original and the result start with
	Original stamp     `json:"original"`
	Result   stamp     `json:"result"`
	// Undone means that no bytes follow. It is also set in the receipt of an output,
	// which only remembers what was last written there.
	Undone bool `json:"undone,omitzero"`
}

func (k keep) path(id uuid.UUID) string { return filepath.Join(string(k), id.String()+keptSuffix) }

func (k keep) save(fsys atomicfile.FS, source string, r history.Replacement, f agentlog.File, c *content, edit agentlog.Edit) error {
	if k == "" {
		return nil
	}
	result, err := stampOf(edited(f, edit))
	if err != nil {
		return err
	}
	previous, _ := c.history.Checkpoint()
	kept := receipt{Source: source, Previous: previous, Count: r.Count, Shared: edit.Keep, Original: c.stamp, Result: result}
	if strings.HasPrefix(source, StreamPrefix) { // nobody can say where the rest will be
		kept.Shared = 0
	}
	removed := io.NewSectionReader(f.Data, kept.Shared, f.Size-kept.Shared)
	if err := k.write(fsys, r.ID, kept, removed); err != nil { // even if it is unsure, the history has not been touched
		k.drop(fsys, r.ID)
		return diag.Wrap(errors.UnwrapAll(err), diag.WriteFailed, "keeping the original in %s", k)
	}
	return nil
}

func (k keep) write(fsys atomicfile.FS, id uuid.UUID, r receipt, removed io.Reader) error {
	r.Version = receiptVersion
	line, err := jsonl.Encode(r)
	if err != nil {
		return err
	}
	if err := k.create(fsys); err != nil {
		return err
	}
	return atomicfile.Write(fsys, k.path(id), nil, copying(io.MultiReader(bytes.NewReader(line), removed)))
}

func (k keep) create(fsys atomicfile.FS) error {
	if _, err := os.Stat(string(k)); err == nil {
		return nil
	}
	if err := os.MkdirAll(string(k), 0o700); err != nil {
		return err
	}
	return atomicfile.Settle(fsys, filepath.Clean(string(k)))
}

func (k keep) drop(fsys atomicfile.FS, id uuid.UUID) {
	if k != "" {
		_ = fsys.Remove(k.path(id)) // what stays is only litter, until a purge
	}
}

// retire drops the bytes kept for a transaction that has been undone in a
// source. If that was only a copy, the file that was compacted still needs them.
// A receipt stays, so that an owner who stalled does not apply it again.
func (k keep) retire(fsys atomicfile.FS, id uuid.UUID, source string) {
	if r, err := readReceipt(k.path(id)); err == nil && r.Source == source {
		_ = k.write(fsys, id, receipt{Source: source, Undone: true}, bytes.NewReader(nil)) // the undo itself is done
	}
}

func (k keep) retired(id uuid.UUID) bool {
	r, err := readReceipt(k.path(id))
	return k != "" && err == nil && r.Undone
}

// load returns the receipt of a transaction and the bytes that it removed.
func (k keep) load(id uuid.UUID) (receipt, []byte, error) {
	data, err := os.ReadFile(k.path(id))
	if k == "" || err != nil || k.retired(id) {
		return receipt{}, nil, diag.New(diag.OriginalMissing, "transaction %s", id)
	}
	line, removed, _ := bytes.Cut(data, []byte("\n"))
	r, err := decodeReceipt(line)
	return r, removed, err
}

func readReceipt(path string) (receipt, error) {
	f, err := os.Open(path)
	if err != nil {
		return receipt{}, err
	}
	defer f.Close()
	line, _ := bufio.NewReader(f).ReadBytes('\n') // a part of one does not decode
	return decodeReceipt(line)
}

func decodeReceipt(line []byte) (receipt, error) {
	var r receipt
	if json.Unmarshal(line, &r) != nil || r.Version != receiptVersion {
		return r, errDamaged()
	}
	return r, nil
}

func errDamaged() error {
	return diag.New(diag.OriginalMissing, "the kept copy is damaged, or is from a later compactx")
}

// Purge removes from keepDir what was kept before the given time for the source
// with the given ID, and returns how many originals that was. A zero time or an
// empty ID matches all.
func Purge(keepDir, source string, before time.Time) (removed int, err error) {
	return purge(keepDir, before, func(_ string, r receipt) bool { return source == "" || r.Source == source })
}

// PurgeTransaction is [Purge] for what one transaction kept.
func PurgeTransaction(keepDir string, id uuid.UUID, before time.Time) (removed int, err error) {
	return purge(keepDir, before, func(name string, _ receipt) bool { return strings.Contains(name, id.String()) })
}

func purge(keepDir string, before time.Time, selects func(name string, r receipt) bool) (removed int, err error) {
	entries, err := os.ReadDir(keepDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, diag.Wrap(err, diag.SourceUnreadable, "%s", keepDir)
	}
	for _, entry := range entries {
		if !strings.HasSuffix(strings.TrimSuffix(entry.Name(), atomicfile.DraftSuffix), keptSuffix) {
			continue
		}
		path := filepath.Join(keepDir, entry.Name())
		if info, err := entry.Info(); err != nil || !before.IsZero() && !info.ModTime().Before(before) {
			continue
		}
		r, _ := readReceipt(path) // a damaged one is of no source
		if !selects(entry.Name(), r) {
			continue
		}
		if err := os.Remove(path); err != nil {
			return removed, diag.Wrap(err, diag.WriteFailed, "%s", path)
		}
		if !r.Undone {
			removed++
		}
	}
	return removed, nil
}
