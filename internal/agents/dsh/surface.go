package dsh

import (
	"context"
	"io"
	"slices"

	"github.com/compactx/compactx/diag"
	"github.com/compactx/compactx/internal/agents/agentlog"
	"github.com/compactx/compactx/internal/jsonl"
	"github.com/compactx/compactx/internal/jsontree"
)

// A node is an event on the surface.
type node struct {
	seq, line int
	number    int // the line on which its message was first written; 0 for a summary
	usage     agentlog.Usage
	*content  // nil until it is read
}

// place puts a message on the surface. A replaced run is named by its two ends,
// and is whatever lies between them: seqs on the surface need not ascend.
func (l *log) place(line jsonl.Line, n node) error {
	if !messageOf(line.Value).Get("content").IsArray() {
		return line.Malformed("a message without content")
	}
	from, to := len(l.surface), len(l.surface)
	n.number = line.Number
	if op := line.Get("surfaceOp"); !op.Is("append") {
		start, end := "start", "end"
		if l.format >= formatSeqNames {
			start, end = "startSeq", "endSeq"
		}
		from, to = l.find(op.Get(start)), l.find(op.Get(end))+1
		if from < 0 || to <= from {
			return line.Malformed("the message is not appended, and replaces no run of earlier ones")
		}
		n.number, l.rewritten = 0, line.Number
		l.standing.Rewritten(line.Offset)
		if line.Get("type").Is("tool/result") { // it was shortened
			n.number = l.surface[from].number
		}
	}
	if from == 0 {
		l.headed = line.Get("type").Is("system/message")
	}
	for _, gone := range l.surface[from:to] {
		if gone.content != nil {
			l.held -= gone.price
		}
	}
	if n.content != nil {
		l.held += n.price
	}
	l.full.Store(l.held > eagerTokens)
	l.surface = slices.Replace(l.surface, from, to, n)
	return jsonl.CanHold(len(l.surface), 0)
}

// find returns the place of an event on the surface, or -1.
func (l *log) find(v jsontree.Value) int {
	seq, ok := jsonl.Whole(v)
	if !ok {
		return -1
	}
	// The search may be misled by a replacement, which is out of order.
	if i, ok := slices.BinarySearchFunc(l.surface, seq, func(n node, seq int) int { return n.seq - seq }); ok {
		return i
	}
	return slices.IndexFunc(l.surface, func(n node) bool { return n.seq == seq })
}

// fill reads the content that the first pass left out.
func (l *log) fill(ctx context.Context, f agentlog.File) error {
	var lines []int
	missing := map[int]*node{}
	for i := range l.surface {
		if n := &l.surface[i]; n.content == nil {
			lines, missing[n.line] = append(lines, n.line), n
		}
	}
	err := l.framing.lines(f, func(r io.Reader) error {
		return jsonl.Hold(ctx, r, lines, func(line jsonl.Line) *content { return readContent(line.Value) },
			func(line jsonl.Line, c *content) error {
				missing[line.Number].content = c
				delete(missing, line.Number)
				return nil
			})
	})
	if err == nil && len(missing) > 0 {
		return diag.New(diag.SourceChanged, "while it was being read")
	}
	return err
}
