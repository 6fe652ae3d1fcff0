package agentlog

import (
	"bufio"
	"bytes"
	"context"
	"io"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A Withdrawable log can lose its checkpoint after its program has resumed from it.
type Withdrawable interface {
	// Withdraw returns the edit after which Read gives the history from before the
	// checkpoint that it now starts with, and then every message that came since.
	//
	// Those were sent after another prefix. So they lose their signed thinking, which
	// the provider would reject, and their counts of tokens, which are now too low.
	Withdraw(ctx context.Context, f File) (Edit, error)
}

// Amend returns the edit that gives each record of a log the JSON that change returns
// for it. Nil removes one. What does not parse stays as it is, and the edit keeps all
// before the first line that changes.
func Amend(ctx context.Context, log io.Reader, change func(line int, record jsontree.Value) []byte) (edit Edit, err error) {
	lines := bufio.NewReaderSize(log, 256<<10)
	changed := false
	for number := 1; err == nil; number++ {
		if ctx.Err() != nil {
			return edit, diag.Stopped(ctx)
		}
		var line []byte
		line, err = lines.ReadBytes('\n') // the log has been read, so its lines are within the limit
		amended := amendLine(line, func(record jsontree.Value) []byte { return change(number, record) })
		if changed = changed || !bytes.Equal(amended, line); changed {
			edit.Add = append(edit.Add, amended...)
		} else {
			edit.Keep += int64(len(line))
		}
	}
	if err != io.EOF {
		return edit, diag.Or(err, diag.SourceUnreadable)
	}
	if !changed {
		return edit, diag.New(diag.UndoRefused, "the records of the checkpoint were not found")
	}
	return edit, nil
}

func amendLine(line []byte, change func(jsontree.Value) []byte) []byte {
	text := jsonl.Trim(line)
	records, err := jsontree.ParseAll(text)
	if err != nil || len(records) == 0 {
		return line
	}
	switch amended := jsontree.Splice(text, records, func(i int) []byte { return change(records[i]) }); {
	case len(amended) == 0:
		return nil
	case bytes.Equal(amended, text):
		return line
	default:
		return bytes.Replace(line, text, amended, 1)
	}
}

// A Graft gives a new parent to the children of records that are taken out of a tree.
type Graft struct {
	parents map[string]string // of each record that is gone
	copies  map[string]string // the record that each is a copy of
	last    string            // of the compaction's records
}

// NewGraft starts with the first record of a compaction, which came after leaf.
func NewGraft(id, leaf string) *Graft {
	return &Graft{parents: map[string]string{id: leaf}, copies: map[string]string{}, last: id}
}

// Extends reports whether a record with this parent follows straight on from the compaction's.
func (g *Graft) Extends(parent string) bool { return parent == g.last }

// Take removes a further record of the compaction, which may be a copy of an original.
// The last of them stands for the leaf, and any other copy for its original.
func (g *Graft) Take(id, original string) {
	g.parents[id] = g.parents[g.last]
	if earlier := g.copies[g.last]; earlier != "" {
		g.parents[g.last] = earlier
	}
	g.copies[id], g.last = original, id
}

// Drop removes a record that came later.
func (g *Graft) Drop(id, parent string) { g.parents[id] = g.Parent(parent) }

// Parent returns the record that has taken the place of one in the tree.
func (g *Graft) Parent(id string) string {
	if parent, gone := g.parents[id]; gone {
		return parent
	}
	return id
}

// Original returns the record that one is a copy of, or else its [Graft.Parent].
func (g *Graft) Original(id string) string {
	if original := g.copies[id]; original != "" {
		return original
	}
	return g.Parent(id)
}

// Repoint adds to changes each of the named members of a record that names another
// record, if to gives a different one for that.
func Repoint(changes map[string][]byte, record jsontree.Value, to func(id string) string, names ...string) {
	for _, name := range names {
		if id := record.Get(name).Text(); id != "" && to(id) != id {
			changes[name] = jsonl.String(to(id))
		}
	}
}

// Changed returns a record with the given members changed. With none it is as it was written.
func Changed(record jsontree.Value, changes map[string][]byte) []byte {
	if len(changes) == 0 {
		return record.Raw()
	}
	return jsonl.With(record, changes)
}
